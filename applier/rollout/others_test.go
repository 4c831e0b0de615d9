package rollout

import (
	"reflect"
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
		{[]string{".spec.theirs"}, "spec: {ours: new, list: [{name: next}, {name: theirs}]}"},
	} {
		got := withOthersFields(objectOf(t, "spec: {ours: new, list: [{name: next}]}"), current, test.refused)
		if !reflect.DeepEqual(got, objectOf(t, test.want)) {
			t.Errorf("with %q refused: got %v", test.refused, got.Object)
		}
	}
}

func TestGrantsAlike(t *testing.T) {
	const reads = "rules: [{verbs: [get], nonResourceURLs: [/metrics]}]"
	for _, test := range []struct {
		a, b string
		want bool
	}{
		{reads + ", metadata: {labels: {app: a}}", reads + ", metadata: {labels: {app: b}}", true},
		{reads, "rules: [{verbs: [get, post], nonResourceURLs: [/metrics]}]", false},
		{reads, reads + `, metadata: {labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}`, false},
		{"aggregationRule: {}", "aggregationRule: {}, " + reads, true},
	} {
		if got := grantsAlike(objectOf(t, test.a), objectOf(t, test.b)); got != test.want {
			t.Errorf("%s and %s: got %t", test.a, test.b, got)
		}
	}
}
