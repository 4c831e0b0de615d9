package proxy

import (
	"strings"
	"testing"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
)

func TestDifferencesNeedNoSecret(t *testing.T) {
	type spec = apiv1.ClusterProxySpec
	const url, noProxy = "http://proxy.invalid", ".cluster.local,.corp,.svc,10.0.0.1,127.0.0.1,localhost"
	named := func(name string) apiv1.SystemObjectReference { return apiv1.SystemObjectReference{Name: name} }
	plain, private := spec{HTTPSProxy: url, NoProxy: ".corp"}, spec{HTTPSProxy: url, NoProxy: ".corp", CredentialsSecretRef: named("login"), TrustedCA: named("ca")}
	plainParts := fingerprint.Proxy{HTTPSProxy: url, NoProxy: noProxy}.Parts()
	privateParts := map[string]string{"HTTPS_PROXY": "1", "NO_PROXY": "2", "trustedCA": "3"}
	for name, test := range map[string]struct {
		live, next spec
		parts      map[string]string
		want       string
	}{
		"the first":               {spec{}, plain, nil, "HTTPS_PROXY NO_PROXY"},
		"an empty first":          {spec{}, spec{}, nil, ""},
		"over the environment's":  {spec{}, spec{}, plainParts, "HTTPS_PROXY NO_PROXY"},
		"another spelling":        {plain, spec{HTTPSProxy: " " + url, NoProxy: "*.CORP, localhost", ReadinessEndpoints: []string{url}}, plainParts, ""},
		"one more exception":      {plain, spec{HTTPSProxy: url, NoProxy: ".corp,.lab"}, plainParts, "NO_PROXY"},
		"one fewer":               {plain, spec{HTTPSProxy: url}, plainParts, "NO_PROXY"},
		"a login and a CA come":   {plain, private, plainParts, "HTTPS_PROXY trustedCA"},
		"a login and a CA stay":   {private, private, privateParts, ""},
		"a login and a CA go":     {private, plain, privateParts, "HTTPS_PROXY trustedCA"},
		"a proxy for HTTP too":    {plain, spec{HTTPProxy: url, HTTPSProxy: url, NoProxy: ".corp"}, plainParts, "HTTP_PROXY"},
		"everything goes at once": {private, spec{}, privateParts, "HTTPS_PROXY NO_PROXY trustedCA"},
	} {
		live := apiv1.ClusterProxy{Spec: test.live}
		if test.live.HTTPSProxy != "" {
			live.Status.NoProxy = noProxy
		}
		got := Differences(live, test.next, test.parts)
		if names := strings.Join(strings.Fields(got.HTTPProxy+" "+got.HTTPSProxy+" "+got.NoProxy+" "+got.TrustedCA), " "); names != test.want {
			t.Errorf("%s: got %q, want %q", name, names, test.want)
		}
	}
}

func TestEachURLWithALoginGetsAWarning(t *testing.T) {
	warnings := strings.Join(Warnings(apiv1.ClusterProxySpec{
		HTTPProxy: "http://proxy:3128", HTTPSProxy: "http://ops:hunter2@proxy:3128",
		ReadinessEndpoints: []string{"https://example.com/@ann", "https://ops:hunter2@example.com"},
	}), "\n")
	for part, want := range map[string]bool{
		"spec.httpsProxy": true, "credentialsSecretRef": true, "readinessEndpoints[1]": true,
		"spec.httpProxy": false, "readinessEndpoints[0]": false, "hunter2": false,
	} {
		if strings.Contains(warnings, part) != want {
			t.Errorf("%s: want %t, in:\n%s", part, want, warnings)
		}
	}
}
