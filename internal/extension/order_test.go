package extension

import (
	"testing"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

func TestOnlyADowngradeThatNobodyAskedForWaits(t *testing.T) {
	byAnEdge := func(f *Facts) {
		f.Order = revision.Order{}
		f.Order.Follow("2.0.0", f.Next.Path)
	}
	for name, test := range map[string]struct {
		facts Facts
		waits bool
	}{
		"a tag moves back":              {factsOf(automatic, "1/a", "2/a good"), true},
		"to what has run":               {factsOf(automatic, "1/a", "1/a good archived", "2/a good"), true},
		"under IfRisky, with no risk":   {factsOf(ifRisky, "1/a", "2/a good"), true},
		"under Helm":                    {factsOf(automatic, "1/a", "2/a good").with(underHelm), true},
		"under Helm, after an edit":     {factsOf(automatic, "1/a", "2/a good edited").with(underHelm), false},
		"it is approved":                {factsOf(v1.RolloutConfig{ApprovedVersion: "1.0.0"}, "1/a", "2/a good"), false},
		"the source was edited":         {factsOf(automatic, "1/a", "2/a good edited"), false},
		"the catalog's edge names it":   {factsOf(automatic, "1/a", "2/a good").with(byAnEdge), false},
		"an upgrade that failed is off": {factsOf(automatic, "1/a", "1/a good", "2/a stalled"), false},
	} {
		if hold := Plan(test.facts).Hold(v1.GateApproval, v1.GateHelmLimits); (hold != nil) != test.waits {
			t.Errorf("%s: got %+v", name, hold)
		}
	}
}

func TestAnEditsConfigWaitsForTheEndOfAPathThatLeadsDown(t *testing.T) {
	facts := factsOf(automatic, "3/b", "1/a good edited")
	facts.Next.Path, facts.Order = []string{"3.0.0", "2.0.0"}, revision.Order{}
	facts.Order.Follow("1.0.0", facts.Next.Path)
	first := Plan(facts).Targets[0]

	facts.History = factsOf(automatic, "3/b", "1/a good edited", "3/a starting").History
	revision.Refresh(facts.History[1], first)
	if got := Plan(facts).Goal; first.Content() != content("3/a") || got != content("3/a") {
		t.Errorf("the first hop is %s, and then %s", first.Content(), got)
	}
}
