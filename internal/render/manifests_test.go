package render

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/revision"
)

var (
	someChart = &bundle.Bundle{MediaType: v1.MediaTypeHelm, Name: "demo.v1.0.0"}
	someProxy = proxy.Settings{HTTPProxy: "http://proxy.example.com:3128"}
)

const oddPod = `{containers: [{name: a, image: a, futureField: 1, resources: {limits: {cpu: 0.5}}, env: [{name: EMPTY, value: ""}]}]}`

func manifestFrom(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	o := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), o); err != nil {
		t.Fatal(err)
	}
	return o
}

func workloadOf(t *testing.T, kind, namespace, pod string) *unstructured.Unstructured {
	t.Helper()
	version, spec := "apps/v1", "{template: {spec: "+pod+"}}"
	switch kind {
	case "Pod":
		version, spec = "v1", pod
	case "Job":
		version = "batch/v1"
	case "CronJob":
		version, spec = "batch/v1", "{jobTemplate: {spec: "+spec+"}}"
	}
	return manifestFrom(t, "{apiVersion: "+version+", kind: "+kind+", metadata: {name: w, namespace: "+namespace+"}, spec: "+spec+"}")
}

func installManifests(t *testing.T, settings proxy.Settings, config string, hooks []revision.HookManifest, objects ...*unstructured.Unstructured) Result {
	t.Helper()
	parsed, err := ParseConfig([]byte(config))
	if err != nil {
		t.Fatal(err)
	}
	result, err := Manifests(someChart, objects, hooks, Options{Name: "demo", Namespace: "ops", Config: parsed, Proxy: settings})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func variablesOf(o *unstructured.Unstructured) map[string]any {
	variables := map[string]any{}
	env, _ := revision.Containers(revision.PodTemplate(o))[0]["env"].([]any)
	for _, item := range env {
		variables[nameOf(item)] = item.(map[string]any)["value"]
	}
	return variables
}

func TestEveryPodGetsTheProxyAndNothingElseChanges(t *testing.T) {
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob", "Pod"} {
		plain := installManifests(t, proxy.Settings{}, "", nil, workloadOf(t, kind, "ops", oddPod)).Objects[0]
		if !reflect.DeepEqual(plain, workloadOf(t, kind, "ops", oddPod)) {
			t.Errorf("%s changed with no proxy: %v", kind, plain)
		}
		proxied := installManifests(t, someProxy, "", nil, workloadOf(t, kind, "ops", oddPod)).Objects[0]
		if got := variablesOf(proxied); got["HTTP_PROXY"] != someProxy.HTTPProxy || got["http_proxy"] != someProxy.HTTPProxy {
			t.Errorf("%s has the variables %v", kind, got)
		}
		container := revision.Containers(revision.PodTemplate(proxied))[0]
		container["env"] = container["env"].([]any)[:1]
		if !reflect.DeepEqual(proxied, plain) {
			t.Errorf("%s changed beyond its proxy: %v", kind, proxied)
		}
	}
}

func TestWhoseProxyAContainerGets(t *testing.T) {
	for _, c := range []struct{ own, config, want string }{
		{`""`, "", someProxy.HTTPProxy},
		{"http://values", "", "http://values"},
		{"http://values", "deploymentConfig: {env: [{name: HTTP_PROXY, value: http://config}]}", "http://config"},
	} {
		pod := `{containers: [{name: a, env: [{name: HTTP_PROXY, value: ` + c.own + `}]}]}`
		result := installManifests(t, someProxy, c.config, nil, workloadOf(t, "DaemonSet", "ops", pod))
		if got := variablesOf(result.Objects[0])["HTTP_PROXY"]; got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestDeploymentConfigSparesDaemonSetsAndJobs(t *testing.T) {
	for kind, want := range map[string]bool{"Deployment": true, "StatefulSet": true, "DaemonSet": false, "Job": false} {
		result := installManifests(t, proxy.Settings{}, "deploymentConfig: {nodeSelector: {pool: infra}}", nil, workloadOf(t, kind, "ops", oddPod))
		if _, got, _ := unstructured.NestedMap(revision.PodTemplate(result.Objects[0]), "spec", "nodeSelector"); got != want {
			t.Errorf("%s has the node selector: %t", kind, got)
		}
	}
}

func TestTheTrustedCAIsInEachNamespaceAndComesBeforeTheHooks(t *testing.T) {
	hooks := []revision.HookManifest{{
		HookRule: v1.HookRule{Events: []v1.HookEvent{v1.HookPreInstall}, Weight: -5}, Object: workloadOf(t, "Job", "ops", oddPod),
	}}
	result := installManifests(t, proxy.Settings{TrustedCA: "ca"}, "", hooks,
		workloadOf(t, "Deployment", "ops", oddPod), workloadOf(t, "DaemonSet", "kube-system", oddPod))
	var got []string
	for _, o := range result.Objects[2:] {
		got = append(got, describe(o))
	}
	for _, hook := range result.Hooks {
		got = append(got, describe(hook.Object))
	}
	want := []string{
		"ConfigMap kube-system/demo-revisor-ca", "ConfigMap ops/demo-revisor-ca", "ConfigMap ops/demo-revisor-hook-ca", "Job ops/w",
	}
	if !slices.Equal(got, want) || !slices.Equal(result.Hooks[0].Events, hooks[0].Events) || result.Hooks[0].Weight > -5 {
		t.Errorf("got %q, and the first hook has %+v", got, result.Hooks[0].HookRule)
	}
}

func TestHooksCanBeSkippedAndPatched(t *testing.T) {
	for config, want := range map[string][]v1.HookEvent{
		"skipHooks: [other]":      {v1.HookPreUpgrade, v1.HookPreDelete},
		"skipHooks: [pre-delete]": {v1.HookPreUpgrade},
		"skipHooks: [w]":          nil,
		`patches: [{target: {kind: Job}, patch: "$patch: delete"}]`: nil,
	} {
		hook := revision.HookManifest{
			HookRule: v1.HookRule{Events: []v1.HookEvent{v1.HookPreUpgrade, v1.HookPreDelete}}, Object: workloadOf(t, "Job", "ops", oddPod),
		}
		result := installManifests(t, proxy.Settings{}, config, []revision.HookManifest{hook}, workloadOf(t, "Deployment", "ops", oddPod))
		var got []v1.HookEvent
		for _, kept := range result.Hooks {
			got = append(got, kept.Events...)
		}
		warns := len(result.Warnings) > 0
		if !slices.Equal(got, want) || len(result.Objects) != 1 || warns != strings.Contains(config, "other") {
			t.Errorf("%s: the events are %v, the warnings %q", config, got, result.Warnings)
		}
	}
}

func TestValuesKeepTheirNulls(t *testing.T) {
	for text, want := range map[string]string{
		"values: {b: null, a: {c: ~}}": `{"values":{"a":{"c":null},"b":null}}`,
		"values: {}":                   "",
		"values:":                      "",
	} {
		config, err := ParseConfig([]byte(text))
		if got := string(config.Canonical()); err != nil || got != want {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}

func TestAKeyOfAnotherMediaTypeIsRefused(t *testing.T) {
	for text, b := range map[string]*bundle.Bundle{
		"watchNamespace: a": someChart, "values: {a: 1}": {}, "skipHooks: [a]": {MediaType: v1.MediaTypePlain},
	} {
		config, _ := ParseConfig([]byte(text))
		key, _, _ := strings.Cut(text, ":")
		if err := config.Suits(b); err == nil || !strings.Contains(err.Error(), key+": only") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
