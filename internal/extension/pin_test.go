package extension

import (
	"strings"
	"testing"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
)

func TestAPinTellsOfTheEditsThatItHides(t *testing.T) {
	first, second := v1.RolloutConfig{PinnedRevision: 1}, v1.RolloutConfig{PinnedRevision: 2}
	for name, test := range map[string]struct {
		facts Facts
		want  string
	}{
		"no edit":             {factsOf(first, "1/a", "1/a good"), ""},
		"a rollback":          {factsOf(first, "2/b", "1/a archived edited", "2/b archived", "1/a good edited"), ""},
		"a revert after it":   {factsOf(first, "1/a", "1/a archived", "2/b archived edited", "1/a good edited"), ""},
		"a later config":      {factsOf(first, "2/c", "1/a archived", "2/b archived", "1/a good"), "the config has"},
		"an invalid config":   {factsOf(first, "1/", "1/a good"), "the config has"},
		"an earlier config":   {factsOf(second, "1/a", "1/a archived", "1/b good"), "the config has"},
		"a later source":      {factsOf(first, "2/a", "1/a good edited"), "the source has"},
		"both":                {factsOf(first, "2/b", "1/a good edited"), "the source and the config has"},
		"an edit with no pin": {factsOf(v1.RolloutConfig{}, "2/b", "1/a good edited"), ""},
	} {
		status := Status(test.facts, Plan(test.facts), applier.Result{History: test.facts.History})
		held, warnings := status.Hold(v1.GatePin) != nil, strings.Join(status.Warnings, "\n")
		if held != (test.want != "") || !strings.Contains(warnings, test.want) {
			t.Errorf("%s: held is %v, with the warnings %q", name, held, warnings)
		}
	}
}
