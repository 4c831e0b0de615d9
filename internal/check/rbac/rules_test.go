package rbac

import (
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"pgregory.net/rapid"

	"github.com/revisor-k8s/revisor/test/seeded"
)

func TestCompactAllowsExactlyTheSame(t *testing.T) {
	some := func(t *rapid.T, least int, values ...string) []string {
		return rapid.SliceOfN(rapid.SampledFrom(values), least, 2).Draw(t, "list")
	}
	seeded.Check(t, func(t *rapid.T) {
		rules := Rules{}
		for range rapid.IntRange(0, 8).Draw(t, "count") {
			rules.Add(rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "namespace"), rbacv1.PolicyRule{
				Verbs: some(t, 1, "get", "list", "patch", "*"), APIGroups: some(t, 1, "", "apps", "*"),
				Resources: some(t, 1, "pods", "pods/log", "secrets", "*"), ResourceNames: some(t, 0, "x", "y"),
			})
		}
		compact := rules.Compact()
		if lost, gained := rules.Without(compact), compact.Without(rules); len(lost)+len(gained) > 0 {
			t.Fatalf("lost %v, gained %v", lost.Describe(), gained.Describe())
		}
	})
}

func TestDescribe(t *testing.T) {
	rule := func(verb, group, resource string, names ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{Verbs: []string{verb}, APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names}
	}
	got := Rules{
		"":    {rule("get", "", "pods", "x"), rule("list", "", "pods"), rule("get", "", "pods"), {Verbs: []string{"get"}, NonResourceURLs: []string{"/metrics"}}},
		"ops": {rule("get", "", "pods"), rule("patch", "apps", "deployments/scale", "b"), rule("patch", "apps", "deployments/scale", "a")},
	}.Describe()
	want := []string{
		"get, list on pods (cluster-wide)",
		"get on /metrics (cluster-wide)",
		"patch on deployments.apps/scale named a, b (in namespace ops)",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
