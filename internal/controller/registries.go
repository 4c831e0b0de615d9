package controller

import (
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/pullsecrets"
)

// RegistryOptions say how the controller reaches private and mirrored registries. Each may be empty.
type RegistryOptions struct {
	GlobalPullSecret string
	CADir            string
	RegistriesConf   string
}

func newRegistryClient(mgr manager.Manager, proxies *proxy.Provider, options RegistryOptions) (*registry.Client, *pullsecrets.Keychain, error) {
	if err := registry.CheckRegistriesConf(options.RegistriesConf); err != nil {
		return nil, nil, err
	}
	credentials, err := pullsecrets.Setup(mgr, options.GlobalPullSecret)
	if err != nil {
		return nil, nil, err
	}
	var authorities func() []byte
	if options.CADir != "" {
		if authorities, err = registry.Authorities(options.CADir); err != nil {
			return nil, nil, err
		}
	}
	return registry.NewClient(registry.Options{
		Transport: proxies.Transport(authorities), Keychain: credentials, RegistriesConf: options.RegistriesConf,
	}), credentials, nil
}
