package rollout

import (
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

func TestGrantsAlike(t *testing.T) {
	const reads = "rules: [{verbs: [get], nonResourceURLs: [/metrics]}]"
	for _, test := range []struct {
		a, b string
		want bool
	}{
		{reads + ", metadata: {labels: {app: a}}", reads + ", metadata: {labels: {app: b}}", true},
		{reads, "rules: [{verbs: [get, post], nonResourceURLs: [/metrics]}]", false},
		{reads, reads + `, metadata: {labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}`, false},
		{"rules: []", "", true},
		{"aggregationRule: {}", "", false},
		{"aggregationRule: {}", "aggregationRule: {}, " + reads, true},
	} {
		if got := grantsOf(objectOf(t, test.a)) == grantsOf(objectOf(t, test.b)); got != test.want {
			t.Errorf("%s and %s: got %t", test.a, test.b, got)
		}
	}
}
