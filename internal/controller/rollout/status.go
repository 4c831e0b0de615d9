package rollout

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// The functions here return a revision's next status, and leave the revision as it is.

type revisionStatus = v1.ClusterExtensionRevisionStatus

func withConditions(rev *v1.ClusterExtensionRevision, conditions ...metav1.Condition) revisionStatus {
	status := *rev.Status.DeepCopy()
	status.Conditions = condition.With(status.Conditions, rev.Generation, conditions...)
	return status
}

// withVerdict also says whether a revision that is being tried has failed. Stalled is absent unless it has.
func withVerdict(rev *v1.ClusterExtensionRevision, trouble metav1.Condition, conditions ...metav1.Condition) revisionStatus {
	if progress := condition.Of(conditions, v1.TypeProgressing); progress.Reason == v1.ReasonProgressDeadlineExceeded {
		trouble = condition.True(v1.TypeStalled, progress.Reason, progress.Message)
	}
	if trouble.Type != "" {
		return withConditions(rev, append(conditions, trouble)...)
	}
	status := withConditions(rev, conditions...)
	meta.RemoveStatusCondition(&status.Conditions, v1.TypeStalled)
	return status
}

var noTrouble metav1.Condition

func pendingStatus(rev *v1.ClusterExtensionRevision) revisionStatus {
	waits := extension.AwaitingApproval(rev)
	return withConditions(rev, waits, condition.False(v1.TypeAvailable, waits.Reason, "nothing is applied while it is Pending"))
}

func pausedStatus(rev *v1.ClusterExtensionRevision) revisionStatus {
	return withConditions(rev, condition.False(v1.TypeProgressing, v1.ReasonPaused, "the extension is paused"))
}

// archivedStatus keeps the last word on a revision that never succeeded, which is the cause of its failure.
func archivedStatus(rev *v1.ClusterExtensionRevision) revisionStatus {
	const archived = "the revision is archived"
	progress := condition.Of(rev.Status.Conditions, v1.TypeProgressing)
	message := archived
	if progress.Reason == v1.ReasonArchived {
		message = progress.Message
	} else if progress.Message != "" && !revision.HasSucceeded(rev) {
		message += ", and never succeeded: " + progress.Message
	}
	conditions := []metav1.Condition{
		condition.False(v1.TypeProgressing, v1.ReasonArchived, message),
		condition.False(v1.TypeAvailable, v1.ReasonArchived, archived),
	}
	if revision.HasSucceeded(rev) && !meta.IsStatusConditionTrue(rev.Status.Conditions, v1.TypeSucceeded) {
		conditions = append(conditions, succeeded())
	}
	if failure := rev.Annotations[v1.FailureAnnotation]; failure != "" && !revision.IsStalled(rev) {
		conditions = append(conditions, condition.True(v1.TypeStalled, v1.ReasonFailed, failure))
	}
	status := revisionStatus{Conditions: withConditions(rev, conditions...).Conditions, Verification: archivedWatch(rev)}
	meta.RemoveStatusCondition(&status.Conditions, v1.TypeDegraded)
	return status
}

func succeeded() metav1.Condition {
	return condition.True(v1.TypeSucceeded, v1.ReasonSucceeded, "every phase completed")
}

func checkedStatus(rev *v1.ClusterExtensionRevision, findings engine.Findings, now time.Time) revisionStatus {
	var status revisionStatus
	if len(findings.Faults) > 0 {
		faults := condition.Summarize(findings.Messages())
		status = withVerdict(rev, condition.True(v1.TypeStalled, v1.ReasonChecksFailed, faults),
			condition.False(v1.TypeValidated, v1.ReasonChecksFailed, faults),
			condition.False(v1.TypeAvailable, v1.ReasonChecksFailed, "nothing is applied before the checks pass"),
			retrying(rev, " fails its checks: "+faults, now))
	} else {
		status = withVerdict(rev, noTrouble,
			condition.True(v1.TypeValidated, v1.ReasonChecksPassed, "the checks passed"),
			condition.False(v1.TypeAvailable, v1.ReasonRollingOut, extension.Starting(rev).Message),
			extension.Starting(rev))
	}
	status.Findings = condition.AbridgeFindings(findings.Faults)
	status.Held, status.CheckWarnings, status.Phases = findings.Held, condition.Abridge(findings.Warnings), nil
	for _, phase := range rev.Spec.Phases {
		waiting := v1.PhaseStatus{Name: phase.Name, State: v1.PhaseWaiting}
		for _, obstacle := range findings.Obstacles {
			if slices.ContainsFunc(phase.Objects, func(entry v1.PhaseObject) bool {
				identity, _, _ := revision.Describe(entry) // The checks have read it.
				return identity == obstacle
			}) {
				waiting.Unready = append(waiting.Unready, v1.ObjectStatus{
					ObjectIdentity: obstacle, Message: "stands in the way",
				})
			}
		}
		status.Phases = append(status.Phases, waiting)
	}
	return status
}

// uncheckedStatus is that of a revision whose checks have come to no verdict for a while.
func uncheckedStatus(rev *v1.ClusterExtensionRevision, cause error, now time.Time) revisionStatus {
	status := withVerdict(rev, noTrouble,
		condition.Unknown(v1.TypeValidated, v1.ReasonRetrying, cause.Error()),
		condition.False(v1.TypeAvailable, v1.ReasonRetrying, "nothing is applied before the checks pass"),
		retrying(rev, " cannot be checked yet: "+cause.Error(), now))
	status.Phases, status.Findings = nil, nil
	return status
}

// retrying is Progressing for a revision that is held up. story follows the revision's name.
func retrying(rev *v1.ClusterExtensionRevision, story string, now time.Time) metav1.Condition {
	progressing := condition.True(v1.TypeProgressing, v1.ReasonRetrying, extension.Describe(rev)+story)
	return againstDeadline(rev, progressing, now)
}

// migratingStatus is that of a revision which waits for a storage migration. No deadline ends one that makes progress.
func migratingStatus(rev *v1.ClusterExtensionRevision, progress error) revisionStatus {
	status := withVerdict(rev, noTrouble,
		condition.Unknown(v1.TypeValidated, v1.ReasonMigratingStorage, progress.Error()),
		condition.False(v1.TypeAvailable, v1.ReasonMigratingStorage, "nothing is applied before the migration ends"),
		condition.True(v1.TypeProgressing, v1.ReasonRollingOut, extension.Describe(rev)+" is "+progress.Error()))
	status.Phases, status.Findings = nil, nil
	return status
}

// interruptedStatus is that of a running revision whose passes have failed for a while.
func interruptedStatus(rev *v1.ClusterExtensionRevision, cause error, now time.Time) revisionStatus {
	if revision.HasSucceeded(rev) {
		return withConditions(rev, condition.True(v1.TypeDegraded, v1.ReasonRetrying, cause.Error()))
	}
	return withConditions(rev, retrying(rev, ": "+cause.Error(), now))
}

// enforcedStatus is that of the running revision.
func enforcedStatus(rev *v1.ClusterExtensionRevision, report engine.Report, now time.Time) revisionStatus {
	holdUps := holdUpsOf(report)
	var conditions []metav1.Condition
	if report.State == engine.Complete || revision.HasSucceeded(rev) {
		degraded := condition.False(v1.TypeDegraded, v1.ReasonAsExpected, "")
		if isRetrying(report) {
			degraded = condition.True(v1.TypeDegraded, v1.ReasonRetrying, holdUps)
		} else if report.State != engine.Complete {
			degraded = condition.True(v1.TypeDegraded, v1.ReasonProbeFailure, holdUps)
		}
		conditions = []metav1.Condition{
			condition.True(v1.TypeProgressing, v1.ReasonSucceeded,
				extension.Describe(rev)+" has rolled out"), availability(report), degraded, succeeded(),
		}
	} else {
		reason := v1.ReasonRollingOut
		if isRetrying(report) {
			reason = v1.ReasonRetrying
		}
		conditions = []metav1.Condition{
			againstDeadline(rev, condition.True(v1.TypeProgressing, reason,
				extension.Starting(rev).Message+": "+holdUps), now),
			condition.False(v1.TypeAvailable, v1.ReasonProbeFailure, holdUps),
		}
	}
	trouble := noTrouble
	switch report.State {
	case engine.HookFailed:
		trouble = condition.True(v1.TypeStalled, v1.ReasonHookFailed, holdUps)
	case engine.Refused:
		trouble = condition.True(v1.TypeStalled, v1.ReasonFailed, holdUps)
	case engine.Stalled:
		trouble = condition.True(v1.TypeStalled, v1.ReasonProbeFailure, holdUps)
	}
	status := withVerdict(rev, trouble, conditions...)
	status.Phases = slices.Clone(report.Phases)
	for i := range status.Phases {
		// Every unready object is listed, or it would be taken for ready. Only the first few say why.
		unready := slices.Clone(status.Phases[i].Unready)
		for j := range unready {
			unready[j].Message = condition.Clip(unready[j].Message, condition.MaxMessage)
			if j >= condition.MaxLines {
				unready[j].Message = "is not ready"
			}
		}
		status.Phases[i].Unready = unready
	}
	status.Warnings = condition.Abridge(report.Warnings)
	return status
}

// inspectedStatus is that of an installed revision which is not being enforced: it is paused, or a newer one is rolling
// out.
func inspectedStatus(rev, running *v1.ClusterExtensionRevision, report engine.Report) revisionStatus {
	available := availability(report)
	if available.Status == metav1.ConditionTrue && running != rev && revision.IsStalled(running) {
		// The objects are a newer revision's by now, and its pods may be failing beside the old ones.
		available.Message = "every workload has an available replica"
	}
	return withConditions(rev, available)
}

func isRetrying(report engine.Report) bool {
	return report.State == engine.Retrying || report.State >= engine.Refused
}

func availability(report engine.Report) metav1.Condition {
	switch {
	case report.State == engine.Complete:
		return condition.True(v1.TypeAvailable, v1.ReasonProbesSucceeded, "every object is ready")
	case len(report.Down) == 0:
		return condition.True(v1.TypeAvailable, v1.ReasonProbesSucceeded, "every workload has an available replica")
	default:
		return condition.False(v1.TypeAvailable, v1.ReasonProbeFailure, holdUpsOf(report))
	}
}

func holdUpsOf(report engine.Report) string {
	var lines []string
	for _, phase := range report.Phases {
		lines = append(lines, condition.Lines(phase.Unready)...)
	}
	return condition.Summarize(lines)
}

// deadlineOf returns when a revision's time is up. The clock starts when it may go ahead, so an approval
// or a pause uses none of it, and starts again when its checks pass. It is zero if there is no deadline.
func deadlineOf(rev *v1.ClusterExtensionRevision) time.Time {
	progressing := condition.Of(rev.Status.Conditions, v1.TypeProgressing)
	validated := condition.Of(rev.Status.Conditions, v1.TypeValidated)
	isTicking := validated.Type != "" && progressing.Status == metav1.ConditionTrue && !revision.HasSucceeded(rev)
	if rev.Spec.ProgressDeadlineMinutes == 0 || !isTicking {
		return time.Time{}
	}
	start := progressing.LastTransitionTime.Time
	if validated.LastTransitionTime.After(start) {
		start = validated.LastTransitionTime.Time
	}
	return start.Add(time.Duration(rev.Spec.ProgressDeadlineMinutes) * time.Minute)
}

// againstDeadline turns Progressing False once the deadline has passed. A new deadline starts a new clock.
func againstDeadline(rev *v1.ClusterExtensionRevision, progressing metav1.Condition, now time.Time) metav1.Condition {
	old := condition.Of(rev.Status.Conditions, v1.TypeProgressing)
	wasExceeded := old.Reason == v1.ReasonProgressDeadlineExceeded && old.ObservedGeneration == rev.Generation
	if deadline := deadlineOf(rev); !wasExceeded && (deadline.IsZero() || now.Before(deadline)) {
		return progressing
	}
	return condition.False(v1.TypeProgressing, v1.ReasonProgressDeadlineExceeded,
		fmt.Sprintf("past the deadline of %d min, %s", rev.Spec.ProgressDeadlineMinutes, progressing.Message))
}
