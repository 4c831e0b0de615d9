package managed

import (
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func objectOf(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+text+"}"), &object.Object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestARewriteKeepsOnlyWhatOthersHaveSet(t *testing.T) {
	current := objectOf(t, `
  metadata: {managedFields: [
    {manager: revisor, operation: Apply, fieldsV1: {'f:spec': {'f:ours': {}, 'f:dropped': {'f:a': {}}, 'f:list': {'k:{"name":"ours"}': {}}}}},
    {manager: other, operation: Update, fieldsV1: {'f:spec': {'f:theirs': {}, 'f:ours': {}, 'f:dropped': {'f:b': {}}, 'f:list': {'k:{"name":"theirs"}': {}}}}}]},
  spec: {ours: old, theirs: kept, defaulted: x, dropped: {a: x, b: x}, list: [{name: ours}, {name: theirs}]}`)
	for _, test := range []struct {
		refused []string
		want    string
	}{
		{nil, "spec: {ours: new, theirs: kept, list: [{name: next}, {name: theirs}]}"},
		{[]string{"spec.theirs"}, "spec: {ours: new, list: [{name: next}, {name: theirs}]}"},
	} {
		got := WithOthersFields(objectOf(t, "spec: {ours: new, list: [{name: next}]}"), current, test.refused)
		if !reflect.DeepEqual(got, objectOf(t, test.want)) {
			t.Errorf("with %q refused: got %v", test.refused, got.Object)
		}
	}
}

func TestAdoptionTakesTheStringDataThatTheManifestHas(t *testing.T) {
	secret := objectOf(t, `apiVersion: v1, kind: Secret, metadata: {managedFields: [
    {manager: terraform, operation: Apply, fieldsV1: {'f:stringData': {'f:shipped': {}}}},
    {manager: helm, operation: Update, fieldsV1: {'f:stringData': {'f:added': {}}}}]}`)
	Transfer(secret, []string{"terraform"}, "helm")
	Adopt(secret, objectOf(t, "data: {shipped: YQ==}").Object)
	if ours := Of(secret); !ours.Has("stringData", "shipped") || ours.Has("stringData", "added") {
		t.Errorf("ours are %s", ours)
	}
}

func TestAdditionsAreWhatASuccessorWouldLack(t *testing.T) {
	current := objectOf(t, `
  metadata: {labels: {ours: a, theirs: b}, annotations: {olm.operatorframework.io/a: b}, managedFields: [
    {manager: revisor, operation: Apply, fieldsV1: {'f:metadata': {'f:labels': {'f:ours': {}, 'f:theirs': {}}}, 'f:spec': {'f:env': {'k:{"name":"A"}': {}}}}},
    {manager: autoscaler, subresource: scale, fieldsV1: {'f:spec': {'f:replicas': {}}}},
    {manager: kubectl-rollout, fieldsV1: {'f:spec': {'f:restartedAt': {}}}},
    {manager: other, fieldsV1: {'f:spec': {'f:env': {'k:{"name":"B"}': {}}},
      'f:metadata': {'f:labels': {'f:theirs': {}}, 'f:annotations': {'f:olm.operatorframework.io/a': {}}}}}]},
  spec: {replicas: 3, restartedAt: now, defaulted: x, env: [{name: A}, {name: B}]}`)
	for manifest, want := range map[string][]string{
		"spec: {env: [{name: A}]}":            {"spec.env[B]"},
		"spec: {env: [{name: B}, {name: A}]}": nil,
	} {
		wanted := objectOf(t, "metadata: {labels: {ours: a}}, "+manifest)
		got := AdditionsTo(wanted, wanted, current)
		if !reflect.DeepEqual(got, Additions{map[string]string{"theirs": "b"}, map[string]string{}, want}) {
			t.Errorf("%s: got %+v", manifest, got)
		}
	}
}

func TestADefaultIsNobodysSetting(t *testing.T) {
	manifest := objectOf(t, "spec: {pods: [{name: a}]}")
	successor := objectOf(t, "spec: {clusterIP: b, strategy: {type: Roll, surge: 1}, pods: [{name: a, pull: Once}]}")
	for spec, want := range map[string]string{
		"clusterIP: a, strategy: {type: Roll, surge: 1}, pods: [{name: a, pull: Once}]": "",
		"strategy: {type: Roll}, pods: [{name: a}]":                                     "",
		"strategy: {type: Roll, surge: 2}, pods: [{name: a, pull: Once}]":               "spec.strategy.surge",
		"strategy: {type: Roll, surge: 1}, pods: [{name: a, pull: Always}]":             "spec.pods[a].pull",
		"paused: true, pods: [{name: a, pull: Once}]":                                   "spec.paused",
	} {
		current := objectOf(t, `metadata: {managedFields: [{manager: restorer, fieldsV1: {'f:spec': {
  'f:clusterIP': {}, 'f:paused': {}, 'f:strategy': {'f:type': {}, 'f:surge': {}},
  'f:pods': {'k:{"name":"a"}': {'f:pull': {}}}}}}]}, spec: {`+spec+"}")
		if got := strings.Join(AdditionsTo(manifest, successor, current).Spec, " "); got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestCovers(t *testing.T) {
	manifest := objectOf(t, `apiVersion: v1, kind: K, metadata: {name: x, labels: {a: b}},
		spec: {selector: {a: b}, ports: [{port: 80, name: web}], tags: [one], env: [], limits: {}}`)
	const whole = `{"f:metadata":{"f:labels":{"f:a":{}}},"f:spec":{"f:selector":{},"f:tags":{"v:\"one\"":{}},` +
		`"f:ports":{"k:{\"port\":80,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{}}}}}`
	if !Fields(whole).Covers(manifest) {
		t.Error("an untouched object counts as drifted")
	}
	for drift, edit := range map[string][2]string{
		"a label":           {`"f:a"`, `"f:other"`},
		"an atomic field":   {`"f:selector":{},`, ``},
		"a list item":       {`:80,`, `:81,`},
		"a field of one":    {`"f:name":{},`, ``},
		"a value of a set":  {`one`, `two`},
		"our entry is gone": {whole, ``},
	} {
		if Fields(strings.Replace(whole, edit[0], edit[1], 1)).Covers(manifest) {
			t.Errorf("%s: drift goes unseen", drift)
		}
	}
}

func TestARewriteDropsOnlyThoseOfOthersItemsThatClashWithOurs(t *testing.T) {
	for name, test := range map[string]struct{ ours, theirs, refused, want string }{
		"a renumbered port":     {"{name: web, port: 80}", "{name: web, port: 81}", "ports[1].name", ""},
		"neither has a name":    {"{port: 80}", "{port: 81}", "ports[0].name", ""},
		"only theirs has one":   {"{port: 80}", "{name: web, port: 81}", "ports[0].name", ""},
		"only ours has one":     {"{name: web, port: 80}", "{port: 81}", "ports[1].name", ""},
		"the same node port":    {"{port: 80, nodePort: 1}", "{port: 81, nodePort: 1}", "ports[1].nodePort", ""},
		"another name":          {"{name: web, port: 80}", "{name: b, port: 81}", "ports[2].name", ", {name: b, port: 81}"},
		"another list's fault":  {"{name: web, port: 80}", "{name: web, port: 81}", "env[1].name", ", {name: web, port: 81}"},
		"a fault deeper inside": {"{port: 80}", "{port: 81}", "ports[0].tls.name", ", {port: 81}"},
	} {
		current := objectOf(t, `metadata: {managedFields: [{manager: other, fieldsV1: {'f:ports': {'k:{"port":81}': {}}}}]},
  ports: [`+test.theirs+"]")
		got := WithOthersFields(objectOf(t, "ports: ["+test.ours+"]"), current, []string{test.refused})
		if !reflect.DeepEqual(got, objectOf(t, "ports: ["+test.ours+test.want+"]")) {
			t.Errorf("%s: got %v", name, got.Object)
		}
	}
}

func TestPodAdditionsNameWhatOnlyOthersHave(t *testing.T) {
	pod := func(fields string) string { return "{'f:spec': {'f:template': {'f:spec': {" + fields + "}}}}" }
	got := PodAdditions(objectOf(t, `metadata: {managedFields: [
  {manager: revisor, operation: Apply, fieldsV1: `+pod(`'f:containers': {'k:{"name":"a"}': {'f:image': {}}}`)+`},
  {manager: other, fieldsV1: `+pod(`'f:hostNetwork': {}, 'f:containers': {
    'k:{"name":"a"}': {'f:image': {}, 'f:env': {'k:{"name":"X"}': {'f:name': {}, 'f:value': {}}}},
    'k:{"name":"b"}': {'f:image': {}, 'f:name': {}}}`)+"}]}"))
	if want := `"other" has added containers[a].env[X], containers[b], hostNetwork`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
