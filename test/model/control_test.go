package model

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	freezeHolds rule = "a freeze holds all but the way back"
	ageHolds    rule = "a release waits for its minAge"
	soakHolds   rule = "a wave waits for the soak after the one before"
	recorded    rule = "what needed an approval has its record"

	sawFrozenRollback = "a rollback during a freeze"
	sawAged           = "an upgrade after its minAge"
	sawSoaked         = "a second wave after its soak"
	sawInWindow       = "an approval that left the timing to the policy"

	// day is the length of a soak, a minAge and a freeze that ends. It outlasts a window.
	day = 24 * time.Hour
)

// board is what the change board knows, from the events alone.
type board struct {
	soaks, ages bool
	// frozenFrom is zero if there is no freeze, and frozenUntil if that has no end.
	frozenFrom, frozenUntil time.Time
	excepted                string
	published               [maxReleases]time.Time
	// touched is when something other than the clock last happened.
	touched time.Time
}

// controlLedger is what is known of one extension.
type controlLedger struct {
	ran [maxReleases][4]bool
	// upgraded is when it last finished an upgrade.
	upgraded time.Time
	// inWindow has the releases that were approved for when the policy allows.
	inWindow [maxReleases]bool
	// reviewed is the release that has begun under approval: Manual since the last event, or 0.
	reviewed int
}

var controlActions = []action{
	{name: "set a soak, a minAge or both", first: 3, weight: 3, do: func(w *world, _ *member, e event) {
		w.soaks, w.ages = e.first != 0, e.first != 1
		length := map[bool]string{true: day.String()}
		w.editPolicy(func(spec *v1.ClusterRolloutPolicySpec) { spec.Soak, spec.MinAge = length[w.soaks], length[w.ages] })
	}},
	{name: "freeze until further notice, for a day, from tonight, or but for one", first: 4, weight: 2, do: freeze},
	{
		name: "lift the freeze", weight: 1,
		applies: func(w *world, _ *member, _ event) bool { return !w.frozenFrom.IsZero() },
		do: func(w *world, _ *member, _ event) {
			w.frozenFrom = time.Time{}
			w.editPolicy(func(spec *v1.ClusterRolloutPolicySpec) { spec.Freezes = nil })
		},
	},
	{
		name: "approve for when the policy allows", weight: 3, onMember: true,
		applies: func(_ *world, m *member, _ event) bool { return m.history.Last(revision.AwaitsApproval) != nil },
		do: func(_ *world, m *member, _ event) {
			pending := m.history.Last(revision.AwaitsApproval)
			number := numberOf(pending.Spec.Key.BundleDigest)
			m.inWindow[number], m.approved[number] = !m.approved[number], true
			pending.Spec.Approvals = []v1.ApprovalRecord{{User: "approver", InWindow: true}}
		},
	},
	{
		name: "pin what a rollback has left", weight: 2, onMember: true,
		applies: func(w *world, m *member, _ event) bool { return w.isFrozen(m) && m.laterRevision() != nil },
		do: func(_ *world, m *member, _ event) {
			later := m.laterRevision()
			m.edit().Rollout.PinnedRevision, m.pinned = later.Spec.Revision, pairOf(revision.ContentOf(later))
		},
	},
}

func (m *member) laterRevision() *v1.ClusterExtensionRevision {
	return m.history.Only(revision.HasSucceeded).Last(func(rev *v1.ClusterExtensionRevision) bool {
		return numberOf(rev.Spec.Key.BundleDigest) > m.pods.release
	})
}

func freeze(w *world, _ *member, e event) {
	w.frozenFrom, w.frozenUntil, w.excepted = w.now, time.Time{}, ""
	switch e.first {
	case 1:
		w.frozenUntil = w.now.Add(day)
	case 2:
		w.frozenFrom = w.now.Add(day / 2)
	case 3:
		w.excepted = w.members[1].ext.Name
	}
	next := v1.Freeze{From: &metav1.Time{Time: w.frozenFrom}, Except: []string{w.excepted}}
	if !w.frozenUntil.IsZero() {
		next.Until = &metav1.Time{Time: w.frozenUntil}
	}
	w.editPolicy(func(spec *v1.ClusterRolloutPolicySpec) { spec.Freezes = []v1.Freeze{next} })
}

func (w *world) editPolicy(edit func(*v1.ClusterRolloutPolicySpec)) {
	w.policy.Generation++
	edit(&w.policy.Spec)
	w.policy = policy.Read([]v1.ClusterRolloutPolicy{*w.policy.ClusterRolloutPolicy})[0]
}

func (w *world) isFrozen(m *member) bool {
	return !w.frozenFrom.IsZero() && !w.now.Before(w.frozenFrom) && (w.frozenUntil.IsZero() || w.now.Before(w.frozenUntil)) &&
		m.ext.Name != w.excepted
}

// boardAllows reports whether no freeze holds an extension, and whatever is on offer has been so for long enough.
func (w *world) boardAllows(m *member) bool {
	return !w.isFrozen(m) && (!w.ages || w.now.Sub(w.touched) >= day)
}

func (w *world) noteRollout(m *member, content pair) {
	m.ran[content.release][content.config] = true
	if content.release > m.pods.release && m.ext.Status.Install != nil {
		m.upgraded = w.now
	}
}

// judgeFreeze is called for each first write.
func (w *world) judgeFreeze(m *member, next pair) {
	switch {
	case !w.isFrozen(m), next == m.written, next == m.pods, next == m.found && m.history.Installed() == nil:
	case m.ran[next.release][next.config] && next.release <= max(m.pods.release, m.written.release):
		w.see(sawFrozenRollback)
	default:
		w.breaks(freezeHolds, "%s begins %s after %s", m.ext.Name, next, m.written)
	}
}

// judgeRecord is called at rest.
func (w *world) judgeRecord(m *member) {
	if m.reviewed == 0 {
		return
	}
	if rev := m.history.Live().WithBundle(digestOf(m.reviewed)); rev != nil && len(rev.Spec.Approvals) == 0 {
		w.breaks(recorded, "%s has begun %s", m.ext.Name, versionOf(m.reviewed))
	}
}

// isLeftToPolicy reports whether a release begins under an approval that left the timing open.
func (m *member) isLeftToPolicy(next int) bool {
	return m.inWindow[next] && slices.ContainsFunc(m.history.Live().WithBundle(digestOf(next)).Spec.Approvals,
		func(record v1.ApprovalRecord) bool { return record.InWindow })
}

// judgeWaits is called when an upgrade begins that the policy paces.
func (w *world) judgeWaits(m *member, next int) {
	if w.ages {
		if w.see(sawAged); w.now.Sub(w.published[next]) < day {
			w.breaks(ageHolds, "%s begins %s", m.ext.Name, versionOf(next))
		}
	}
	canary := w.members[0]
	// What follows a failure of its own, or has had its turn and failed its checks, needs no turn.
	isFresh := m.written == m.pods && m.interrupted != next && !revision.IsBlocked(m.history.Live().WithBundle(digestOf(next)))
	isFresh = isFresh && !w.releases[m.pods.release].failsLater()
	if w.soaks && m != canary && isFresh && !canary.ext.Spec.Rollout.Paused && !canary.upgraded.IsZero() {
		if w.see(sawSoaked); w.now.Sub(canary.upgraded) < day {
			w.breaks(soakHolds, "%s begins %s", m.ext.Name, versionOf(next))
		}
	}
}
