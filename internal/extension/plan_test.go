package extension

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

func TestPlan(t *testing.T) {
	pinned := v1.RolloutConfig{Approval: v1.ApprovalManual, PinnedRevision: 1}
	for name, test := range map[string]struct {
		facts Facts
		// want is the wanted content, then the fallbacks, then the orders.
		want, hold string
	}{
		"a first install":                   {factsOf(manual, "1/a"), "1/a []", ""},
		"an upgrade":                        {factsOf(automatic, "2/b", "1/a good"), "2/b [1/b 1/a]", ""},
		"no bundle":                         {factsOf(automatic, "/b", "1/a good"), "<nil> [1/b 1/a]", ""},
		"an upgrade under Manual":           {factsOf(manual, "2/a", "1/a good"), "2/a [1/a 1/a] pending", "wait for approval"},
		"a config change under Manual":      {factsOf(manual, "1/b", "1/a good"), "1/b [1/b 1/a]", ""},
		"an approved version":               {factsOf(v1.RolloutConfig{Approval: v1.ApprovalManual, ApprovedVersion: "2.0.0"}, "2/a", "1/a good"), "2/a [1/a 1/a]", ""},
		"a pin needs no approval":           {factsOf(pinned, "", "1/a good archived", "2/a good"), "1/a [2/a]", ""},
		"a missed deadline":                 {factsOf(rollsBack, "2/a", "1/a good", "2/a late"), "1/a [1/a 2/a]", ""},
		"a pause":                           {factsOf(paused, "2/a", "1/a good"), "2/a [1/a 1/a] withheld", "clear spec.rollout.paused"},
		"a dependency lets the config by":   {factsOf(automatic, "2/b", "1/a good").with(lacking), "<nil> [1/b 1/a]", "widgets 2.0.0 needs package stores"},
		"a dependency comes first":          {factsOf(manual, "2/a", "1/a good").with(lacking), "<nil> [1/a 1/a]", "waiting for dependencies"},
		"a dependency holds no rollback":    {factsOf(rollsBack, "2/a", "1/a good", "2/a late").with(lacking), "1/a [1/a 2/a]", ""},
		"a freeze holds a new proxy":        {factsOf(automatic, "2/a", "1/a good old-proxy").with(frozen), "2/a [1/a 1/a] withheld", "in doubt"},
		"a freeze holds nothing else":       {factsOf(automatic, "2/a", "1/a good").with(frozen), "2/a [1/a 1/a]", ""},
		"a stuck upgrade":                   {factsOf(automatic, "2/a", "1/a good", "2/a stuck"), "2/a [2/a 2/a]", ""},
		"a proxy passes a stuck upgrade":    {factsOf(automatic, "2/a", "1/a good old-proxy", "2/a stuck"), "1/a [2/a 2/a]", "1.0.0 gets the new proxy first"},
		"and is seen through":               {factsOf(automatic, "2/a", "1/a good old-proxy", "2/a starting", "1/a starting"), "1/a [1/a 1/a]", "proxy first"},
		"and then the upgrade goes on":      {factsOf(automatic, "2/a", "1/a good archived", "2/a stuck archived", "1/a good"), "2/a [1/a 1/a]", ""},
		"a rollout that moves has no rival": {factsOf(automatic, "2/a", "1/a good old-proxy", "2/a starting"), "2/a [2/a 2/a]", ""},
		"Helm":                              {factsOf(paused, "2/b", "1/a good").with(underHelm), "2/b [1/b 1/a] withheld", "paused"},
		"Helm cannot pin":                   {factsOf(v1.RolloutConfig{PinnedRevision: 1}, "", "1/a good").with(underHelm), "<nil> [1/a]", "spec.rollout.pinnedRevision"},
		"Helm cannot wait for approval":     {factsOf(manual, "2/b", "1/a good").with(underHelm), "<nil> [1/a]", "spec.rollout.approval: Manual"},
		"Helm has short names": {
			factsOf(automatic, "1/a").with(underHelm).with(func(f *Facts) { f.Extension.Name = strings.Repeat("a", 54) }), "<nil> []", "53 characters",
		},
	} {
		plan := Plan(test.facts, Gates()...)
		got, holds := fmt.Sprint(plan.Wanted, " ", plan.Fallbacks), ""
		if plan.Pending {
			got += " pending"
		}
		if plan.Withhold {
			got += " withheld"
		}
		for _, hold := range plan.Holds {
			holds += hold.Message
		}
		if got != test.want || !strings.Contains(holds, test.hold) || (holds == "") != (test.hold == "") || len(plan.Holds) > 1 {
			t.Errorf("%s:\n got %s, held by %q\nwant %s, held by %q", name, got, holds, test.want, test.hold)
		}
	}
}
