package extension

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/revision"
)

// governed adds a policy that admits the bundle 2 and the new proxy.
func governed(spec v1.ClusterRolloutPolicySpec) func(*Facts) {
	return func(f *Facts) {
		under(nil, "2", "new")(f)
		last := &f.Policies[len(f.Policies)-1]
		last.Spec = spec
		*last = policy.Read([]v1.ClusterRolloutPolicy{*last.ClusterRolloutPolicy})[0]
	}
}

func freezing(freeze v1.Freeze) func(*Facts) {
	return governed(v1.ClusterRolloutPolicySpec{Freezes: []v1.Freeze{freeze}})
}

// outcomeOf words the first target, and the gates that are closed.
func outcomeOf(d Decision) string {
	words := []string{"none"}
	if len(d.Targets) > 0 {
		words[0] = d.Targets[0].Content().String() + map[bool]string{true: " pending"}[d.Targets[0].Pending]
	}
	for _, hold := range d.Holds {
		words = append(words, string(hold.Gate))
	}
	return strings.Join(words, " ")
}

func TestFreeze(t *testing.T) {
	pin := func(number int64) v1.RolloutConfig { return v1.RolloutConfig{PinnedRevision: number} }
	for name, test := range map[string]struct {
		facts Facts
		want  string
	}{
		"a first install":                {factsOf(automatic, "1/a"), "none Freeze"},
		"an offer":                       {factsOf(automatic, "2/a", "1/a good"), "1/a Freeze"},
		"an edit of the source":          {factsOf(automatic, "2/a", "1/a good edited"), "1/a Freeze"},
		"a config":                       {factsOf(automatic, "1/b", "1/a good"), "1/a Freeze"},
		"a config beside an offer":       {factsOf(automatic, "2/b", "1/a good"), "1/a Freeze"},
		"a config with no bundle known":  {factsOf(automatic, "/b", "1/a good"), "1/a Freeze"},
		"the next hop":                   {factsOf(automatic, "3/a", "2/a good asked to=3"), "2/a Freeze"},
		"a retry":                        {factsOf(automatic, "2/a", "1/a good").with(hasFailed).with(retried), "1/a Freeze"},
		"approvedVersion":                {factsOf(v1.RolloutConfig{ApprovedVersion: "2.0.0"}, "2/a", "1/a good"), "1/a Freeze"},
		"an approval is still asked for": {factsOf(manual, "2/a", "1/a good"), "2/a pending Approval Freeze"},
		"and is kept":                    {factsOf(manual, "2/a", "1/a good", "2/a approved"), "2/a pending Freeze"},
		"a revision that wrote nothing":  {factsOf(automatic, "2/a", "1/a good edited", "2/a failing"), "1/a Freeze"},
		"a Helm release":                 {factsOf(automatic, "1/b", "1/a good").with(underHelm), "1/a Freeze"},

		"a rollout that has begun": {factsOf(automatic, "2/a", "1/a good", "2/a starting"), "2/a"},
		"a proxy":                  {factsOf(automatic, "1/a", "1/a good old-proxy"), "1/a"},
		"a lost history":           {factsOf(automatic, "1/a").with(foundRunning), "1/a"},
		"an automatic rollback":    {factsOf(rollsBack, "2/a", "1/a good", "2/a late"), "1/a Failure"},
		"a pin that goes back":     {factsOf(pin(1), "", "1/a good archived", "2/a good"), "1/a"},
		"to a former config":       {factsOf(pin(2), "", "1/a good archived", "1/b good archived", "1/a good from=1/b"), "1/b"},
		"a revert in Git":          {factsOf(automatic, "1/a", "1/a good archived", "2/b good edited"), "1/a OneChange"},

		"a pin to what never ran":         {factsOf(pin(2), "", "1/a good", "2/a archived"), "1/a Freeze"},
		"or to an old one that never did": {factsOf(pin(1), "", "1/a stalled archived", "2/a good"), "2/a Freeze"},
		"a pin to what a rollback left":   {factsOf(pin(2), "", "1/a good archived", "2/a good archived", "1/a good"), "1/a Freeze"},
		"the config that it left":         {factsOf(pin(2), "", "1/a good archived", "1/b good archived", "1/a good"), "1/a Freeze"},
		"clearing the pin":                {factsOf(automatic, "1/b", "1/a good archived", "1/b good archived", "1/a good"), "1/a Freeze"},
		"an old version with a new config": {
			factsOf(automatic, "1/b", "1/a good archived", "2/a good edited"), "2/a Freeze OneChange",
		},
	} {
		frozen := Plan(test.facts.with(freezing(v1.Freeze{})))
		if got := outcomeOf(frozen); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
		if frozen.Hold(v1.GateFreeze) != nil && frozen.Permit.Allows(test.facts.Extension, revisionOf(frozen.Goal), test.facts.Now) {
			t.Errorf("%s: the permit allows %s", name, frozen.Goal)
		}
		if free := Plan(test.facts.with(freezing(v1.Freeze{Except: []string{"widgets"}}))); free.Hold(v1.GateFreeze) != nil {
			t.Errorf("%s: an exception is held", name)
		}
	}
}

func revisionOf(content revision.Content) *v1.ClusterExtensionRevision {
	return &v1.ClusterExtensionRevision{Spec: v1.ClusterExtensionRevisionSpec{Revision: 9, Key: v1.RevisionKey(keyOf(content))}}
}

func TestAPermitEndsWhenAFreezeBegins(t *testing.T) {
	facts := factsOf(automatic, "1/b", "1/a good")
	begins := facts.Now.Add(time.Hour)
	d := Plan(facts.with(freezing(v1.Freeze{From: &metav1.Time{Time: begins}})))
	allows := func(at time.Time) bool { return d.Permit.Allows(facts.Extension, revisionOf(d.Goal), at) }
	if !allows(begins.Add(-time.Second)) || allows(begins) || !d.NextEvent().Equal(begins) {
		t.Errorf("got the permit %+v", d.Permit)
	}
}

func TestApprovalRecords(t *testing.T) {
	recorded := func(records ...v1.ApprovalRecord) func(*Facts) {
		return func(f *Facts) { f.History.Newest().Spec.Approvals = records }
	}
	inWindow, now := v1.ApprovalRecord{User: "ann", InWindow: true}, v1.ApprovalRecord{User: "bob"}
	inGit := v1.RolloutConfig{Approval: v1.ApprovalManual, ApprovedVersion: "2.0.0"}
	written := func(version, uid string) v1.RolloutConfig {
		rollout := inGit
		rollout.ApprovalRecord = &v1.VersionApproval{ApprovalRecord: inWindow, ExtensionUID: uid}
		rollout.ApprovalRecord.ApprovedVersion = version
		return rollout
	}
	owned := func(f *Facts) {
		entry := func(manager, fields string) []metav1.ManagedFieldsEntry {
			return []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{` + fields + `}}`)}}
		}
		f.Extension.ManagedFields = append(entry("other", `"f:namespace":{}`), entry("flux", `"f:rollout":{"f:approvedVersion":{}}`)...)
		f.History.Newest().ManagedFields = entry("kubectl-patch", `"f:lifecycleState":{}`)
	}
	for name, test := range map[string]struct {
		facts Facts
		// want is the outcome, and then each record's user, field manager and number of risks.
		want string
	}{
		"from Git":               {factsOf(inGit, "2/a", "1/a good").with(risky), "2/a, /flux/1"},
		"a bare patch":           {factsOf(manual, "2/a", "1/a good", "2/a approved").with(risky), "2/a, /kubectl-patch/1"},
		"a user's":               {factsOf(manual, "2/a", "1/a good", "2/a approved").with(recorded(now)), "2/a, bob//0"},
		"with a new proxy":       {factsOf(manual, "2/a", "2/a good approved old-proxy").with(recorded(now)), "2/a, bob//0"},
		"but not another config": {factsOf(manual, "2/b", "1/a good", "2/a pending").with(recorded(inWindow)), "2/b pending Approval"},
		"nor a rollback":         {factsOf(rollsBack, "2/a", "1/a good", "2/a late approved").with(recorded(now)), "1/a Failure"},
		"one that is taken back": {factsOf(manual, "2/a", "1/a good", "2/a failing").with(recorded(v1.ApprovalRecord{ApprovedVersion: "2.0.0"})), "2/a pending Approval"},

		"in a window":              {factsOf(manual, "2/a", "1/a good", "2/a pending").with(recorded(inWindow)).with(closed), "2/a pending Window, ann//0"},
		"for an edit too":          {factsOf(manual, "2/a", "1/a good edited", "2/a pending").with(recorded(inWindow)).with(closed), "2/a pending Window, ann//0"},
		"until its first write":    {factsOf(manual, "2/a", "1/a good", "2/a failing approved").with(recorded(inWindow)).with(closed), "2/a pending Window, ann//0"},
		"when that is open":        {factsOf(manual, "2/a", "1/a good", "2/a pending").with(recorded(inWindow)).with(under(nil, "2")), "2/a, ann//0"},
		"or a second approval":     {factsOf(manual, "2/a", "1/a good", "2/a approved").with(recorded(inWindow, now)).with(closed), "2/a, ann//0, bob//0"},
		"beside approvedVersion":   {factsOf(written("2.0.0", ""), "2/a", "1/a good"), "2/a, ann//0"},
		"which waits too":          {factsOf(written("2.0.0", ""), "2/a", "1/a good").with(closed), "1/a Window"},
		"of another version":       {factsOf(written("1.0.0", ""), "2/a", "1/a good").with(closed), "2/a, /flux/0"},
		"copied with an extension": {factsOf(written("2.0.0", "another"), "2/a", "1/a good"), "2/a, /flux/0"},
	} {
		d := Plan(test.facts.with(owned))
		got := outcomeOf(d)
		for _, record := range d.Targets[0].Approvals {
			got += fmt.Sprintf(", %s/%s/%d", record.User, record.FieldManager, len(record.Risks))
		}
		if got != test.want || d.Targets[0].Content() == content("1/a") && d.Targets[0].Intent.NeedsApproval {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAFailureDuringTheSoakHalts(t *testing.T) {
	for soak, want := range map[string]v1.ChangeState{"2h": v1.ChangeFailed, "30m": v1.ChangeDone} {
		facts := factsOf(automatic, "2/a", "2/a good since-long tries-upgrade crashing").with(governed(v1.ClusterRolloutPolicySpec{Soak: soak}))
		facts.Extension.Status.Changes = []v1.ChangeStatus{{Kind: v1.ChangeUpgrade, Finished: new(metav1.NewTime(facts.Now.Add(-time.Hour)))}}
		if _, status := statusOf(facts); status.Change(v1.ChangeUpgrade).State != want {
			t.Errorf("under a soak of %s: got %+v", soak, status.Changes)
		}
	}
}

// shelf is a registry in which the tag N has the digest N, or else the one in the map.
type shelf map[string]string

func (s shelf) Resolve(_ context.Context, reference string, _ time.Duration) (string, error) {
	_, tag, _ := strings.Cut(reference, ":")
	return "widgets@" + tag + s[tag], nil
}

func (shelf) Fetch(context.Context, string) (registry.Fetched, error) {
	return registry.Fetched{Member: catalog.Member{Package: "widgets", Bundle: &catalog.Bundle{}}}, nil
}

// catalogUpTo has the versions from 1 on. Each replaces the one before, and if it jumps, any earlier one.
func catalogUpTo(newest int, jumps bool, deprecated int) []catalog.Listed {
	pkg := &catalog.Package{Name: "widgets", Channels: []catalog.Channel{{Name: "stable"}}}
	for n := newest; n > 0; n-- {
		entry := catalog.Entry{Name: fmt.Sprint("v", n), Replaces: fmt.Sprint("v", n-1)}
		if jumps {
			entry.SkipRange = fmt.Sprintf("<%d.0.0", n)
		}
		pkg.Channels[0].Entries = append(pkg.Channels[0].Entries, entry)
		pkg.Bundles = append(pkg.Bundles, catalog.Bundle{
			Name: entry.Name, Version: catalog.Version{Version: semver.Version{Major: uint64(n)}}, Image: fmt.Sprint("widgets:", n),
			Deprecation: map[bool]string{true: "it has a bug"}[n == deprecated],
		})
	}
	return []catalog.Listed{{ClusterCatalog: &v1.ClusterCatalog{ObjectMeta: metav1.ObjectMeta{Name: "main"}}, Index: &catalog.Index{Packages: map[string]*catalog.Package{"widgets": pkg}}}}
}

func TestMinAge(t *testing.T) {
	type day struct {
		newest, deprecated int
		republished        shelf
	}
	for name, test := range map[string]struct {
		jumps bool
		days  []day
		// want is what runs at the end of each day, under a minAge of two.
		want string
	}{
		"one release":                  {false, []day{{newest: 2}, {newest: 2}, {newest: 2}}, "1 1 2"},
		"a path waits once":            {false, []day{{newest: 4}, {newest: 4}, {newest: 4}}, "1 1 4"},
		"each hop has its own age":     {false, []day{{newest: 2}, {newest: 3}, {newest: 3}, {newest: 3}}, "1 1 2 3"},
		"a release a day starves none": {true, []day{{newest: 2}, {newest: 3}, {newest: 4}, {newest: 5}, {newest: 6}}, "1 1 2 3 4"},
		"but a deprecated one stays":   {true, []day{{newest: 2}, {newest: 3}, {newest: 3, deprecated: 2}, {newest: 3}}, "1 1 1 3"},
		"another image begins again":   {false, []day{{newest: 2}, {2, 0, shelf{"2": "b"}}, {2, 0, shelf{"2": "b"}}, {2, 0, shelf{"2": "b"}}}, "1 1 1 2"},
		"for an older offer too":       {true, []day{{newest: 2}, {newest: 3}, {3, 0, shelf{"2": "b"}}, {3, 0, shelf{"2": "b"}}}, "1 1 1 3"},
	} {
		runs, stored, got := "1", "", []string{}
		for i, today := range test.days {
			for before := ""; before != runs; {
				facts := factsOf(automatic, "", runs+"/"+emptyConfigHash(t)+" good").with(governed(v1.ClusterRolloutPolicySpec{MinAge: "48h"}))
				facts.Extension.Annotations = map[string]string{v1.OffersAnnotation: stored}
				facts.History[0].Annotations[v1.PackageNameAnnotation] = "widgets"
				facts.History[0].Annotations[v1.BundleNameAnnotation] = "v" + runs
				facts.History[0].Annotations[v1.BundleReferenceAnnotation] = "widgets:" + runs
				d := Plan(Gather(t.Context(), Sources{Images: today.republished, Links: linked{}, Policies: facts.Policies, Catalogs: func(context.Context) ([]catalog.Listed, error) {
					return catalogUpTo(today.newest, test.jumps, today.deprecated), nil
				}}, facts.Extension, facts.History, time.Date(2027, 1, 1+i, 0, 0, 0, 0, time.UTC)))
				if before, stored = runs, EncodeSightings(d.Sightings); d.Hold(v1.GateMinAge) == nil {
					runs = d.Goal.BundleDigest[:1]
				}
			}
			got = append(got, runs)
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}

func emptyConfigHash(t *testing.T) string {
	hash, err := installOptions(&v1.ClusterExtension{}).Hash()
	if err != nil {
		t.Fatal(err)
	}
	return hash
}
