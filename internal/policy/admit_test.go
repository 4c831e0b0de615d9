package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/test/seeded"
)

// extensionsOf reads "name wave state", and then any traits. The state is that of the proxy change "new".
func extensionsOf(texts ...string) (extensions []v1.ClusterExtension) {
	for _, text := range texts {
		words := strings.Fields(text)
		e := v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: words[0], Labels: map[string]string{v1.WaveLabel: words[1]}}}
		e.Status.Install = &v1.InstallStatus{}
		e.Status.Changes = []v1.ChangeStatus{{Kind: v1.ChangeProxy, State: v1.ChangeState(words[2]), Observed: "new", ID: "new", Message: "CrashLoopBackOff"}}
		for _, trait := range words[3:] {
			switch change := &e.Status.Changes[0]; trait {
			case "paused":
				e.Spec.Rollout.Paused = true
			case "deleted":
				e.DeletionTimestamp = &metav1.Time{}
			case "absent":
				e.Status.Install = nil
			case "stale":
				change.Observed, change.ID = "old", "old"
			case "upgrade":
				change.Kind, e.Spec.Source.Catalog = v1.ChangeUpgrade, &v1.CatalogFilter{}
				e.Status.Changes = append(e.Status.Changes, v1.ChangeStatus{Kind: v1.ChangeProxy, State: v1.ChangeDone, Observed: "new"})
			case "chart", "other-chart":
				change.Kind, e.Spec.Source.Chart = v1.ChangeUpgrade, &v1.ChartSource{Repository: "oci://a.example", Name: trait}
			case "named":
				change.Observed = NotPolled
			case "polled":
				change.Observed, e.Spec.Source.Catalog = "", nil
			default:
				e.Labels[trait] = "true"
			}
		}
		extensions = append(extensions, e)
	}
	return extensions
}

// limited selects by a label unless that is empty, and has admitted some extensions to the proxy change "new".
func limited(label string, maxConcurrent int32, admitted ...string) v1.ClusterRolloutPolicy {
	p := v1.ClusterRolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(label, "all")}, Spec: v1.ClusterRolloutPolicySpec{MaxConcurrent: maxConcurrent}}
	if label != "" {
		p.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{label: "true"}}
	}
	p.Status.Changes = []v1.PacedChange{{Kind: v1.ChangeProxy, Admitted: map[string]string{}}}
	for _, name := range admitted {
		p.Status.Changes[0].Admitted[name] = "new"
	}
	return p
}

func TestAdmit(t *testing.T) {
	type policies = []v1.ClusterRolloutPolicy
	all, invalid := policies{limited("", 0)}, limited("", 0, "a")
	invalid.Spec.Windows = []v1.RolloutWindow{{Schedule: "soon"}}
	for name, test := range map[string]struct {
		policies   policies
		extensions string
		// want is whom each policy admits, and message is part of the first one's.
		want, message string
	}{
		"at rest":                            {all, "a 0 Done", "[]", "Succeeded: nothing waits"},
		"the lowest wave goes together":      {all, "a 0 AwaitingTurn,b 0 AwaitingTurn,c 1 AwaitingTurn", "[a b]", "reaching a, b; waiting for the proxy change, from wave 0 on: c"},
		"waves are numbers":                  {all, "a 10 AwaitingTurn,b 9 AwaitingTurn,c -1 Done", "[b]", ""},
		"a label that is no number is last":  {all, "a first AwaitingTurn,b 99 AwaitingTurn", "[b]", ""},
		"a wave waits for a rollout":         {all, "a 0 RollingOut,b 1 AwaitingTurn", "[]", "reaching a"},
		"and for one that has yet to hear":   {all, "a 0 Done stale,b 1 AwaitingTurn", "[]", ""},
		"but not for a later one":            {all, "a 0 AwaitingTurn,b 1 Done stale", "[a]", ""},
		"nor for one that was broken":        {all, "a 0 Held,b 1 AwaitingTurn", "[b]", ""},
		"nor for one that takes no part":     {all, "a 0 Failed paused,b 0 Failed deleted,c 0 Done stale absent,d 1 AwaitingTurn", "[d]", "Succeeded"},
		"a failure halts every wave":         {all, "a 0 Failed,b 0 AwaitingTurn,c 1 AwaitingTurn", "[]", "Halted: the proxy change made a fail: CrashLoopBackOff"},
		"even a lower one":                   {all, "a 0 AwaitingTurn,b 1 Failed", "[]", "made b fail"},
		"a halt takes back a turn":           {policies{limited("", 0, "b")}, "a 0 Failed,b 0 AwaitingTurn", "[]", "Halted"},
		"a failed upgrade halts no proxy":    {policies{limited("", 1)}, "a 0 Failed upgrade,b 1 AwaitingTurn", "[b]", "an upgrade made a fail"},
		"maxConcurrent":                      {policies{limited("", 2)}, "c 0 AwaitingTurn,b 0 AwaitingTurn,a 0 AwaitingTurn", "[a b]", ""},
		"a turn is kept":                     {policies{limited("", 1, "b")}, "a 0 AwaitingTurn,b 0 AwaitingTurn", "[b]", ""},
		"and passed on":                      {policies{limited("", 1, "b")}, "a 0 AwaitingTurn,b 0 Done", "[a]", ""},
		"a rollout from before counts":       {policies{limited("", 1)}, "a 0 AwaitingTurn,b 0 RollingOut", "[]", ""},
		"both kinds share the places":        {policies{limited("", 1)}, "a 0 AwaitingTurn upgrade,b 0 AwaitingTurn", "[b]", ""},
		"a window keeps a later wave":        {all, "a 0 AwaitingWindow upgrade,b 1 AwaitingTurn upgrade", "[]", ""},
		"but takes no place":                 {policies{limited("", 1)}, "a 0 AwaitingWindow upgrade,b 0 AwaitingTurn upgrade", "[b]", ""},
		"a pull keeps a later wave":          {all, "a 0 Resolving upgrade,b 1 AwaitingTurn upgrade", "[]", ""},
		"so does an unseen catalog":          {all, "a 0 Done upgrade stale,b 1 AwaitingTurn upgrade", "[]", ""},
		"a tag has nothing to see":           {all, "a 0 Done upgrade polled,b 1 AwaitingTurn upgrade", "[b]", ""},
		"a chart that is not polled yet":     {all, "a 0 Done chart stale,b 1 AwaitingTurn chart", "[]", ""},
		"another chart has its own time":     {all, "a 0 Done other-chart stale,b 1 AwaitingTurn chart", "[b]", ""},
		"and so have the catalogs":           {all, "a 0 Done upgrade stale,b 1 AwaitingTurn chart", "[b]", ""},
		"a named version is not polled":      {all, "a 0 Done chart named,b 1 AwaitingTurn chart", "[b]", ""},
		"policies that do not meet":          {policies{limited("x", 0), limited("y", 0)}, "a 0 Failed x,b 1 AwaitingTurn y", "[][b]", "Halted"},
		"one of two policies is enough":      {policies{limited("x", 0), limited("y", 0)}, "a 0 Failed x,b 1 AwaitingTurn x y", "[][]", "Halted"},
		"no place is taken that goes unused": {policies{limited("x", 1), limited("y", 1)}, "a 0 AwaitingTurn x,b 0 AwaitingTurn x y,c 0 AwaitingTurn y", "[a][c]", ""},
		"an invalid policy":                  {policies{invalid}, "a 0 AwaitingTurn", "[]", "InvalidConfiguration: spec.windows[0].schedule"},
	} {
		statuses := Admit(Read(test.policies), extensionsOf(strings.Split(test.extensions, ",")...), time.Time{})
		var got string
		for _, status := range statuses {
			got += fmt.Sprint(append(slices.Sorted(maps.Keys(status.Change(v1.ChangeProxy).Admitted)), slices.Sorted(maps.Keys(status.Change(v1.ChangeUpgrade).Admitted))...))
		}
		ready := condition.Of(statuses[0].Conditions, v1.TypeReady)
		if message := ready.Reason + ": " + ready.Message; got != test.want || !strings.Contains(message, test.message) {
			t.Errorf("%s:\n got %s with %q\nwant %s with %q", name, got, message, test.want, test.message)
		}
	}
}

// Extensions act in any order, and their status tells of it late.
func TestAChangeKeepsToItsPoliciesAndEnds(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		objects := []v1.ClusterRolloutPolicy{limited("x", rapid.Int32Range(1, 3).Draw(t, "x")), limited("y", rapid.Int32Range(1, 3).Draw(t, "y"))}
		var texts []string
		for i, traits := range rapid.SliceOfN(rapid.StringMatching(`[012] Done stale (x|y|x y)`), 1, 8).Draw(t, "extensions") {
			texts = append(texts, fmt.Sprint("e", i, " ", traits))
		}
		// actual counts each extension's steps, and told those that its status shows.
		steps := []v1.ChangeState{v1.ChangeDone, v1.ChangeAwaitingTurn, v1.ChangeRollingOut, v1.ChangeDone}
		const waiting, rolling, done = 1, 2, 3
		extensions, policies, actual, told := extensionsOf(texts...), Read(objects), make([]int, len(texts)), make([]int, len(texts))
		tell := func(i int) {
			if told[i] < actual[i] {
				told[i]++
				extensions[i].Status.Changes[0] = v1.ChangeStatus{Kind: v1.ChangeProxy, State: steps[told[i]], Observed: "new", ID: "new"}
			}
		}
		act := func(i int) {
			e := &extensions[i]
			held := slices.ContainsFunc(policies, func(p Policy) bool { return p.Selects(e) && !p.Admits(e.Name, v1.ChangeProxy, "new") })
			if actual[i] == done || actual[i] == waiting && held {
				return
			}
			if actual[i]++; actual[i] != rolling {
				return
			}
			for _, p := range policies {
				var busy int32
				for j := range extensions {
					other := &extensions[j]
					if !p.Selects(e) || !p.Selects(other) {
						continue
					}
					if actual[j] == rolling {
						busy++
					}
					if busy > p.Spec.MaxConcurrent || other.Labels[v1.WaveLabel] < e.Labels[v1.WaveLabel] && actual[j] != done {
						t.Fatalf("%s began against the policy %s: %v", e.Name, p.Name, actual)
					}
				}
			}
		}
		admit := func(int) {
			for i, status := range Admit(policies, extensions, time.Time{}) {
				policies[i].Status = status
			}
		}
		moves := []func(int){tell, act, admit}
		for _, move := range rapid.SliceOfN(rapid.IntRange(0, len(moves)*len(texts)-1), 50, 200).Draw(t, "moves") {
			moves[move%len(moves)](move / len(moves))
		}
		for i := range 4 * done * len(texts) * len(texts) {
			for _, move := range moves {
				move(i % len(texts))
			}
		}
		if slices.Min(actual) != done {
			t.Fatalf("the change is stuck: %v", actual)
		}
	})
}

func TestProxyCount(t *testing.T) {
	for extensions, want := range map[string]string{
		"a 0 Done,b 0 Done paused,c 0 Done absent,d 0 Done deleted": "2 of 2 extensions have it",
		"a 0 Done,infinispan 0 Held paused":                         "1 of 2 extensions have it; infinispan is paused",
		"a 0 Done stale,b 0 AwaitingTurn,c 0 Failed,d 0 Held":       "0 of 4 extensions have it; c is failing with it; a, b are still to get it; d is stuck on something else",
	} {
		if got := ProxyCount(extensionsOf(strings.Split(extensions, ",")...), "new"); got != want {
			t.Errorf("%s:\n got %s\nwant %s", extensions, got, want)
		}
	}
}

// Otherwise each wave would cost a pass and a write for every extension that still waits.
func TestAnotherWavesTurnIsNoNews(t *testing.T) {
	at := func(wave int32, admitted string, haltedBy ...string) v1.ClusterRolloutPolicyStatus {
		change := v1.PacedChange{Kind: v1.ChangeProxy, Wave: wave, Admitted: map[string]string{admitted: "id"}, HaltedBy: haltedBy}
		return v1.ClusterRolloutPolicyStatus{Changes: []v1.PacedChange{change}}
	}
	waiter := &v1.ClusterExtension{}
	waiter.Name, waiter.Status.Changes = "late", []v1.ChangeStatus{{Kind: v1.ChangeProxy, State: v1.ChangeAwaitingTurn}}
	before := at(0, "first")
	if HasNews(before, at(1, "second"), waiter) || !HasNews(before, at(2, "late"), waiter) || !HasNews(before, at(0, "first", "first"), waiter) {
		t.Error("only its own turn and a halt are news to an extension that waits")
	}
}
