package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

var update = flag.Bool("update", false, "rewrite the golden manifests; raise Version if they change")

func gearsBundle(t testing.TB) *bundle.Bundle {
	t.Helper()
	files, err := bundle.ReadDir("testdata/bundle")
	if err != nil {
		t.Fatal(err)
	}
	b, err := bundle.Parse(files)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func configOf(t testing.TB, text string) Config {
	t.Helper()
	config, err := ParseConfig([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func rendered(t *testing.T, b *bundle.Bundle, options Options) Result {
	t.Helper()
	options.Namespace = "ops"
	result, err := Render(b, options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func firstOfKind(t *testing.T, result Result, kind string) *unstructured.Unstructured {
	t.Helper()
	for _, o := range result.Objects {
		if o.GetKind() == kind {
			return o
		}
	}
	t.Fatalf("no %s was rendered", kind)
	return nil
}

func TestGoldenManifests(t *testing.T) {
	for _, provider := range []CertProvider{Builtin, CertManager, OpenShiftServiceCA} {
		t.Run(string(provider), func(t *testing.T) {
			result := rendered(t, gearsBundle(t), Options{CertProvider: provider, CreateNamespace: true})
			var got []byte
			for _, o := range result.Objects {
				manifest, err := yaml.Marshal(o.DeepCopy().Object) // DeepCopy panics on what is not JSON
				if err != nil {
					t.Fatal(err)
				}
				got = append(append(got, "---\n"...), manifest...)
			}
			file := "testdata/" + string(provider) + ".golden.yaml"
			if *update {
				if err := os.WriteFile(file, got, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if want, err := os.ReadFile(file); err != nil || !bytes.Equal(got, want) || len(result.Warnings) > 0 {
				t.Errorf("differs from %s (%v); run with -update and read the diff. Warnings: %q", file, err, result.Warnings)
			}
		})
	}
}

func TestRenderIsPureAndSurvivesStorage(t *testing.T) {
	const config = "deploymentConfig: {env: [{name: A, value: x}], volumes: [{name: data}], annotations: {a: b}}"
	b, options := gearsBundle(t), Options{Config: configOf(t, config)}
	first := rendered(t, b, options)
	if !reflect.DeepEqual(b, gearsBundle(t)) || !reflect.DeepEqual(options.Config, configOf(t, config)) {
		t.Error("Render changed its input")
	}
	encoded, err := b.Encode()
	if err != nil {
		t.Fatal(err)
	}
	if b, err = bundle.Decode(encoded); err != nil {
		t.Fatal(err)
	}
	if again := rendered(t, b, Options{Config: configOf(t, string(options.Config.Canonical()))}); !reflect.DeepEqual(first, again) {
		t.Error("the stored bundle and config give other objects")
	}
}

func TestNames(t *testing.T) {
	rules := []rbacv1.PolicyRule{{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"pods"}}}
	for want, input := range map[string][2]string{
		"demo.v1.0.0-demo-24omoou4pke5euykrcldtznxd0c5kwcwi5p9omfnhfme":   {"demo.v1.0.0", "demo"},
		"example-operator.v-2b4g2d4kytk7ynf11e9swye6qpmjflt9x7anj9s81d87": {"example-operator.v1.0.0", "manager"},
	} {
		if got := rbacName(input[0], v1alpha1.StrategyDeploymentPermissions{ServiceAccountName: input[1], Rules: rules}); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for length := 55; length < 60; length++ {
		if got, want := serviceName(strings.Repeat("a", length)), strings.Repeat("a", 55)+"-service"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestInstallModes(t *testing.T) {
	for _, test := range []struct{ modes, watch, targets, roles, refusal string }{
		{modes: "AllNamespaces OwnNamespace"},
		{modes: "AllNamespaces", watch: "ops", refusal: "always watches all namespaces; remove it"},
		{modes: "OwnNamespace", watch: "ops", targets: "ops", roles: "ops"},
		{modes: "OwnNamespace SingleNamespace", targets: "ops", roles: "ops"},
		{modes: "OwnNamespace AllNamespaces", watch: "apps", refusal: `set it to "ops", or remove it to watch all namespaces`},
		{modes: "SingleNamespace", watch: "apps", targets: "apps", roles: "ops,apps"},
		{modes: "SingleNamespace", watch: "ops", refusal: `set it to a namespace other than "ops"`},
		{modes: "SingleNamespace", refusal: "required: gears.v1.0.0 can watch neither all namespaces nor its own"},
		{modes: "OwnNamespace SingleNamespace", watch: "a,b", refusal: `cannot watch "a,b"; set it to one namespace`},
		{modes: "MultiNamespace", watch: "b, a,b", targets: "a,b", roles: "ops,a,b"},
		{modes: "MultiNamespace", watch: "a", refusal: `cannot watch "a"`},
		{modes: "MultiNamespace", watch: "a,ops", refusal: `list several other than "ops"`},
		{modes: "MultiNamespace OwnNamespace", watch: "a,ops", targets: "a,ops", roles: "a,ops"},
	} {
		b := gearsBundle(t)
		b.CSV.Spec.InstallModes = nil
		for mode := range strings.FieldsSeq(test.modes) {
			b.CSV.Spec.InstallModes = append(b.CSV.Spec.InstallModes, v1alpha1.InstallMode{Type: v1alpha1.InstallModeType(mode), Supported: true})
		}
		result, err := Render(b, Options{Namespace: "ops", Config: Config{WatchNamespace: test.watch}})
		_, isConfigError := errors.AsType[*ConfigError](err)
		if test.refusal == "" && err != nil || test.refusal != "" && (!isConfigError || !strings.Contains(err.Error(), test.refusal)) {
			t.Fatalf("%+v: got %v", test, err)
		}
		if err != nil {
			continue
		}
		var roles []string
		for _, o := range result.Objects {
			if o.GetKind() == "Role" {
				roles = append(roles, o.GetNamespace())
			}
		}
		targets, _, _ := unstructured.NestedString(firstOfKind(t, result, "Deployment").Object, "spec", "template", "metadata", "annotations", "olm.targetNamespaces")
		webhook, _ := json.Marshal(firstOfKind(t, result, "ValidatingWebhookConfiguration"))
		confined := strings.Contains(string(webhook), `"values":["`+strings.ReplaceAll(targets, ",", `","`)+`"]`)
		if targets != test.targets || strings.Join(roles, ",") != test.roles || confined != (targets != "") {
			t.Errorf("%+v: it watches %q, with Roles in %q and the webhook %s", test, targets, roles, webhook)
		}
	}
}

func TestAnOperatorConditionNeedsItsAPIAndAUser(t *testing.T) {
	plain := rendered(t, gearsBundle(t), Options{})
	for _, test := range []struct{ served, used bool }{{true, false}, {false, true}, {true, true}} {
		b := gearsBundle(t)
		b.UsesOperatorCondition = test.used
		result := rendered(t, b, Options{OperatorConditions: test.served})
		if !test.served || !test.used {
			if !reflect.DeepEqual(result, plain) {
				t.Errorf("%+v: the objects have changed", test)
			}
			continue
		}
		all, _ := json.Marshal(result.Objects)
		for _, want := range []string{`{"name":"OPERATOR_CONDITION_NAME","value":"gears.v1.0.0"}`, `"resourceNames":["gears.v1.0.0"],"resources":["operatorconditions"]`} {
			if name := firstOfKind(t, result, "OperatorCondition").GetName(); name != b.Name || !strings.Contains(string(all), want) {
				t.Errorf("the condition is %s, and the objects may lack %s", name, want)
			}
		}
	}
}

func TestTheConfigOverrulesTheSignsOfAnOperatorCondition(t *testing.T) {
	for _, test := range []struct {
		config      string
		signs, want bool
	}{
		{"olmv0: {operatorCondition: true}", false, true},
		{"olmv0: {operatorCondition: false}", true, false},
		{"olmv0: {operatorCondition: null}", true, true},
	} {
		b := gearsBundle(t)
		if b.UsesOperatorCondition = test.signs; test.signs {
			container := &b.CSV.Spec.Install.StrategySpec.DeploymentSpecs[0].Spec.Template.Spec.Containers[0]
			container.Env = append(container.Env, corev1.EnvVar{Name: bundle.OperatorConditionVariable, Value: "own"})
		}
		all, _ := json.Marshal(rendered(t, b, Options{OperatorConditions: true, Config: configOf(t, test.config)}).Objects)
		for _, part := range []string{bundle.OperatorConditionVariable, `"kind":"OperatorCondition"`} {
			if bytes.Contains(all, []byte(part)) != test.want {
				t.Errorf("%+v: wrong about %s", test, part)
			}
		}
	}
}

func TestRightsToOLMv0sRecordsGiveAWarning(t *testing.T) {
	b := gearsBundle(t)
	permission := &b.CSV.Spec.Install.StrategySpec.Permissions[0]
	permission.Rules = append(permission.Rules, allow("get", "operators.coreos.com", "subscriptions"))
	if got := rendered(t, b, Options{}).Warnings; len(got) != 1 || !strings.Contains(got[0], "OLMv0's records (Subscription)") {
		t.Errorf("warnings: %q", got)
	}
}

func TestDeploymentConfig(t *testing.T) {
	type deployment = *appsv1.Deployment
	pod := func(d deployment) corev1.PodSpec { return d.Spec.Template.Spec }
	for _, test := range []struct {
		config string
		part   func(deployment) any
		want   string
	}{
		{"env: [{name: C, value: 3}, {name: A, value: 9}]", func(d deployment) any { return []any{pod(d).Containers[0].Env, pod(d).InitContainers[0].Env} },
			`[[{"name":"A","value":"9"},{"name":"B","value":"2"},{"name":"C","value":"3"}],null]`},
		{"envFrom: [{secretRef: {name: s}}, {secretRef: {name: s}}]", func(d deployment) any { return pod(d).Containers[0].EnvFrom }, `[{"secretRef":{"name":"s"}}]`},
		{"volumes: [{name: data, configMap: {name: c}}]", func(d deployment) any { return []any{len(pod(d).Volumes), pod(d).Volumes[0]} }, `[3,{"configMap":{"name":"c"},"name":"data"}]`},
		{"volumeMounts: [{name: data, mountPath: /a}, {name: data, mountPath: /b}]", func(d deployment) any {
			mounts := pod(d).Containers[0].VolumeMounts
			return []any{len(mounts), mounts[0].MountPath, mounts[3].MountPath}
		}, `[4,"/a","/b"]`},
		{"tolerations: [{key: a, operator: Exists}, {key: b}]", func(d deployment) any { return pod(d).Tolerations }, `[{"key":"a","operator":"Exists"},{"key":"b"}]`},
		{"resources: {limits: {memory: 1024Mi}}", func(d deployment) any { return pod(d).Containers[0].Resources }, `{"limits":{"memory":"1Gi"}}`},
		{"resources: {}", func(d deployment) any { return pod(d).Containers[0].Resources }, `{}`},
		{"resources: null", func(d deployment) any { return pod(d).Containers[0].Resources }, `{"requests":{"cpu":"100m"}}`},
		{"nodeSelector: {zone: a}", func(d deployment) any { return pod(d).NodeSelector }, `{"zone":"a"}`},
		{"nodeSelector: {}", func(d deployment) any { return pod(d).NodeSelector }, `null`},
		{"affinity: {}", func(d deployment) any { return pod(d).Affinity }, `null`},
		{"affinity: {podAntiAffinity: {}}", func(d deployment) any { return pod(d).Affinity.NodeAffinity != nil }, `true`},
		{"affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: []}}", func(d deployment) any { return pod(d).Affinity }, `null`},
		{"annotations: {tier: new}", func(d deployment) any { return []string{d.Annotations["tier"], d.Spec.Template.Annotations["tier"]} }, `["new","from-template"]`},
		{"selector: {matchLabels: {a: b}}", func(d deployment) any { return d.Spec.Selector }, `{"matchLabels":{"app":"gears"}}`},
	} {
		t.Run(test.config, func(t *testing.T) {
			result := rendered(t, gearsBundle(t), Options{Config: configOf(t, "deploymentConfig: {"+test.config+"}")})
			var d appsv1.Deployment
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(firstOfKind(t, result, "Deployment").Object, &d); err != nil {
				t.Fatal(err)
			}
			got, _ := yaml.Marshal(test.part(&d))
			if got, _ = yaml.YAMLToJSON(got); string(got) != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
			if warned := strings.Contains(strings.Join(result.Warnings, ""), "selector is ignored"); warned != strings.HasPrefix(test.config, "selector") {
				t.Errorf("warnings: %q", result.Warnings)
			}
		})
	}
}

func TestWhatIsReplacedIsReported(t *testing.T) {
	b := gearsBundle(t)
	b.Objects = append(b.Objects, bundle.Object{Kind: "Service", Name: "gears-manager-service", JSON: []byte(`{"apiVersion":"v1","kind":"Service"}`)})
	container := &b.CSV.Spec.Install.StrategySpec.DeploymentSpecs[0].Spec.Template.Spec.Containers[0]
	container.Env = append(container.Env, corev1.EnvVar{Name: "A", Value: "last"})
	result := rendered(t, b, Options{})
	want := []string{
		"Service ops/gears-manager-service is in the bundle and is also generated from its CSV; only one is installed",
		`Deployment ops/gears.manager: container "manager" sets A twice; the last value is used`,
	}
	if !reflect.DeepEqual(result.Warnings, want) || firstOfKind(t, result, "Service").Object["spec"] == nil {
		t.Errorf("warnings %q, Service %v", result.Warnings, firstOfKind(t, result, "Service"))
	}
}
