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

// Predict returns the settings that a spec would bring in place of the current ones, with stand-ins for logins.
// live is the ClusterProxy so far, or zero. It reads neither the Secret nor the CA: a login or a CA counts as changed
// if its fields are, and is then a placeholder.
func Predict(live apiv1.ClusterProxy, spec apiv1.ClusterProxySpec, current proxy.Settings) (next proxy.Settings) {
	const unread = "unread"
	predictURL := func(before, after, now string) string {
		after = strings.TrimSpace(after)
		if after != "" && spec.CredentialsSecretRef.Name != "" {
			if spec.CredentialsSecretRef == live.Spec.CredentialsSecretRef && after == strings.TrimSpace(before) {
				return now
			}
			after = proxy.WithCredentials(after, unread, unread)
		}
		standIn, _ := fingerprint.StandIn(after)
		return standIn
	}
	next.APIService = current.APIService
	next.HTTPProxy = predictURL(live.Spec.HTTPProxy, spec.HTTPProxy, current.HTTPProxy)
	next.HTTPSProxy = predictURL(live.Spec.HTTPSProxy, spec.HTTPSProxy, current.HTTPSProxy)
	if next.HasProxy() {
		next.NoProxy = noProxyUnder(live, spec.NoProxy)
	}
	switch spec.TrustedCA.Name {
	case "":
	case live.Spec.TrustedCA.Name:
		next.TrustedCA, next.Roots = current.TrustedCA, current.Roots
	default:
		next.TrustedCA, next.Roots = unread, current.Roots
	}
	return next
}

// noProxyUnder returns status.noProxy for another spec.noProxy. The cluster's own entries are what the status has over
// the spec.
func noProxyUnder(live apiv1.ClusterProxy, noProxy string) string {
	complete := func(list string, more ...string) string {
		return proxy.Settings{HTTPProxy: "http://any", NoProxy: list}.Completed(more...).NoProxy
	}
	users := strings.Split(complete(live.Spec.NoProxy), ",")
	return complete(noProxy, slices.DeleteFunc(strings.Split(live.Status.NoProxy, ","),
		func(entry string) bool { return slices.Contains(users, entry) })...)
}
