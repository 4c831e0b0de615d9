package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

func hour(n int) *metav1.Time { return new(metav1.Date(2027, 1, 4, n, 0, 0, 0, time.UTC)) }

func read(spec v1.ClusterRolloutPolicySpec) []Policy {
	return Read([]v1.ClusterRolloutPolicy{{Spec: spec}})
}

func TestFreeze(t *testing.T) {
	p := read(v1.ClusterRolloutPolicySpec{Soak: "soon", Freezes: []v1.Freeze{
		{From: hour(4), Until: hour(6), Except: []string{"free"}},
		{From: hour(2), Until: hour(4), Reason: "audit"},
		{From: hour(9)},
	}})[0]
	for _, test := range []struct {
		extension  string
		now, event int
		want       string
	}{
		{"any", 1, 2, ""},
		{"any", 2, 4, "(audit), until Mon 2027-01-04 06:00 UTC"},
		{"free", 3, 4, "(audit), until Mon 2027-01-04 04:00 UTC"},
		{"free", 4, 6, ""},
		{"any", 6, 9, ""},
		{"free", 9, 0, "until it is lifted"},
	} {
		var got string
		if freeze := p.Freeze(test.extension, hour(test.now).Time); freeze != nil {
			got = DescribeFreeze(freeze)
		}
		if event := p.NextEvent(hour(test.now).Time).Hour(); got != test.want || event != test.event {
			t.Errorf("%+v: got %q, and the next event at %d", test, got, event)
		}
	}
}

func TestBadDurations(t *testing.T) {
	for _, text := range []string{"3d", "-1h", "10", "one hour"} {
		for field, spec := range map[string]v1.ClusterRolloutPolicySpec{"soak": {Soak: text}, "minAge": {MinAge: text}} {
			if err := read(spec)[0].Invalid; !strings.HasPrefix(fmt.Sprint(err), fmt.Sprintf("spec.%s: %q is no length", field, text)) {
				t.Errorf("%s %q: got %v", field, text, err)
			}
		}
	}
}

func TestWhatALaterWaveWaitsFor(t *testing.T) {
	type spec = v1.ClusterRolloutPolicySpec
	soak, except := spec{Soak: "2h"}, spec{Freezes: []v1.Freeze{{Except: []string{"late"}}}}
	for name, test := range map[string]struct {
		spec  spec
		first v1.ChangeStatus
		// want is who is admitted at 12:00, and a part of the policy's message.
		want, message string
	}{
		"a soak":                       {soak, v1.ChangeStatus{State: v1.ChangeDone, Finished: hour(11)}, "[]", "the soak before wave 1 ends Mon 2027-01-04 13:00"},
		"that is over":                 {soak, v1.ChangeStatus{State: v1.ChangeDone, Finished: hour(10)}, "[late]", ""},
		"after a wave with no change":  {soak, v1.ChangeStatus{State: v1.ChangeDone}, "[late]", ""},
		"no soak":                      {spec{}, v1.ChangeStatus{State: v1.ChangeDone, Finished: hour(12)}, "[late]", ""},
		"a canary that has yet to age": {spec{}, v1.ChangeStatus{State: v1.ChangeAwaitingAge, Path: []string{"1.1", "1.2"}, Until: hour(20)}, "[]", ""},
		"the same update of a catalog": {spec{}, v1.ChangeStatus{State: v1.ChangeAwaitingAge, Path: []string{"7.0"}, Until: hour(12)}, "[]", ""},
		"but not a later release":      {spec{}, v1.ChangeStatus{State: v1.ChangeAwaitingAge, Path: []string{"1.3"}, Until: hour(20)}, "[late]", ""},
		"an exception passes a freeze": {except, v1.ChangeStatus{State: v1.ChangeFrozen}, "[late]", "a freeze is in force until it is lifted, and holds first"},
		"but not one that has ended":   {spec{Freezes: []v1.Freeze{{Until: hour(12)}}}, v1.ChangeStatus{State: v1.ChangeFrozen}, "[]", ""},
	} {
		extensions := extensionsOf("first 0 Done upgrade", "late 1 AwaitingTurn upgrade")
		test.first.Kind, test.first.Observed = v1.ChangeUpgrade, "new"
		extensions[0].Status.Changes[0], extensions[1].Status.Changes[0].Path = test.first, []string{"1.2"}
		if test.first.State == v1.ChangeFrozen {
			extensions[0].Status.Holds = []v1.Hold{{Gate: v1.GateFreeze}}
		}
		status := Admit(read(test.spec), extensions, hour(12).Time)[0]
		got := fmt.Sprint(slices.Sorted(maps.Keys(status.Change(v1.ChangeUpgrade).Admitted)))
		if message := condition.Of(status.Conditions, v1.TypeReady).Message; got != test.want || !strings.Contains(message, test.message) {
			t.Errorf("%s: got %s with %q", name, got, message)
		}
	}
}

func TestATurnDoesNotGoBackForABundleThatHasFailed(t *testing.T) {
	extensions := extensionsOf("first 0 AwaitingTurn upgrade", "late 1 Failed upgrade")
	extensions[0].Status.Changes[0].ID, extensions[1].Status.FailedBundles = "bad", []v1.FailedBundle{{Digest: "bad"}}
	policies := read(v1.ClusterRolloutPolicySpec{})
	policies[0].Status.Changes = []v1.PacedChange{{Kind: v1.ChangeUpgrade, Admitted: map[string]string{"late": "new"}}}
	if policies[0].Status = Admit(policies, extensions, time.Time{})[0]; !policies[0].Admits("late", v1.ChangeUpgrade, "new") {
		t.Errorf("got %+v", policies[0].Status.Changes)
	}
}

func TestASoakCoversEveryExtensionOfItsWave(t *testing.T) {
	p := read(v1.ClusterRolloutPolicySpec{Soak: "2h"})[0]
	extensions := extensionsOf("early 0 Done", "slow 0 Done", "late 1 AwaitingTurn")
	extensions[0].Status.Changes[0].Finished, extensions[1].Status.Changes[0].Finished = hour(1), hour(2)
	p.Status = Admit([]Policy{p}, extensions, hour(2).Time)[0]
	for at, want := range map[int]bool{2: true, 4: true, 5: false} {
		if got := p.IsSoaking(&extensions[0], v1.ChangeProxy, hour(at).Time); got != want {
			t.Errorf("at %d: got %t", at, got)
		}
	}
}

func TestReleases(t *testing.T) {
	type spec = v1.ClusterRolloutPolicySpec
	frozen, nightly := spec{Freezes: []v1.Freeze{{}}}, spec{Windows: []v1.RolloutWindow{{Schedule: "0 2 * * *", Duration: "1h"}}}
	others := &metav1.LabelSelector{MatchLabels: map[string]string{"team": "b"}}
	for name, test := range map[string]struct {
		gate          v1.Gate
		before, after spec
		want          bool
	}{
		"a freeze is lifted":       {v1.GateFreeze, frozen, spec{}, true},
		"it stays":                 {v1.GateFreeze, frozen, frozen, false},
		"it is another policy's":   {v1.GateFreeze, spec{}, spec{}, false},
		"the windows go":           {v1.GateWindow, nightly, spec{}, true},
		"a shorter minAge is over": {v1.GateMinAge, spec{MinAge: "5h"}, spec{MinAge: "1h"}, true},
		"or is not":                {v1.GateMinAge, spec{MinAge: "5h"}, spec{MinAge: "4h"}, false},
		"it is no longer selected": {v1.GateTurn, spec{}, spec{Selector: others}, true},
		"no policy holds it":       {v1.GateApproval, frozen, spec{Selector: others}, false},
	} {
		extension := &v1.ClusterExtension{Status: v1.ClusterExtensionStatus{Holds: []v1.Hold{{Gate: test.gate, Until: hour(14)}}}}
		if got := Releases(read(test.before)[0], read(test.after)[0], extension, hour(12).Time); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
