package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/revision"
)

// patchConfig takes a target, which may be empty, and a patch in turn.
func patchConfig(pairs ...string) string {
	config := "patches:\n"
	for pair := range slices.Chunk(pairs, 2) {
		config += fmt.Sprintf("  - patch: %q\n", pair[1])
		if pair[0] != "" {
			config += "    target: {" + pair[0] + "}\n"
		}
	}
	return config
}

func inPod(spec string) string { return "spec: {template: {spec: {" + spec + "}}}" }

func valueAt(t *testing.T, object *unstructured.Unstructured, template string) string {
	t.Helper()
	path := jsonpath.New("").AllowMissingKeys(true)
	var text strings.Builder
	if err := errors.Join(path.Parse(template), path.Execute(&text, object.Object)); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestPatchesChangeWhatTheyName(t *testing.T) {
	const deployment, manager = "kind: Deployment", `{..containers[?(@.name=="manager")]`
	for name, test := range map[string]struct{ config, kind, path, want string }{
		"replicas": {patchConfig(deployment, "spec: {replicas: 3}"), "Deployment", "{.spec.replicas}", "3"},
		"an image, and no other container's": {
			patchConfig(deployment, inPod("containers: [{name: manager, image: fixed}]")), "Deployment", manager + ".image} {..initContainers[*].name}", "fixed setup",
		},
		"an argument by a JSON patch": {
			patchConfig(deployment, `[{op: add, path: /spec/template/spec/containers/0/args, value: [--a]}]`,
				deployment, `[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--b"}]`), "Deployment", manager + ".args[*]}", "--a --b",
		},
		"a patch that names its own target": {
			patchConfig("", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: gears.manager}, "+inPod("priorityClassName: high")+"}"),
			"Deployment", "{..priorityClassName}", "high",
		},
		"the target counts, not the patch's name": {
			patchConfig(deployment, "{kind: Any, metadata: {name: unused}, spec: {replicas: 0}}"), "Deployment", "{.metadata.name} {.spec.replicas}", "gears.manager 0",
		},
		"a generated name by a pattern": {
			patchConfig("kind: ClusterRole, name: gears.*-gears-.*", "metadata: {labels: {team: a}}"), "ClusterRole", "{.metadata.labels.team}", "a",
		},
		"a label that an earlier patch gave": {
			patchConfig("kind: Service", "metadata: {labels: {team: a}}", "labelSelector: team=a", "metadata: {annotations: {seen: 'yes'}}"),
			"Service", "{.metadata.annotations.seen}", "yes",
		},
		"a kind without a schema": {patchConfig("kind: VerticalPodAutoscaler", "spec: {updatePolicy: {updateMode: 'Off'}}"), "VerticalPodAutoscaler", "{..updateMode}", "Off"},
		"a webhook by its name": {
			patchConfig("kind: ValidatingWebhookConfiguration", "webhooks: [{name: vgear.example.com, timeoutSeconds: 3}]"),
			"ValidatingWebhookConfiguration", "{..timeoutSeconds} {..service.name}", "3 gears-manager-service",
		},
		"after the proxy and deploymentConfig": {
			patchConfig(deployment, inPod("containers: [{name: manager, env: [{name: A, value: patched}, {name: HTTPS_PROXY, value: none}]}]")) +
				"deploymentConfig: {env: [{name: A, value: config}, {name: B, value: config}]}",
			"Deployment", manager + `.env[?(@.name=="A")].value} ` + manager + `.env[?(@.name=="B")].value} ` + manager + `.env[?(@.name=="HTTPS_PROXY")].value}`, "patched config none",
		},
		"removing a field": {patchConfig(deployment, "spec: {selector: null}"), "Deployment", "{.spec.selector}{..initContainers[*].name}", "setup"},
		"replacing a map":  {patchConfig(deployment, "spec: {$patch: replace, replicas: 2}"), "Deployment", "{.spec}", `{"replicas":2}`},
		"moving a field": {
			patchConfig(deployment, "[{op: move, from: /spec/template/spec/initContainers, path: /spec/a~1b}]"),
			"Deployment", "{..initContainers}{.spec.a/b[0].name}", "setup",
		},
		"removing an item":            {patchConfig(deployment, inPod("initContainers: [{name: setup, $patch: delete}]")), "Deployment", "{..initContainers[*].name}", ""},
		"replacing a list":            {patchConfig(deployment, inPod("initContainers: [{name: other, image: a}, {$patch: replace}]")), "Deployment", "{..initContainers[*].name}", "other"},
		"a port without its protocol": {patchConfig("kind: Service", "spec: {ports: [{name: extra, port: 81}]}"), "Service", "{.spec.ports[?(@.port==81)].name}", "extra"},
		"a large number":              {patchConfig(deployment, inPod("securityContext: {runAsUser: 1000650000}")), "Deployment", "{.spec.template.spec.securityContext.runAsUser}", "1000650000"},
		"text that looks like a number, where a number may stand": {
			patchConfig(deployment, inPod("containers: [{name: manager, env: [{name: A, value: '010'}], resources: {limits: {cpu: 2}}}]")),
			"Deployment", manager + `.env[?(@.name=="A")].value} ` + manager + ".resources.limits.cpu}", "010 2",
		},
		"an empty value that means something": {
			patchConfig(deployment, inPod("volumes: [{name: scratch, emptyDir: {}}]")), "Deployment", `{..volumes[?(@.name=="scratch")]}`, `{"emptyDir":{},"name":"scratch"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := rendered(t, gearsBundle(t), Options{Config: configOf(t, test.config), Proxy: proxy.Settings{HTTPSProxy: "http://proxy.invalid"}})
			if got := valueAt(t, firstOfKind(t, result, test.kind).DeepCopy(), test.path); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestAPatchOfASecretWinsInEitherSection(t *testing.T) {
	for _, test := range []struct{ shipped, patch, want string }{
		{`"stringData":{"p":"a","q":"a"}`, "data: {p: Yg==}", `{"p":"Yg==","q":"YQ=="}`},
		{`"stringData":{"p":""}`, "[{op: add, path: /data, value: {p: Yg==}}]", `{"p":"Yg=="}`},
		{`"stringData":{"p":"a","q":"a"}`, "data: {p: null}", `{"q":"YQ=="}`},
		{`"stringData":{"p":"a"},"data":{"p":"Yg=="}`, "data: {p: Yg==}", `{"p":"Yg=="}`},
		{`"stringData":{"p":"a"}`, "data: {q: Yg==}", `{"p":"YQ==","q":"Yg=="}`},
		{`"data":{"p":"YQ=="}`, "stringData: {p: b}", `{"p":"Yg=="}`},
		{`"data":{"p":"YQ==","q":"YQ=="}`, "stringData: {p: null}", `{"q":"YQ=="}`},
		{`"stringData":{"p":""}`, "stringData: {p: 987654321}", "stringData.p has a number where text belongs; put it in quotes"},
	} {
		secret := &unstructured.Unstructured{}
		if err := secret.UnmarshalJSON([]byte(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"},` + test.shipped + "}")); err != nil {
			t.Fatal(err)
		}
		patches := []Patch{{Target: &PatchTarget{Kind: "Secret"}, Patch: test.patch}}
		in := installation{Options: Options{Config: Config{Patches: patches}}, bundle: gearsBundle(t)}
		in.Objects, in.Overrides = []*unstructured.Unstructured{secret}, Overrides{}
		err := in.applyPatches()
		in.Objects = withoutDeleted(in.Objects)
		patched := in.Objects
		got := fmt.Sprint(err)
		if err == nil {
			revision.Normalize(patched[0], "e")
			got = valueAt(t, patched[0], "{.data}")
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s on %s: got %s, want %s", test.patch, test.shipped, got, test.want)
		}
	}
}

func TestAMergeMovesNothing(t *testing.T) {
	b := gearsBundle(t)
	pod := &b.CSV.Spec.Install.StrategySpec.DeploymentSpecs[0].Spec.Template.Spec
	pod.InitContainers = []corev1.Container{{Name: "a"}, {Name: "b"}, {
		Name:         "c",
		Env:          []corev1.EnvVar{{Name: "HOST", Value: "db"}, {Name: "URL", Value: "$(HOST)"}, {Name: "LEVEL"}},
		Ports:        []corev1.ContainerPort{{ContainerPort: 1, Protocol: "TCP"}, {ContainerPort: 2, Protocol: "TCP"}},
		VolumeMounts: []corev1.VolumeMount{{Name: "v", MountPath: "/a"}, {Name: "v", MountPath: "/a/b"}},
	}}
	const names, inC = "{..initContainers[*].name}", `{..initContainers[?(@.name=="c")]`
	const env = inC + ".env[*].name}"
	for _, test := range []struct{ items, path, want string }{
		{"{name: b, image: x}", names, "a b c"},
		{"{name: c, image: x}, {name: a, image: x}", names, "a b c"},
		{"{name: c, image: x}, {name: b, $patch: delete}", names, "a c"},
		{"{name: c, env: [{name: URL, value: $(HOST)/x}]}", names + " " + env, "a b c HOST URL LEVEL"},
		{"{name: c, ports: [{containerPort: 2, protocol: TCP, name: x}]}", inC + ".ports[*].containerPort}", "1 2"},
		{"{name: c, volumeMounts: [{mountPath: /a/b, readOnly: true}]}", inC + ".volumeMounts[*].mountPath}", "/a /a/b"},
		{"{name: c}, {name: a}, {$patch: replace}", names, "c a"},

		// These two are as kustomize has them, so that the pods of existing extensions stay.
		{"{name: new}", names, "new a b c"},
		{"{name: a, image: x}, {name: new}", names, "a new b c"},
		{"{name: c}, {name: new}, {name: newer}", names, "a b c new newer"},
		{"{name: c, env: [{name: NEW, value: $(URL)}, {name: NEWER, value: $(NEW)}]}", env, "HOST URL NEW NEWER LEVEL"},
		{"{name: c, env: [{name: NEW, value: x}, {name: URL, value: $(NEW)}]}", env, "NEW HOST URL LEVEL"},
	} {
		config := configOf(t, patchConfig("kind: Deployment", inPod("initContainers: ["+test.items+"]")))
		deployment := firstOfKind(t, rendered(t, b, Options{Config: config}), "Deployment")
		if got := valueAt(t, deployment.DeepCopy(), test.path); got != test.want {
			t.Errorf("%s: got %q, want %q", test.items, got, test.want)
		}
	}
}

func withConfigMaps(b *bundle.Bundle, count int, data string) *bundle.Bundle {
	for i := range count {
		name := fmt.Sprint("map-", i)
		manifest := fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":%s}`, name, data)
		b.Objects = append(b.Objects, bundle.Object{Kind: "ConfigMap", Name: name, JSON: []byte(manifest)})
	}
	return b
}

// allocating ends the test binary as soon as work has allocated more than limit, so that a lost limit cannot fill
// the machine's memory.
func allocating(limit uint64, work func()) {
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	start, done := allocated(), make(chan struct{})
	go func() { defer close(done); work() }()
	for finished := false; !finished; {
		select {
		case <-done:
			finished = true
		case <-time.After(10 * time.Millisecond):
		}
		if allocated()-start > limit {
			panic(fmt.Sprintf("more than %d MiB were allocated", limit>>20))
		}
	}
}

func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestTooCostlyPatchesAreRefusedUnapplied(t *testing.T) {
	b := withConfigMaps(gearsBundle(t), 2000, "{}")
	const all, one = "kind: ConfigMap", "kind: ConfigMap, name: map-1"
	large := strings.Repeat("x", 500_000)
	for name, text := range map[string]string{
		"a merge":     patchConfig(all, "data: {a: "+large+"}"),
		"operations":  patchConfig(all, "[{op: add, path: /data/a, value: "+large+"}]"),
		"aliases":     patchConfig(all, "a: [&a "+large[:1000]+strings.Repeat(", *a", 500)+"]"),
		"copies":      patchConfig(all, "[{op: copy, from: /metadata, path: /data/a}]"),
		"many keys":   patchConfig(one, "data: {"+numbered(20_000, "k%d: v,")+"}"),
		"a long list": patchConfig("kind: Deployment", inPod("volumes: ["+numbered(5000, "{name: v%d},")+"]")),
		"in the sum":  patchConfig(one, "data: {a: "+large+"}", all, "data: {a: "+large[:8000]+"}"),
	} {
		var err error
		config := configOf(t, text)
		allocating(200<<20, func() { _, err = Render(b, Options{Namespace: "ops", Config: config}) })
		if _, lasting := errors.AsType[*ConfigError](err); !lasting || !strings.Contains(err.Error(), "past 16 MiB") {
			t.Errorf("%s: got %.200v", name, err)
		}
	}
}

func TestAPatchCostsNothingForWhatItDoesNotName(t *testing.T) {
	b := withConfigMaps(gearsBundle(t), 1, `{"large":"`+strings.Repeat("x", 2<<20)+`"}`)
	patches := []string{"name: map-0", "data: {a: b}", "name: map-0", "[{op: add, path: /data/c, value: d}]"}
	options := Options{Namespace: "ops", Config: configOf(t, patchConfig(slices.Repeat(patches, 25)...))}
	rendered(t, b, Options{Config: configOf(t, patchConfig(patches...))}) // Kustomize loads its schemas once.
	var result Result
	var err error
	allocating(50<<20, func() { result, err = Render(b, options) })
	if want := (Overrides{"ConfigMap ops/map-0: data.a": "", "ConfigMap ops/map-0: data.c": ""}); err != nil || !maps.Equal(result.Overrides, want) {
		t.Errorf("got %v, %v", result.Overrides, err)
	}
}

func TestAPatchMayDeleteAnObject(t *testing.T) {
	result := rendered(t, gearsBundle(t), Options{Config: configOf(t, patchConfig("kind: PriorityClass", "$patch: delete"))})
	if slices.ContainsFunc(result.Objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == "PriorityClass" }) ||
		len(result.Objects) != len(rendered(t, gearsBundle(t), Options{}).Objects)-1 {
		t.Errorf("left: %v", result.Objects)
	}
}

func TestBadPatchesAreNamed(t *testing.T) {
	const deployment = "kind: Deployment"
	operation := func(fields string) string { return patchConfig(deployment, "[{"+fields+"}]") }
	var doubling []string
	for i := range 16 {
		doubling = append(doubling, fmt.Sprintf("{op: copy, from: /spec, path: /spec/copy%d}", i))
	}
	var doublingInTurn []string
	for _, each := range doubling {
		doublingInTurn = append(doublingInTurn, deployment, "["+each+"]")
	}
	for _, test := range []struct{ config, want string }{
		{patchConfig(deployment, "spec: {}", "kind: Deployment, name: gears", "spec: {}"), "patches[1]: matches nothing: gears.v1.0.0 has no Deployment gears (it has gears.manager)"},
		{patchConfig("labelSelector: a=b", "spec: {}"), "matches nothing"},
		{patchConfig("", "spec: {replicas: 2}"), "give a target"},
		{patchConfig("name: '('", "spec: {}"), "target: error parsing regexp"},
		{patchConfig("labelSelector: 'a b'", "spec: {}"), "target: "},
		{patchConfig("knd: Deployment", "spec: {}"), `did you mean "kind"?`},
		{patchConfig(deployment, ""), "patch is required"},
		{patchConfig(deployment, "# nothing"), "patch is required"},
		{patchConfig(deployment, "spec: ["), "patches[0]: patch: not valid YAML or JSON: yaml: line 1"},
		{patchConfig(deployment, "spec: {}\n---\nspec: {}"), "patch:3: a second document starts here"},
		{"patches: [{target: {kind: Deployment}, patch: {spec: {replicas: 2}}}]", `write "patch: |"`},
		{"patches: [{path: testdata/bundle/manifests/csv.yaml}]", "a patch reads no file or URL"},
		{patchConfig(deployment, "testdata/bundle/manifests/csv.yaml"), "a patch reads no file or URL"},
		{patchConfig(deployment, "https://patches.invalid/fix.yaml"), "a patch reads no file or URL"},
		{operation("op: replace, path: /kind, value: DaemonSet"), "a patch cannot change kind"},
		{operation("op: replace, path: /apiVersion, value: apps/v2"), "a patch cannot change apiVersion"},
		{operation("op: replace, path: /metadata/name, value: other"), "a patch cannot change metadata.name"},
		{operation("op: replace, path: /metadata/namespace, value: other"), "a patch cannot change metadata.namespace"},
		{operation("op: replace, path: '', value: {}"), "a patch cannot change apiVersion"},
		{operation("op: remove, path: /metadata"), "a patch cannot change metadata.name"},
		{patchConfig(deployment, "metadata: {labels: {olm.operatorframework.io/owner-name: other}}"), "cannot change metadata.labels[olm.operatorframework.io/owner-name]"},
		{patchConfig("kind: ClusterRole", "metadata: {annotations: {shared.olm.operatorframework.io/other: x}}"), "cannot change metadata.annotations[shared."},
		{patchConfig("kind: Secret", "metadata: {annotations: null}"), "cannot change metadata.annotations[olm.operatorframework.io/serving-cert-for]"},
		{patchConfig(deployment, "metadata: {finalizers: [a.example/b]}"), "cannot change metadata.finalizers"},
		{patchConfig(deployment, "metadata: {labels: {a: 1}}"), "put them in quotes"},
		{operation("op: remove, path: /spec/absent"), "patches[0]: Deployment ops/gears.manager: "},
		{operation("op: test, path: /spec/template/spec/containers/0/name, value: other"), "test"},
		{operation("op: merge, path: /spec"), "merge"},
		{patchConfig(deployment, "[1]"), "patches[0]"},
		{patchConfig(deployment, "metadata: text"), "patches[0]"},
		{patchConfig(deployment, "spec: []"), "patches[0]"},
		{patchConfig(deployment, "spec: {$patch: shuffle}"), "shuffle"},
		{patchConfig(deployment, inPod("containers: [{image: fixed}]")), "spec.template.spec.containers cannot be merged; each item of that list needs its key"},
		{patchConfig(deployment, inPod("containers: [manager]")), "patches[0]"},
		{patchConfig(deployment, "["+strings.Join(doubling, ", ")+"]"), "limit"},
		{patchConfig(doublingInTurn...), "limit"},
		{patchConfig(slices.Repeat([]string{deployment, "{}"}, maxPatches+1)...), "more than 128, which is the limit"},
		{"deploymentConfig: {replicas: 2}", `deploymentConfig.replicas: unknown field; a Deployment's replicas can be set under "patches"`},
		{"deploymentConfig: {image: fixed}", `a Deployment's image can be set under "patches"`},
		{"deploymentConfig: {priorityClassName: high}", `under "patches"`},
		{"deploymentConfig: {args: [a]}", `under "patches"`},
		{"deploymentConfig: {Resources: {}}", `did you mean "resources"?`},
	} {
		config, err := ParseConfig([]byte(test.config))
		if err == nil {
			_, err = Render(gearsBundle(t), Options{Namespace: "ops", Config: config})
		}
		if _, lasting := errors.AsType[*ConfigError](err); !lasting || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.200s\n got %.300v\nwant %s", test.config, err, test.want)
		}
	}
}

func TestAPatchLeavesTheRestAsItIs(t *testing.T) {
	awkward := gearsBundle(t)
	data, _ := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]string{"name": "awkward"}, "data": map[string]string{
		"on": "yes", "1": "1e3", "date": "2024-01-01", "null": "~", "empty": "", "octal": "0777",
		"lines": "  a \n\n\tb\r\n", "control": "\u0085\u007f\u2028\ufeff", "emoji": "\U0001F600",
	}})
	awkward.Objects = append(awkward.Objects, bundle.Object{Kind: "ConfigMap", Name: "awkward", JSON: data})
	bundles := []*bundle.Bundle{awkward}
	if corpus := os.Getenv("CORPUS"); corpus != "" {
		for _, name := range []string{"lightspeed-operator/1.1.3", "limitador-operator/0.17.1", "metallb-operator/0.14.2"} {
			files, err := bundle.ReadDir(filepath.Join(corpus, "bundles", name))
			parsed, parseErr := bundle.Parse(files)
			if err := errors.Join(err, parseErr); err != nil {
				t.Fatal(err)
			}
			bundles = append(bundles, parsed)
		}
	}
	for _, b := range bundles {
		want := rendered(t, b, Options{})
		for _, patch := range []string{"{}", "[]", "$patch: merge"} {
			got := rendered(t, b, Options{Config: configOf(t, patchConfig("name: '.*'", patch))})
			if len(got.Overrides) > 0 || len(got.Objects) != len(want.Objects) {
				t.Errorf("%s: the patch %s changes %v", b.Name, patch, got.Overrides)
			}
		}
	}
}

func TestOverridesFollowTheBundlesOwnValue(t *testing.T) {
	overrides := func(image string) Overrides {
		b := gearsBundle(t)
		b.CSV.Spec.Install.StrategySpec.DeploymentSpecs[0].Spec.Template.Spec.Containers[0].Image = image
		return rendered(t, b, Options{Config: configOf(t, patchConfig("kind: Deployment", inPod("priorityClassName: high, containers: [{name: manager, image: fixed}]")))}).Overrides
	}
	const pod = "Deployment ops/gears.manager: spec.template.spec."
	first, second := overrides("one"), overrides("two")
	if got := slices.Sorted(maps.Keys(first)); !slices.Equal(got, []string{pod + "containers[manager].image", pod + "priorityClassName"}) {
		t.Fatalf("overridden: %q", got)
	}
	if first[pod+"priorityClassName"] != "" || reflect.DeepEqual(first, second) || !reflect.DeepEqual(first, overrides("one")) {
		t.Errorf("%v, then %v", first, second)
	}
}

func FuzzPatch(f *testing.F) {
	f.Add("kind: Deployment", inPod("containers: [{name: manager, $patch: delete}, {name: b, ports: [{containerPort: 1}]}]"))
	f.Add("name: .*", `[{op: copy, from: /metadata, path: /spec/a}, {op: move, from: /spec/a/name, path: /metadata/labels/b}]`)
	f.Add("", "{kind: Service, metadata: {name: gears-manager-service}, spec: &a {$patch: replace, ports: [null]}, b: *a}")
	b := gearsBundle(f)
	plain, err := Render(b, Options{Namespace: "ops"})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, target, patch string) {
		var result Result
		config, err := ParseConfig([]byte(patchConfig(target, patch)))
		if err == nil && config.WatchNamespace == "" {
			result, err = Render(b, Options{Namespace: "ops", Config: config})
		}
		if _, ok := errors.AsType[*ConfigError](err); err != nil && !ok {
			t.Fatalf("not a ConfigError: %v", err)
		}
		for _, object := range result.Objects {
			if !slices.ContainsFunc(plain.Objects, func(o *unstructured.Unstructured) bool { return revision.IdentityOf(o) == revision.IdentityOf(object) }) {
				t.Fatalf("the patch has made %s", revision.IdentityOf(object))
			}
		}
	})
}
