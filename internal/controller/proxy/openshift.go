package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/revisor-k8s/revisor/internal/proxy"
)

var (
	openShiftAPI    = schema.GroupVersion{Group: "config.openshift.io", Version: "v1"}
	openShiftBundle = input{configMaps, "openshift-config-managed", "trusted-ca-bundle"}
)

func openShiftConfig(resource string) input {
	return input{resource: openShiftAPI.WithResource(resource), name: "cluster"}
}

// openShiftProxy is the part of OpenShift's Proxy that is read. Its spec has not been validated,
// so it says only whether there is a CA to look for.
type openShiftProxy struct {
	Spec struct {
		TrustedCA corev1.LocalObjectReference `json:"trustedCA"`
	} `json:"spec"`
	Status struct {
		HTTPProxy  string `json:"httpProxy"`
		HTTPSProxy string `json:"httpsProxy"`
		NoProxy    string `json:"noProxy"`
	} `json:"status"`
}

// state is Frozen, at the previous settings, while what OpenShift publishes is unusable.
func (o *openShiftProxy) state(ctx context.Context, from *inputs, previous proxy.Settings) (proxy.State, error) {
	settings := proxy.Settings{HTTPProxy: o.Status.HTTPProxy, HTTPSProxy: o.Status.HTTPSProxy, NoProxy: o.Status.NoProxy}
	fault := cmp.Or(proxy.CheckAddress(settings.HTTPProxy), proxy.CheckAddress(settings.HTTPSProxy))

	// Without a proxy or a CA the bundle is the system's roots, and no operator needs it.
	if namesCA := o.Spec.TrustedCA.Name != ""; fault == nil && (namesCA || settings.HasProxy()) {
		bundle, err := read[corev1.ConfigMap](ctx, from, openShiftBundle)
		if err != nil {
			return proxy.State{}, err
		}
		if bundle != nil {
			settings.TrustedCA, fault = certificatesIn(bundle)
		} else if namesCA {
			fault = errors.New("it does not exist")
		}
		if fault != nil {
			fault = fmt.Errorf("ConfigMap %s/%s: %w", openShiftBundle.namespace, openShiftBundle.name, fault)
		}
	}
	if fault != nil {
		why := "OpenShift's Proxy cannot be used: " + fault.Error()
		return proxy.State{Settings: previous, Loaded: true, Frozen: why}, nil
	}
	return proxy.State{Settings: settings, Loaded: true}, nil
}
