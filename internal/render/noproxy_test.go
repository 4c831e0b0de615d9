package render

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/revisor-k8s/revisor/internal/proxy"
)

func TestNoProxyIsCompletedWhereverTheProxyComesFrom(t *testing.T) {
	const added, enough = ".cluster.local,.svc,10.96.0.1,127.0.0.1,localhost", ".svc,.cluster.local,10.96.0.0/12"
	const own = "{name: HTTPS_PROXY, value: p}"
	stored := map[string]map[string]any{
		"bare": {"https_proxy": "cA=="}, "short": {"HTTPS_PROXY": "cA==", "NO_PROXY": "eA=="},
		"star": {"HTTPS_PROXY": "cA==", "NO_PROXY": "Kg=="},
	}
	get := func(object *unstructured.Unstructured) error {
		if data, found := stored[object.GetName()]; found {
			object.Object["data"] = data
		}
		return nil
	}
	env := func(list string) string { return "deploymentConfig: {env: [" + list + "]}" }
	from := func(name string) string { return "deploymentConfig: {envFrom: [{secretRef: {name: " + name + "}}]}" }
	ref := func(variable, name string) string {
		return "{name: " + variable + ", valueFrom: {secretKeyRef: {name: " + name + ", key: " + variable + "}}}"
	}
	for name, test := range map[string]struct {
		cluster, bundled, config, want string
	}{
		"env":               {config: env(own), want: added},
		"lower case":        {config: env("{name: https_proxy, value: p}"), want: added},
		"an empty list":     {config: env(own + ", {name: NO_PROXY}"), want: added},
		"a short list":      {config: env(own + ", {name: no_proxy, value: x}"), want: added + ",x"},
		"only a list":       {cluster: "c", config: env("{name: NO_PROXY, value: x}"), want: added + ",x"},
		"a URL in a Secret": {config: env(ref("HTTPS_PROXY", "absent")), want: added},
		"a list in one":     {config: env(own + ", " + ref("NO_PROXY", "short")), want: "$(OWN_NO_PROXY)," + added},
		"envFrom":           {config: from("bare"), want: added},
		"envFrom, a list":   {config: from("short"), want: "$(NO_PROXY)," + added},
		"the bundle":        {bundled: "p", want: added},
		"a patch": {want: added, config: `patches: [{target: {kind: Deployment},
 patch: '[{op: add, path: /spec/template/spec/containers/0/env, value: [` + own + `]}]'}]`},

		"a list that will do": {config: env(own + ", {name: NO_PROXY, value: '" + enough + "'}"), want: enough},
		"one in a Secret":     {config: from("star")},
		"the cluster's list":  {cluster: "c", config: env(own), want: added},
		"no HTTPS proxy":      {config: env("{name: HTTP_PROXY, value: p}")},
		"an opt-out":          {cluster: "c", config: env("{name: HTTPS_PROXY}, {name: NO_PROXY}")},
		"another envFrom":     {config: from("absent")},
	} {
		t.Run(name, func(t *testing.T) {
			b := gearsBundle(t)
			if test.bundled != "" {
				bundledTemplate(b).Spec.Containers[0].Env = []corev1.EnvVar{{Name: "HTTPS_PROXY", Value: test.bundled}}
			}
			settings := proxy.Settings{HTTPSProxy: test.cluster, APIService: "10.96.0.1"}.Completed("10.96.0.1")
			config := configOf(t, test.config)
			pod := renderedTemplate(t, rendered(t, b, Options{Proxy: settings, Config: config, Get: get})).Spec
			var got string
			if variable := findVariable(pod.Containers[0].Env, "NO_PROXY"); variable != nil {
				got = variable.Value
			}
			if got != test.want {
				t.Errorf("got %s, want NO_PROXY=%s", envLine(pod.Containers[0]), test.want)
			}
			if config.DeploymentConfig != nil {
				keyed := settings.Overridden(config.DeploymentConfig.Env).NoProxy
				if keyed != "" && keyed != settings.NoProxy {
					t.Errorf("the key has NO_PROXY=%s", keyed)
				}
			}
		})
	}

	failing := func(*unstructured.Unstructured) error { return errors.New("timeout") }
	_, err := Render(gearsBundle(t), Options{Namespace: "ops", Config: configOf(t, from("bare")), Get: failing})
	if err == nil || !strings.Contains(err.Error(), "timeout") {
		t.Errorf("a Secret that cannot be read now counts as empty: %v", err)
	}
}
