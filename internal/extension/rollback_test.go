package extension

import (
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
)

func TestRollbackTarget(t *testing.T) {
	configured := func(f *Facts) {
		f.Extension.Spec.Config = &v1.ExtensionConfig{Inline: &apiextensionsv1.JSON{Raw: []byte(`{"watchNamespace":"a"}`)}}
	}
	sourced := func(f *Facts) { f.Extension.Status = Status(*f, Plan(*f), applier.Result{History: f.History}) }
	pinned := func(number int64) v1.RolloutConfig { return v1.RolloutConfig{PinnedRevision: number} }
	const first = "1/a good archived"
	for name, c := range map[string]struct {
		facts Facts
		want  int64
	}{
		"at rest":                       {factsOf(automatic, "2/a", first, "2/a good"), 1},
		"an upgrade is on offer":        {factsOf(manual, "3/a", first, "2/a good", "3/a pending"), 1},
		"an edit of the source waits":   {factsOf(manual, "3/a", first, "2/a good edited", "3/a pending"), 2},
		"an edit of the config waits":   {factsOf(automatic, "2/b", first, "2/a good").with(configured), 2},
		"an edit of its values waits":   {factsOf(paused, "2/b", first, "2/a good").with(sourced), 2},
		"its values are as they were":   {factsOf(paused, "2/a", first, "2/a good").with(sourced), 1},
		"the config is for a later hop": {factsOf(automatic, "3/b", first, "2/a good asked to=3 from=1/a").with(configured), 1},
		"an edit has begun":             {factsOf(automatic, "3/a", first, "2/a good edited", "3/a stalled from=2/a"), 2},
		"pinned":                        {factsOf(pinned(2), "1/c", first, "1/b good archived", "1/c good archived", "1/b good"), 1},
		"pinned to the first":           {factsOf(pinned(1), "1/b", first, "1/b good archived", "1/a good"), 0},
		"the pin has not rolled out":    {factsOf(pinned(2), "3/a", first, "2/a good archived", "3/a good", "2/a failing"), 0},
	} {
		var got int64
		if target := RollbackTarget(c.facts.Extension, c.facts.History); target != nil {
			got = target.Spec.Revision
		}
		if got != c.want {
			t.Errorf("%s: got revision %d, want %d", name, got, c.want)
		}
	}
}
