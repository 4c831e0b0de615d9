package extension

import (
	"strings"
	"testing"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

func TestPlan(t *testing.T) {
	pinned := v1.RolloutConfig{Approval: v1.ApprovalManual, PinnedRevision: 1}
	excluded := func(f *Facts) { f.ExcludesRunning = true }
	configLost := func(f *Facts) { f.Installed.Inputs = nil }
	ofGadgets := func(f *Facts) { f.Installed.Package, f.Next.Package = "widgets", "gadgets" }
	wouldChange := func(f *Facts) { f.Installed.OtherWorkloads = true }
	for name, test := range map[string]struct {
		facts Facts
		// want is the targets, with a "?" after one that awaits approval, and then the gates that are closed.
		want string
	}{
		"a first install":                  {factsOf(manual, "1/a"), "1/a"},
		"an upgrade under Manual":          {factsOf(manual, "2/a", "1/a good"), "2/a? 1/a Approval"},
		"a config change under Manual":     {factsOf(manual, "1/b", "1/a good"), "1/b 1/a"},
		"an approved version":              {factsOf(v1.RolloutConfig{Approval: v1.ApprovalManual, ApprovedVersion: "2.0.0"}, "2/a", "1/a good"), "2/a 1/a"},
		"an approved revision":             {factsOf(manual, "2/a", "1/a good", "2/a failing approved"), "2/a 1/a"},
		"but not with another config":      {factsOf(manual, "2/b", "1/a good", "2/a failing approved"), "2/b? 1/b 1/a Approval"},
		"having a revision is no approval": {factsOf(manual, "2/a", "1/a good", "2/a failing"), "2/a? 1/a Approval"},
		"a pin needs no approval":          {factsOf(pinned, "", "1/a good archived", "2/a good"), "1/a 2/a"},
		"a pause":                          {factsOf(paused, "2/a", "1/a good"), "2/a 1/a Pause"},

		"an offer holds no config":         {factsOf(automatic, "2/b", "1/a good"), "2/b 1/b 1/a"},
		"nor does a catalog that is down":  {factsOf(automatic, "/b", "1/a good"), "1/b 1/a"},
		"an edit holds its config":         {factsOf(automatic, "2/b", "1/a good edited"), "2/b 1/a OneChange"},
		"also if it cannot be resolved":    {factsOf(automatic, "/b", "1/a good edited"), "1/a OneChange"},
		"or lacks a dependency":            {factsOf(automatic, "2/b", "1/a good edited").with(lacking), "1/a Dependencies OneChange"},
		"or has been rolled back":          {factsOf(rollsBack, "2/c", "2/b late archived", "1/a good asked to=2 left=2/b"), "1/a Failure OneChange"},
		"a hop on the way keeps its own":   {factsOf(automatic, "2/b", "1/a good edited").with(toThree), "2/a 1/a OneChange"},
		"and the last one gets it":         {factsOf(automatic, "3/b", "2/a good asked to=3"), "3/b 2/a OneChange"},
		"a later config may mend a hop":    {factsOf(automatic, "2/b", "1/a good edited", "2/a failing asked to=3").with(toThree), "2/b 1/a OneChange"},
		"an offer's dependency holds none": {factsOf(automatic, "2/b", "1/a good").with(lacking), "1/b 1/a Dependencies"},

		"a missed deadline":                  {factsOf(rollsBack, "2/a", "1/a good", "2/a late"), "1/a 2/a Failure"},
		"a missed deadline under Wait":       {factsOf(automatic, "2/a", "1/a good", "2/a late"), "2/a"},
		"a config may mend that":             {factsOf(automatic, "2/b", "1/a good", "2/a late"), "2/b 2/a"},
		"a proxy change is not rolled back":  {factsOf(rollsBack, "1/a", "1/a good", "1/a late"), "1/a"},
		"a first install has no way back":    {factsOf(rollsBack, "1/a", "1/a late"), "1/a"},
		"another config is no retry":         {factsOf(rollsBack, "2/b", "1/a good left=2/a"), "1/b 1/a Failure"},
		"unless the config had failed":       {factsOf(rollsBack, "1/c", "1/a good left=1/b"), "1/c 1/a"},
		"which stays rolled back until then": {factsOf(rollsBack, "1/b", "1/a good left=1/b"), "1/a Failure"},
		"a failure outlasts its revision":    {factsOf(automatic, "2/a", "1/a good edited").with(hasFailed), "1/a Failure"},
		"a config that failed stays away":    {factsOf(automatic, "1/b", "1/a good").with(func(f *Facts) { f.Failures = []Failure{{Digest: "1", ConfigHash: "b"}} }), "1/a Failure"},
		"a retry":                            {factsOf(automatic, "2/a", "1/a good").with(hasFailed).with(retried).with(closed), "2/a 1/a"},
		"another bundle":                     {factsOf(automatic, "3/a", "1/a good").with(hasFailed), "3/a 1/a"},
		"a successor awaits approval":        {factsOf(automatic, "2/a", "1/a good").with(hasFailed).with(succeededByThree), "3/a? 1/a Failure Approval"},
		"while a blocked upgrade may yet go": {factsOf(automatic, "2/a", "1/a good", "2/a failing").with(succeededByThree), "3/a? 2/a 1/a Approval"},

		"what runs gets a revision first": {factsOf(automatic, "2/a").with(foundRunning), "1/a History"},
		"with its own config":             {factsOf(automatic, "2/b").with(foundRunning), "1/a History OneChange"},
		"under a pin that is gone too":    {factsOf(v1.RolloutConfig{PinnedRevision: 7}, "").with(foundRunning), "1/a"},
		"if that fails, an offer waits":   {factsOf(automatic, "2/a", "1/a stalled").with(foundRunning), "1/a History"},
		"and an edit goes by its gates":   {factsOf(manual, "2/a", "1/a stalled").with(foundRunning).with(excluded), "2/a? 1/a Approval"},
		"an unknown operator":             {factsOf(automatic, "2/a").with(risky).with(func(f *Facts) { f.Unidentified = true }), "2/a? Approval"},

		"a downgrade with no way back": {factsOf(automatic, "0/b").with(foundRunning).with(excluded).with(configLost), "0/b? Approval OneChange"},
		"an upgrade with none":         {factsOf(automatic, "2/b").with(foundRunning).with(excluded).with(configLost), "2/b OneChange"},
		"another operator":             {factsOf(automatic, "2/a", "1/a good edited").with(ofGadgets), "2/a? 1/a Approval"},
		"one that it has run before":   {factsOf(automatic, "2/a", "2/a good archived", "3/a good edited").with(ofGadgets), "2/a 3/a"},

		"a doubt holds what was found":      {factsOf(automatic, "1/a").with(foundRunning).with(frozen).with(wouldChange), "1/a ProxyUnknown"},
		"unless that would stay as it is":   {factsOf(automatic, "1/a").with(foundRunning).with(frozen), "1/a"},
		"a doubt holds a new proxy":         {factsOf(automatic, "2/a", "1/a good old-proxy").with(frozen), "2/a 1/a ProxyUnknown"},
		"a doubt holds nothing else":        {factsOf(automatic, "2/a", "1/a good").with(frozen), "2/a 1/a"},
		"a proxy passes a stuck upgrade":    {factsOf(automatic, "2/a", "1/a good old-proxy", "2/a stuck"), "1/a 2/a ProxyFirst"},
		"and is seen through":               {factsOf(automatic, "2/a", "1/a good old-proxy", "2/a starting", "1/a starting"), "1/a 2/a ProxyFirst"},
		"and then the upgrade goes on":      {factsOf(automatic, "2/a", "1/a good archived", "2/a stuck archived", "1/a good"), "2/a 1/a"},
		"a rollout that moves has no rival": {factsOf(automatic, "2/a", "1/a good old-proxy", "2/a starting"), "2/a"},
		"nor has one that is rolled back":   {factsOf(rollsBack, "2/a", "1/a good old-proxy", "2/a late", "1/a starting left=2/a"), "1/a Failure"},

		"Helm cannot pin":               {factsOf(v1.RolloutConfig{PinnedRevision: 1}, "", "1/a good").with(underHelm), "1/a HelmLimits"},
		"Helm cannot wait for approval": {factsOf(manual, "2/b", "1/a good").with(underHelm), "1/a HelmLimits"},
		"Helm has short names": {
			factsOf(automatic, "1/a").with(underHelm).with(func(f *Facts) { f.Extension.Name = strings.Repeat("a", 54) }), "HelmLimits",
		},
	} {
		var got []string
		decision := Plan(test.facts)
		for _, target := range decision.Targets {
			got = append(got, target.Content().String()+map[bool]string{true: "?"}[target.Pending])
		}
		for _, hold := range decision.Holds {
			got = append(got, string(hold.Gate))
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, strings.Join(got, " "), test.want)
		}
	}
}

func TestAPermitEndsWithItsWindowOrAnEdit(t *testing.T) {
	facts := factsOf(automatic, "2/a", "1/a good", "2/a failing")
	facts = facts.with(under([]v1.RolloutWindow{{Schedule: facts.Now.UTC().Format("0 15 * * *"), Duration: "2h"}}, "2"))
	permit, upgrade, running := Plan(facts).Permit, facts.History[1], facts.History[0]
	edited, later := facts.Extension.DeepCopy(), facts.Now.Add(3*time.Hour)
	edited.Generation++
	if !permit.Allows(facts.Extension, upgrade, facts.Now) || permit.Allows(facts.Extension, upgrade, later) ||
		permit.Allows(facts.Extension, running, facts.Now) || permit.Allows(edited, upgrade, facts.Now) {
		t.Errorf("the permit is %+v", permit)
	}
}

func TestAPreviewShowsWhatChangesFirst(t *testing.T) {
	for want, facts := range map[string]Facts{
		"2/a": factsOf(automatic, "2/a", "1/a good").with(closed),
		"1/b": factsOf(automatic, "2/b", "1/a good").with(closed),
		"1/c": factsOf(manual, "2/c", "1/a good"),
		"2/b": factsOf(manual, "2/b", "1/a good edited"),
		"1/a": factsOf(automatic, "2/a").with(foundRunning),
		"3/a": factsOf(automatic, "2/a", "1/a good").with(hasFailed).with(succeededByThree),
	} {
		if got := Plan(facts).Next.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAFailureOutlastsItsAnnotation(t *testing.T) {
	replaced := factsOf(automatic, "2/a", "1/a good")
	replaced.Extension.Status.FailedBundles = []v1.FailedBundle{{Digest: "2", Version: "2.0.0"}}
	orphaned := factsOf(automatic, "2/a").with(foundRunning)
	orphaned.Installed.RolledBackFrom = "2/a"
	for name, facts := range map[string]Facts{"in status": replaced, "on the objects": orphaned} {
		if facts.Failures = facts.currentFailures(); Plan(facts).Hold(v1.GateFailure) == nil {
			t.Errorf("%s: the failures are %+v", name, facts.Failures)
		}
	}
}

func TestAnAutomaticRollbackOutlastsAReplace(t *testing.T) {
	facts := factsOf(rollsBack, "2/a", "2/a late archived", "1/a good left=2/a")
	facts.Extension.Status.FailedBundles = []v1.FailedBundle{{Digest: "2", Version: "2.0.0"}}
	facts.Failures = facts.currentFailures()
	if decision := Plan(facts); decision.Holds[0].Reason != v1.ReasonRolledBack || decision.Targets[0].RolledBackFrom != content("2/a") {
		t.Errorf("got %+v", decision)
	}
}

func TestAFailureThatAProxyOvertakesIsStillReportedAndNeedsNoRetry(t *testing.T) {
	decision, status := statusOf(factsOf(automatic, "2/a", "1/a good old-proxy", "2/a stuck").with(hasFailed))
	if decision.Hold(v1.GateProxyFirst) == nil || len(status.FailedBundles) != 1 {
		t.Fatalf("got %+v, and the failed bundles %+v", decision, status.FailedBundles)
	}
	after := factsOf(automatic, "2/a", "1/a good archived", "2/a stuck archived", "1/a good")
	after.Failures = decision.Failures
	if decision, status = statusOf(after); len(decision.Holds) > 0 || len(status.FailedBundles) != 1 {
		t.Errorf("afterwards got the holds %+v, and the failed bundles %+v", decision.Holds, status.FailedBundles)
	}
}

func TestASlashAfterARepositoryIsNoEdit(t *testing.T) {
	digestOf := func(repository string) string {
		extension := &v1.ClusterExtension{}
		extension.Spec.Source.Chart = &v1.ChartSource{Repository: repository}
		return sourceDigest(extension)
	}
	if plain := digestOf("oci://r/charts"); plain != digestOf("oci://r/charts/") || plain == digestOf("oci://r/others") {
		t.Error("only another repository may count as an edit")
	}
}
