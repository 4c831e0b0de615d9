package proxy

import (
	"slices"
	"strings"
	"testing"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/proxy"
)

func TestAPredictionNeedsNoSecret(t *testing.T) {
	type spec = apiv1.ClusterProxySpec
	const url, noProxy = "http://proxy.invalid", ".cluster.local,.corp,.svc,10.0.0.1,127.0.0.1,localhost"
	named := func(name string) apiv1.SystemObjectReference { return apiv1.SystemObjectReference{Name: name} }
	plain, private := spec{HTTPSProxy: url, NoProxy: ".corp"}, spec{HTTPSProxy: url, NoProxy: ".corp", CredentialsSecretRef: named("login"), TrustedCA: named("ca")}
	standIn, _ := fingerprint.StandIn("http://ops:hunter2@proxy.invalid")
	plainNow := proxy.Settings{HTTPSProxy: url, NoProxy: noProxy}
	privateNow := proxy.Settings{HTTPSProxy: standIn, NoProxy: noProxy, TrustedCA: "pem"}
	for name, test := range map[string]struct {
		live, next spec
		now        proxy.Settings
		want       string
	}{
		"the first":               {spec{}, plain, proxy.Settings{}, "HTTPS_PROXY NO_PROXY"},
		"an empty first":          {spec{}, spec{}, proxy.Settings{}, ""},
		"over the environment's":  {spec{}, spec{}, plainNow, "HTTPS_PROXY NO_PROXY"},
		"another spelling":        {plain, spec{HTTPSProxy: " " + url, NoProxy: "*.CORP, localhost", ReadinessEndpoints: []string{url}}, plainNow, ""},
		"one more exception":      {plain, spec{HTTPSProxy: url, NoProxy: ".corp,.lab"}, plainNow, "NO_PROXY"},
		"one fewer":               {plain, spec{HTTPSProxy: url}, plainNow, "NO_PROXY"},
		"a login and a CA come":   {plain, private, plainNow, "HTTPS_PROXY trustedCA"},
		"a login and a CA stay":   {private, private, privateNow, ""},
		"a login and a CA go":     {private, plain, privateNow, "HTTPS_PROXY trustedCA"},
		"a proxy for HTTP too":    {plain, spec{HTTPProxy: url, HTTPSProxy: url, NoProxy: ".corp"}, plainNow, "HTTP_PROXY"},
		"everything goes at once": {private, spec{}, privateNow, "HTTPS_PROXY NO_PROXY trustedCA"},
	} {
		live := apiv1.ClusterProxy{Spec: test.live}
		if test.live.HTTPSProxy != "" {
			live.Status.NoProxy = noProxy
		}
		got := Predict(live, test.next, test.now)
		var changed []string
		for name, differs := range map[string]bool{
			"HTTP_PROXY": got.HTTPProxy != test.now.HTTPProxy, "HTTPS_PROXY": got.HTTPSProxy != test.now.HTTPSProxy,
			"NO_PROXY": got.NoProxy != test.now.NoProxy, "trustedCA": got.TrustedCA != test.now.TrustedCA,
		} {
			if differs {
				changed = append(changed, name)
			}
		}
		slices.Sort(changed)
		if names := strings.Join(changed, " "); names != test.want {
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
