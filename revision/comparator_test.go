package revision_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/seeded"
)

// decide goes from a spec to a decision by the controller's own steps.
func decide(rollout v1.RolloutConfig, asked fingerprint.Key, history revision.History) (revision.Decision, revision.Aim) {
	facts := extension.Facts{Asked: revision.Content{BundleDigest: asked.BundleDigest, ConfigHash: asked.ConfigHash}}
	facts.Extension, facts.History = &v1.ClusterExtension{Spec: v1.ClusterExtensionSpec{Rollout: rollout}}, history
	if asked.BundleDigest != "" {
		facts.Version = versionOf(asked.BundleDigest)
	}
	facts.OtherProxy = slices.DeleteFunc(history.Live(), func(r *rev) bool { return r.Spec.Key.ProxyHash == asked.ProxyHash })
	plan := extension.Plan(facts, extension.Gates()...)
	return revision.Decide(plan.Targets(plan.Pending, func(content revision.Content) (fingerprint.Key, bool) {
		return fingerprint.Key{BundleDigest: content.BundleDigest, ConfigHash: content.ConfigHash, ProxyHash: asked.ProxyHash}, true
	}), history), plan.Aim
}

func describe(decision revision.Decision) string {
	var steps []string
	if decision.Wait {
		steps = append(steps, "wait")
	}
	if len(decision.Archive) > 0 {
		steps = append(steps, "archive "+numbers(decision.Archive))
	}
	if decision.Approve != nil {
		steps = append(steps, fmt.Sprint("approve ", decision.Approve.Spec.Revision))
	}
	for _, target := range decision.Create {
		steps = append(steps, map[bool]string{false: "create ", true: "hold "}[target.NeedsApproval]+textOf(target.Key))
	}
	return strings.Join(steps, ", ")
}

func TestDecide(t *testing.T) {
	var (
		automatic = v1.RolloutConfig{}
		manual    = v1.RolloutConfig{Approval: v1.ApprovalManual}
		approved  = v1.RolloutConfig{Approval: v1.ApprovalManual, ApprovedVersion: "2.0.0"}
		pinned    = v1.RolloutConfig{Approval: v1.ApprovalManual, PinnedRevision: 1}
		rollback  = v1.RolloutConfig{OnFailure: v1.FailurePolicyRollback}
	)
	const good, old, back = "1/a/p good", "1/a/p good archived", "1/a/p good rolled-back-from=2/a"
	for _, test := range []struct {
		name    string
		rollout v1.RolloutConfig
		history revision.History
		asked   string
		want    string
	}{
		{"first install", manual, nil, "1/a/p", "create 1/a/p"},
		{"nothing changed", automatic, historyOf(good), "1/a/p", ""},
		{"A, B, A", automatic, historyOf(old, "1/b/p good"), "1/a/p", "create 1/a/p"},
		{"bundle and config together", automatic, historyOf(good), "2/b/p", "create 2/b/p"},
		{"a stuck rollout is superseded", automatic, historyOf(good, "2/a/p late"), "3/a/p", "create 3/a/p"},
		{"no verdict yet", automatic, historyOf(good, "2/a/p"), "2/a/q", "wait"},
		{"restored without status", automatic, historyOf("1/a/p archived", "2/a/p"), "2/a/p", ""},
		{"blocked and unchanged", automatic, historyOf(good, "2/a/p failing"), "2/a/p", ""},
		{"proxy past a blocked upgrade", automatic, historyOf(good, "2/a/p failing"), "2/a/q", "archive [2], create 1/a/q, create 2/a/q"},
		{"config past a blocked upgrade", automatic, historyOf(good, "2/b/p failing"), "2/b/p", "archive [2], create 1/b/p, create 2/b/p"},
		{"proxy past a blocked config", automatic, historyOf(good, "1/b/p failing"), "1/b/q", "archive [2], create 1/a/q, create 1/b/q"},
		{"both are blocked", automatic, historyOf(good, "1/b/p failing", "2/b/p failing"), "2/b/p", ""},
		{"no source", automatic, historyOf(good), "/b/q", "create 1/b/q"},
		{"invalid config", automatic, historyOf(good), "2//q", "create 1/a/q"},

		{"held", manual, historyOf(good), "2/a/p", "hold 2/a/p"},
		{"config needs no approval", manual, historyOf(good), "1/b/p", "create 1/b/p"},
		{"proxy past a pending upgrade", manual, historyOf(good, "2/a/p pending"), "2/a/q", "archive [2], create 1/a/q, hold 2/a/q"},
		{"approved in Git", approved, historyOf(good, "2/a/p pending"), "2/a/p", "approve 2"},
		{"another version is not approved", approved, historyOf(good), "3/a/p", "hold 3/a/p"},
		{"a moved tag is not approved", approved, historyOf(good, "2/a/p pending"), "2b/a/p", "archive [2], hold 2b/a/p"},
		{"nor once the first image is forgotten", approved, historyOf(good, "2b/a/p pending version-reused=true"), "2b/a/p", ""},
		{"an approval outlasts a proxy change", manual, historyOf(good, "2/a/p failing"), "2/a/q", "archive [2], create 1/a/q, create 2/a/q"},
		{"but not a config change", manual, historyOf(good, "2/a/p failing"), "2/b/p", "archive [2], create 1/b/p, hold 2/b/p"},

		{"a pin takes today's proxy", pinned, historyOf(old, "2/b/q good"), "2/b/q", "create 1/a/q"},
		{"a pin that does not exist", v1.RolloutConfig{PinnedRevision: 9}, historyOf(good), "2/b/q", "create 1/a/q"},

		{"a missed deadline", rollback, historyOf(good, "2/a/p late"), "2/a/p", "create 1/a/p"},
		{"a missed deadline under Wait", automatic, historyOf(good, "2/a/p late"), "2/a/p", ""},
		{"only once", rollback, historyOf(old, "2/a/p late archived", back), "2/a/p", ""},
		{"rolled back, with a new proxy", rollback, historyOf(back), "2/a/q", "create 1/a/q"},
		{"rolled back, with a new config", rollback, historyOf(back), "2/b/p", "create 2/b/p"},
		{"rolled back, with no source", rollback, historyOf("1/a/p good rolled-back-from=2/b"), "/b/p", ""},
		{"a proxy change is not rolled back", rollback, historyOf(good, "1/a/q late"), "1/a/q", ""},
		{"a first install has no way back", rollback, historyOf("1/a/p late"), "1/a/p", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			if decision, _ := decide(test.rollout, key(test.asked), test.history); describe(decision) != test.want {
				t.Errorf("got %q, want %q", describe(decision), test.want)
			}
		})
	}
}

// model plays both controllers. Bundle 3 and config c fail their checks; bundle 4 never becomes ready; bundle 5 never gets as far as its pods.
type model struct {
	rollout v1.RolloutConfig
	asked   fingerprint.Key
	history revision.History
	last    int64
}

func (m *model) record() bool {
	decision, aim := decide(m.rollout, m.asked, m.history)
	for _, r := range decision.Archive {
		mark(r, "archived")
	}
	if decision.Approve != nil {
		decision.Approve.Spec.LifecycleState = v1.LifecycleStateActive
	}
	touched := decision.Keep
	for _, target := range decision.Create {
		m.last++
		r := newRevision(m.last, target.Key)
		if target.NeedsApproval {
			mark(r, "pending")
		}
		m.history, touched = append(m.history, r), append(touched, r)
	}
	for _, r := range touched {
		delete(r.Annotations, v1.RolledBackFromAnnotation)
		if aim.Retreat != nil && aim.Retreat.To == revision.ContentOf(r) {
			r.Annotations[v1.RolledBackFromAnnotation] = aim.Retreat.From.String()
		}
	}
	expired := revision.Expired(m.rollout, m.history)
	m.history = slices.DeleteFunc(slices.Clone(m.history), func(r *rev) bool { return slices.Contains(expired, r) })
	return describe(decision) != ""
}

func failsChecks(key fingerprint.Key) bool { return key.BundleDigest == "3" || key.ConfigHash == "c" }

func (m *model) rollOut() {
	for _, r := range slices.Backward(slices.DeleteFunc(m.history.Candidates(), revision.IsPending)) {
		if !failsChecks(revision.KeyOf(r)) {
			mark(r, "checked")
			break
		}
		mark(r, "failing")
	}
	running := m.history.Running()
	if running == nil {
		return
	}
	replaced := revision.Superseded(m.history)
	switch running.Spec.Key.BundleDigest {
	case "4":
		mark(running, "late")
	case "5":
		mark(running, "stuck")
	default:
		mark(running, "good")
		replaced = m.history[:slices.Index(m.history, running)]
	}
	for _, r := range replaced {
		mark(r, "archived")
	}
}

func TestAnySequenceOfChangesSettles(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		m := &model{asked: key("1/a/p")}
		m.record()
		m.rollOut()
		t.Repeat(map[string]func(*rapid.T){
			"bundle": func(t *rapid.T) {
				m.asked.BundleDigest = rapid.SampledFrom([]string{"1", "2", "3", "4", "5", ""}).Draw(t, "bundle")
			},
			"config": func(t *rapid.T) {
				m.asked.ConfigHash = rapid.SampledFrom([]string{"a", "b", "c", ""}).Draw(t, "config")
			},
			"proxy": func(t *rapid.T) { m.asked.ProxyHash = rapid.SampledFrom([]string{"p", "q", ""}).Draw(t, "proxy") },
			"approval": func(t *rapid.T) {
				m.rollout.Approval = rapid.SampledFrom([]v1.Approval{"", v1.ApprovalManual}).Draw(t, "approval")
			},
			"on failure": func(t *rapid.T) {
				m.rollout.OnFailure = rapid.SampledFrom([]v1.FailurePolicy{"", v1.FailurePolicyRollback}).Draw(t, "policy")
			},
			"pin":      func(t *rapid.T) { m.rollout.PinnedRevision = rapid.Int64Range(0, 2).Draw(t, "pin") },
			"record":   func(*rapid.T) { m.record() },
			"roll out": func(*rapid.T) { m.rollOut() },
			"settle":   m.settle,
		})
		m.settle(t)
	})
}

func (m *model) settle(t *rapid.T) {
	m.rollOut()
	before, installed := m.history.Running().Spec.Key.BundleDigest, m.history.Installed().Spec.Key.BundleDigest
	approvedAlready := slices.ContainsFunc(m.history.Candidates(), func(r *rev) bool { return !revision.IsPending(r) })
	for rounds := 0; m.record(); rounds++ {
		if m.rollOut(); rounds > 5 {
			t.Fatalf("still making revisions: %s", numbers(m.history))
		}
	}
	running := revision.KeyOf(m.history.Running())
	if running.ProxyHash != m.asked.ProxyHash {
		t.Fatalf("%s runs without the proxy %q", textOf(running), m.asked.ProxyHash)
	}
	// The limit, three that retention spares, the installed one, one that waits for it, and one for each target.
	if len(m.history) > 5+3+2+3 {
		t.Fatalf("the history has grown to %s", numbers(m.history))
	}
	if installed := m.history.Installed(); running.BundleDigest == "5" && installed.Spec.Key.ProxyHash != m.asked.ProxyHash {
		t.Fatalf("the pods of %s never get the proxy %q", textOf(revision.KeyOf(installed)), m.asked.ProxyHash)
	}
	if m.rollout.PinnedRevision != 0 || m.rollout.OnFailure != "" {
		return
	}
	if m.rollout.Approval == v1.ApprovalManual {
		if running.BundleDigest != before && running.BundleDigest != installed && !approvedAlready {
			t.Fatalf("bundle %s runs unapproved", running.BundleDigest)
		}
	} else if m.asked.BundleDigest != "" && m.asked.ConfigHash != "" && !failsChecks(m.asked) && running != m.asked {
		t.Fatalf("%s runs, not %s", textOf(running), textOf(m.asked))
	}
}
