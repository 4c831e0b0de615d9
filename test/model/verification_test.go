package model

import (
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/verify"
	"github.com/revisor-k8s/revisor/revision"
)

// These releases roll out well.
const (
	harmful release = "harmful to its custom resource"
	fragile release = "crashing after its rollout"
)

func (r release) failsLater() bool { return r == harmful || r == fragile }

func (m *member) changeTo(rev *v1.ClusterExtensionRevision) verify.Change {
	return extension.ChangeTo(m.ext, m.history, rev)
}

// takeBaseline stands in for the checker. Each extension has one custom resource.
func (w *world) takeBaseline(m *member, rev *v1.ClusterExtensionRevision) {
	rev.Status.Verification = nil
	if change := m.changeTo(rev); change.NeedsBaseline() {
		rev.Status.Verification = &v1.Verification{State: v1.VerificationNoted, Awaited: true}
		if noted := rev.Status.Verification; w.releases[m.pods.release] != harmful || change.Unsettled().Noted > 0 {
			noted.Noted, noted.Healthy, noted.Baseline.Name = 1, 1, "baseline"
		}
	}
}

// watch stands in for the watch over the installed revision. It reports whether that has changed.
func (w *world) watch(m *member) bool {
	rev := m.history.Installed()
	before := revision.VerificationOf(rev)
	if before.State == "" || before.State == v1.VerificationPassed {
		return false
	}
	seen := verify.Seen{
		Now: w.now, Paused: m.ext.Spec.Rollout.Paused, Replaced: rev != m.history.Running(),
		Look: &verify.Look{At: w.now, Healthy: 1},
	}
	switch w.releases[m.pods.release] {
	case fragile:
		seen.Down = "CrashLoopBackOff"
	case harmful:
		seen.Look.Healthy, seen.Look.Regressed = 0, 1
	}
	after := verify.Step(before, verify.RulesOf(m.ext.Spec.Rollout.Verify, 0), seen)
	rev.Status.Verification = &after
	if after.State == v1.VerificationFailed {
		w.set(rev, condition.True(v1.TypeStalled, v1.ReasonVerificationFailed, after.Failure))
	}
	return !reflect.DeepEqual(before, after)
}

const (
	verdictFirst rule = "the next hop and the next wave wait for the verdict"
	harmCounts   rule = "an upgrade that does harm in its watch has failed, and is taken back if that was asked for"

	sawVerdictAwaited = "a hop or a wave that waits for a verdict"
	sawHarmUndone     = "a rollback after a failed verification"
)

// watched is what the people around an extension know of its last upgrade. It is zero once anything but a proxy change
// or time has come in between.
type watched struct {
	upgrade pair
	// since is when it rolled out, and is zero until then.
	since time.Time
	// verified is true if verify was set from its first write on, and unasked if a policy let it go.
	verified, unasked bool
}

func (v watched) isOpen(now time.Time) bool { return v.verified && v.since.Equal(now) }

// noteBeginning is called at each first write.
func (w *world) noteBeginning(m *member, next pair) {
	isUpgrade := next.release > m.pods.release && !m.isPinned() && m.history.Installed() != nil &&
		!w.releases[m.pods.release].failsLater()
	if isUpgrade {
		m.watched = watched{upgrade: next, verified: m.ext.Spec.Rollout.Verify != nil, unasked: w.isFree(m) && m.left == 0}
	} else if next != m.watched.upgrade {
		m.watched = watched{}
	}
}

func (w *world) noteRolledOut(m *member, content pair) {
	m.rolledOut = w.now
	if content == m.watched.upgrade && content.release > 0 && m.watched.since.IsZero() {
		m.watched.since = w.now
	}
}

// isTakenBack reports whether a first write is onFailure: Rollback leaving a release that had rolled out.
func (w *world) isTakenBack(m *member, next pair) bool {
	return m.ext.Spec.Rollout.OnFailure == v1.FailurePolicyRollback && w.releases[m.pods.release].failsLater() &&
		m.ran[next.release][next.config] && next.release <= m.pods.release
}

func (m *member) noteTakenBack() {
	if m.watched.upgrade == m.pods && m.retried != m.pods.release {
		m.takenBack = m.pods.release
	}
	if !m.watched.unasked {
		m.left = max(m.left, m.pods.release) // The edit that led there still asks for the hops on the way.
	}
}

// judgeWait is called when an upgrade that nobody has asked for or approved begins.
func (w *world) judgeWait(m *member, next int) {
	if m.watched.isOpen(w.now) {
		w.breaks(verdictFirst, "%s begins %s in the watch over %s", m.ext.Name, versionOf(next), m.watched.upgrade)
	}
	canary := w.members[0].watched
	if m != w.members[0] && canary.isOpen(w.now) && canary.unasked && canary.upgrade.release == next && w.isFree(m) &&
		m.interrupted != next && !w.releases[m.pods.release].failsLater() {
		w.breaks(verdictFirst, "%s begins %s, which has no verdict in the first wave", m.ext.Name, versionOf(next))
	}
}

// judgeWatch is called at rest.
func (w *world) judgeWatch(m *member) {
	name, status, last := m.ext.Name, m.ext.Status, m.watched
	if m.takenBack != 0 { // Only now can the other wave know of it.
		m.failed[m.takenBack], m.takenBack = m.takenBack != m.retried, 0
	}
	kind := w.releases[last.upgrade.release]
	switch {
	case last.since.IsZero() || m.written != last.upgrade:
	case last.isOpen(w.now):
		if status.Hold(v1.GateVerification) != nil || w.members[1].ext.Status.Hold(v1.GateTurn) != nil {
			w.see(sawVerdictAwaited)
		}
		if meta.IsStatusConditionTrue(status.Conditions, v1.TypeReady) {
			w.breaks(trueStatus, "%s is Ready before the verdict on %s", name, last.upgrade)
		}
	case !kind.failsLater() && status.Hold(v1.GateVerification) != nil && m.history.Running() == m.history.Installed() &&
		m.rolledOut.Before(w.now):
		w.breaks(progresses, "%s still awaits a verdict on %s", name, last.upgrade)
	case w.now.After(last.since) && (kind == fragile || kind == harmful && last.verified) && m.retried != last.upgrade.release:
		m.failed[last.upgrade.release] = true
		remembered := slices.ContainsFunc(status.FailedBundles, func(failed v1.FailedBundle) bool {
			return failed.Version == versionOf(last.upgrade.release)
		})
		if !remembered || condition.Of(status.Conditions, v1.TypeStalled).Status != metav1.ConditionTrue ||
			m.ext.Spec.Rollout.OnFailure == v1.FailurePolicyRollback && !m.isPinned() {
			w.breaks(harmCounts, "%s runs %s, and reports: %s", name, last.upgrade, condition.Of(status.Conditions, v1.TypeReady).Message)
		}
	}
}
