package controller

import (
	"context"
	"net/http"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/revisor-k8s/revisor/internal/controller/metrics"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/openshift"
	"github.com/revisor-k8s/revisor/internal/registry/pullsecrets"
	"github.com/revisor-k8s/revisor/internal/registry/signature"
)

// RegistryOptions say how the controller reaches private and mirrored registries, and what it takes from them. Each may
// be empty.
type RegistryOptions struct {
	GlobalPullSecret string
	CADir            string
	RegistriesConf   string
	SignaturePolicy  string
	PrivateAddresses registry.Networks
	RewriteImages    bool
}

func newRegistryClient(
	ctx context.Context, mgr manager.Manager, proxies *proxy.Provider, options RegistryOptions,
) (*registry.Client, *pullsecrets.Keychain, error) {
	if _, err := registry.ReadMirrors(options.RegistriesConf); err != nil {
		return nil, nil, err
	}
	if options.SignaturePolicy != "" {
		// The controller starts all the same, since what runs must still be repaired.
		if _, err := signature.ReadPolicy(options.SignaturePolicy); err != nil {
			mgr.GetLogger().Error(err, "Nothing will be pulled until --signature-policy can be read")
		}
	}
	credentials, err := pullsecrets.Setup(mgr, options.GlobalPullSecret)
	if err != nil {
		return nil, nil, err
	}
	authorities := func() []byte { return nil }
	if options.CADir != "" {
		if authorities, err = registry.Authorities(options.CADir); err != nil {
			return nil, nil, err
		}
	}
	rules, err := clusterRules(ctx, mgr)
	if err != nil {
		return nil, nil, err
	}
	return registry.NewClient(registry.Options{
		Keychain: credentials.Read, PrivateAddresses: options.PrivateAddresses,
		RegistriesConf: options.RegistriesConf, SignaturePolicy: options.SignaturePolicy, ClusterRules: rules,
		Transport: func(more string) http.RoundTripper {
			roots := func() []byte { return slices.Concat(authorities(), []byte(more)) }
			return metrics.ProxyLogins{Next: proxies.Transport(roots)}
		},
	}), credentials, nil
}

// clusterRules reads OpenShift's objects from the API server at each pull, so that a policy counts for an extension that is
// applied right after it. The cache says which of their CRDs exist, so other clusters are asked nothing.
func clusterRules(ctx context.Context, mgr manager.Manager) (func(context.Context) (registry.Rules, error), error) {
	crdKind := apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")
	_, err := mgr.GetCache().GetInformer(ctx, kube.Metadata(crdKind))
	return func(ctx context.Context) (registry.Rules, error) {
		return openshift.Read(ctx, mgr.GetAPIReader(), func(crd string) bool {
			return !apierrors.IsNotFound(mgr.GetCache().Get(ctx, client.ObjectKey{Name: crd}, kube.Metadata(crdKind)))
		})
	}, err
}
