package model

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// rollOut stands in for the reconcilers that check and enforce revisions. It reports whether it changed anything.
func (w *world) rollOut(m *member) bool {
	if m.ext.Spec.Rollout.Paused {
		return w.watch(m)
	}
	checked := w.check(m)
	enforced := w.enforce(m)
	return w.watch(m) || enforced || checked
}

func (w *world) check(m *member) (changed bool) {
	for _, rev := range slices.Backward(m.history.Candidates()) {
		if revision.IsPending(rev) || !m.mayBegin(rev, w.now) {
			continue
		}
		next := pairOf(revision.ContentOf(rev))
		if w.releases[next.release] == blocked {
			changed = w.set(rev, condition.False(v1.TypeValidated, v1.ReasonChecksFailed, ""), condition.True(v1.TypeStalled, v1.ReasonChecksFailed, ""),
				condition.True(v1.TypeProgressing, v1.ReasonRetrying, "")) || changed
			continue
		}
		w.note("    %s: revision %d begins, %s", m.ext.Name, rev.Spec.Revision, next)
		w.judgeFirstWrite(m, next, rev.Spec.Key.ProxyHash)
		w.noteBeginning(m, next)
		w.takeBaseline(m, rev)
		rev.Status.Conditions = nil
		m.written, m.stamp = next, stampOf(rev)
		return w.set(rev, condition.True(v1.TypeValidated, v1.ReasonChecksPassed, ""), condition.True(v1.TypeProgressing, v1.ReasonRollingOut, ""))
	}
	return changed
}

func (w *world) enforce(m *member) (changed bool) {
	running := m.history.Running()
	if running == nil {
		return false
	}
	content, replaced := pairOf(revision.ContentOf(running)), revision.Superseded(m.history)
	if content != m.written { // The revision above it has been deleted.
		m.written, m.stamp = content, stampOf(running)
	}
	switch kind := w.releases[content.release]; {
	case revision.HasSucceeded(running):
	case kind == stuck, kind == broken, content.config == badConfig:
		changed = w.stall(running, kind == stuck)
		m.noteFailure(content)
	default:
		running.Status.Verification = new(m.changeTo(running).Begin(w.now))
		changed = w.set(running, condition.True(v1.TypeSucceeded, v1.ReasonSucceeded, ""), condition.True(v1.TypeAvailable, v1.ReasonProbesSucceeded, ""),
			condition.True(v1.TypeProgressing, v1.ReasonSucceeded, ""), condition.False(v1.TypeStalled, v1.ReasonAsExpected, ""))
		running.Status.Phases, replaced = nil, m.history[:slices.Index(m.history, running)]
		w.noteRollout(m, content)
		m.pods, m.podsProxy = content, running.Spec.Key.ProxyHash
		m.noteSuccess(content)
		w.noteRolledOut(m, content)
	}
	for _, rev := range replaced {
		if !revision.IsArchived(rev) {
			archive(rev)
			changed = true
		}
	}
	return changed
}

// stall fails a rollout. Its deadline has passed once the clock has moved on.
func (w *world) stall(rev *v1.ClusterExtensionRevision, beforePods bool) bool {
	progress := condition.True(v1.TypeProgressing, v1.ReasonRollingOut, "")
	rev.Status.Phases = []v1.PhaseStatus{{Name: revision.WorkloadPhase, State: v1.PhaseProgressing}}
	if beforePods {
		progress.Reason, rev.Status.Phases[0].State = v1.ReasonRetrying, v1.PhaseWaiting
	}
	if w.now.After(condition.Of(rev.Status.Conditions, v1.TypeValidated).LastTransitionTime.Time) {
		progress = condition.False(v1.TypeProgressing, v1.ReasonProgressDeadlineExceeded, "")
	}
	return w.set(rev, progress, condition.True(v1.TypeStalled, v1.ReasonProbeFailure, ""))
}

func (w *world) set(rev *v1.ClusterExtensionRevision, conditions ...metav1.Condition) (changed bool) {
	for _, next := range conditions {
		next.LastTransitionTime = metav1.NewTime(w.now)
		at := slices.IndexFunc(rev.Status.Conditions, func(old metav1.Condition) bool { return old.Type == next.Type })
		if at < 0 {
			rev.Status.Conditions, changed = append(rev.Status.Conditions, next), true
		} else if old := rev.Status.Conditions[at]; old.Status != next.Status || old.Reason != next.Reason {
			rev.Status.Conditions[at], changed = next, true
		}
	}
	return changed
}

func archive(rev *v1.ClusterExtensionRevision) {
	if revision.HasSucceeded(rev) {
		rev.Annotations[v1.SucceededAnnotation] = "true"
	}
	if revision.FailedVerification(rev) {
		rev.Annotations[v1.VerificationFailedAnnotation] = "true"
	}
	rev.Spec.LifecycleState = v1.LifecycleStateArchived
}
