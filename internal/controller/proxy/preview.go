package proxy

import (
	"slices"
	"strings"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// Check returns what the controller would refuse in a spec before it reads the Secret and the ConfigMap, or probes.
func Check(spec apiv1.ClusterProxySpec) error {
	spec.CredentialsSecretRef.Name, spec.TrustedCA.Name = "", ""
	_, err := newCandidate(spec, references{})
	return err
}

// Warnings names the URLs of a spec that hold a secret. The API server refuses a new login in a proxy's URL,
// but one that was stored before it did stays in effect.
func Warnings(spec apiv1.ClusterProxySpec) []string {
	var warnings []string
	warn := func(field, address, cure string) {
		if secret.In(map[string]any{field: address}) {
			warnings = append(warnings, "spec."+field+" holds a login, which every viewer can read; "+cure)
		}
	}
	const useSecret = "put username and password in a Secret in Revisor's namespace, " +
		"name that in spec.credentialsSecretRef, and take them out of the URL"
	warn("httpProxy", spec.HTTPProxy, useSecret)
	warn("httpsProxy", spec.HTTPSProxy, useSecret)
	for index, endpoint := range spec.ReadinessEndpoints {
		warn(endpointField(index), endpoint, "use an endpoint that needs none")
	}
	return warnings
}

// Differences sets each setting that a spec would change for a revision with these hashes of its parts, to the setting's name.
// live is the ClusterProxy so far, or zero. It needs no Secret: what cannot be hashed counts as changed if its fields do.
func Differences(live apiv1.ClusterProxy, spec apiv1.ClusterProxySpec, parts map[string]string) (changed proxy.Settings) {
	spec.HTTPProxy, spec.HTTPSProxy = strings.TrimSpace(spec.HTTPProxy), strings.TrimSpace(spec.HTTPSProxy)
	plain := fingerprint.Proxy{HTTPProxy: spec.HTTPProxy, HTTPSProxy: spec.HTTPSProxy}.Parts()
	mark := func(name string, hashable, fieldsChange bool) string {
		if hashable && plain[name] != parts[name] || !hashable && fieldsChange {
			return name
		}
		return ""
	}
	login, newLogin := spec.CredentialsSecretRef.Name != "", spec.CredentialsSecretRef != live.Spec.CredentialsSecretRef
	return proxy.Settings{
		HTTPProxy:  mark(proxy.HTTPProxyVariable, !login || spec.HTTPProxy == "", newLogin || spec.HTTPProxy != strings.TrimSpace(live.Spec.HTTPProxy)),
		HTTPSProxy: mark(proxy.HTTPSProxyVariable, !login || spec.HTTPSProxy == "", newLogin || spec.HTTPSProxy != strings.TrimSpace(live.Spec.HTTPSProxy)),
		NoProxy:    mark(proxy.NoProxyVariable, spec.HTTPProxy+spec.HTTPSProxy == "", noProxyUnder(live, spec.NoProxy) != live.Status.NoProxy),
		TrustedCA:  mark("trustedCA", spec.TrustedCA.Name == "", spec.TrustedCA != live.Spec.TrustedCA),
	}
}

// noProxyUnder returns status.noProxy for another spec.noProxy. The cluster's own entries are what the status has over the spec.
func noProxyUnder(live apiv1.ClusterProxy, noProxy string) string {
	complete := func(list string, more ...string) string {
		return proxy.Settings{HTTPProxy: "http://any", NoProxy: list}.Completed(more...).NoProxy
	}
	users := strings.Split(complete(live.Spec.NoProxy), ",")
	return complete(noProxy, slices.DeleteFunc(strings.Split(live.Status.NoProxy, ","), func(entry string) bool { return slices.Contains(users, entry) })...)
}
