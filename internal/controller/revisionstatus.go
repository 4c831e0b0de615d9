package controller

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/revision"
)

// The functions here return a revision's next status, and leave the revision as it is.

type revisionStatus = v1.ClusterExtensionRevisionStatus

func describe(rev *v1.ClusterExtensionRevision) string {
	if cause := rev.Annotations[v1.ChangeCauseAnnotation]; cause != "" {
		return fmt.Sprintf("revision %d (%s)", rev.Spec.Revision, cause)
	}
	return fmt.Sprintf("revision %d", rev.Spec.Revision)
}

func startingMessage(rev *v1.ClusterExtensionRevision) string {
	return describe(rev) + " is rolling out"
}

func withConditions(rev *v1.ClusterExtensionRevision, conditions ...metav1.Condition) revisionStatus {
	status := *rev.Status.DeepCopy()
	setConditions(&status.Conditions, rev.Generation, conditions...)
	return status
}

func awaitingApproval(rev *v1.ClusterExtensionRevision) metav1.Condition {
	how := "or set spec.rollout.approvedVersion: " + revision.Version(rev)
	if rev.Annotations[v1.VersionReusedAnnotation] == "true" {
		how = "since approvedVersion cannot tell this image from another with the same version"
	}
	return isFalse(v1.TypeProgressing, v1.ReasonAwaitingApproval,
		fmt.Sprintf("%s awaits approval; run `revisor approve %s`, %s", describe(rev), rev.Labels[v1.OwnerNameLabel], how))
}

func pendingStatus(rev *v1.ClusterExtensionRevision) revisionStatus {
	return withConditions(rev, awaitingApproval(rev), isFalse(v1.TypeAvailable, v1.ReasonAwaitingApproval, "nothing is applied before approval"))
}

func pausedStatus(rev *v1.ClusterExtensionRevision) revisionStatus {
	return withConditions(rev, isFalse(v1.TypeProgressing, v1.ReasonPaused, "the extension is paused"))
}

func archivedStatus(rev *v1.ClusterExtensionRevision) revisionStatus {
	const message = "the revision is archived"
	conditions := withConditions(rev,
		isFalse(v1.TypeProgressing, v1.ReasonArchived, message),
		metav1.Condition{Type: v1.TypeAvailable, Status: metav1.ConditionUnknown, Reason: v1.ReasonArchived, Message: message},
	).Conditions
	meta.RemoveStatusCondition(&conditions, v1.TypeDegraded)
	if revision.HasSucceeded(rev) && !meta.IsStatusConditionTrue(conditions, v1.TypeSucceeded) {
		setConditions(&conditions, rev.Generation, succeeded())
	}
	return revisionStatus{Conditions: conditions}
}

func succeeded() metav1.Condition {
	return isTrue(v1.TypeSucceeded, v1.ReasonSucceeded, "every phase completed")
}

func checkedStatus(rev *v1.ClusterExtensionRevision, findings rollout.Findings, now time.Time) revisionStatus {
	var status revisionStatus
	if len(findings.Faults) > 0 {
		faults := summarize(findings.Faults)
		status = withConditions(rev,
			isFalse(v1.TypeValidated, v1.ReasonChecksFailed, faults),
			isFalse(v1.TypeAvailable, v1.ReasonChecksFailed, "nothing is applied before the checks pass"),
			againstDeadline(rev, isTrue(v1.TypeProgressing, v1.ReasonRetrying, describe(rev)+" fails its checks: "+faults), now))
	} else {
		status = withConditions(rev,
			isTrue(v1.TypeValidated, v1.ReasonChecksPassed, "the checks passed"),
			isFalse(v1.TypeAvailable, v1.ReasonRollingOut, startingMessage(rev)),
			isTrue(v1.TypeProgressing, v1.ReasonRollingOut, startingMessage(rev)))
	}
	status.Held, status.CheckWarnings, status.Phases = findings.Held, abridge(findings.Warnings), nil
	for _, phase := range rev.Spec.Phases {
		status.Phases = append(status.Phases, v1.PhaseStatus{Name: phase.Name, State: v1.PhaseWaiting})
	}
	return status
}

// enforcedStatus is that of the running revision.
func enforcedStatus(rev *v1.ClusterExtensionRevision, report rollout.Report, now time.Time) revisionStatus {
	holdUps := holdUpsOf(report)
	var conditions []metav1.Condition
	if report.Complete || revision.HasSucceeded(rev) {
		degraded := isFalse(v1.TypeDegraded, v1.ReasonAsExpected, "")
		if report.Failed {
			degraded = isTrue(v1.TypeDegraded, v1.ReasonRetrying, holdUps)
		} else if !report.Complete {
			degraded = isTrue(v1.TypeDegraded, v1.ReasonProbeFailure, holdUps)
		}
		conditions = []metav1.Condition{
			isTrue(v1.TypeProgressing, v1.ReasonSucceeded, describe(rev)+" has rolled out"), availability(report), degraded, succeeded(),
		}
	} else {
		reason := v1.ReasonRollingOut
		if report.Failed {
			reason = v1.ReasonRetrying
		}
		conditions = []metav1.Condition{
			againstDeadline(rev, isTrue(v1.TypeProgressing, reason, startingMessage(rev)+": "+holdUps), now),
			isFalse(v1.TypeAvailable, v1.ReasonProbeFailure, holdUps),
		}
	}
	status := withConditions(rev, conditions...)
	status.Phases = slices.Clone(report.Phases)
	for i := range status.Phases {
		unready := slices.Clone(status.Phases[i].Unready[:min(len(status.Phases[i].Unready), maxLines)])
		for j := range unready {
			unready[j].Message = clip(unready[j].Message, maxMessage)
		}
		status.Phases[i].Unready = unready
	}
	status.Warnings = abridge(report.Warnings)
	return status
}

// inspectedStatus is that of an installed revision which is not being enforced: it is paused, or a newer one is rolling out.
func inspectedStatus(rev *v1.ClusterExtensionRevision, report rollout.Report) revisionStatus {
	return withConditions(rev, availability(report))
}

func availability(report rollout.Report) metav1.Condition {
	switch {
	case report.Complete:
		return isTrue(v1.TypeAvailable, v1.ReasonProbesSucceeded, "every object is ready")
	case report.Serving:
		return isTrue(v1.TypeAvailable, v1.ReasonProbesSucceeded, "every workload has an available replica")
	default:
		return isFalse(v1.TypeAvailable, v1.ReasonProbeFailure, holdUpsOf(report))
	}
}

func holdUpsOf(report rollout.Report) string {
	var lines []string
	for _, phase := range report.Phases {
		lines = append(lines, linesOf(phase.Unready)...)
	}
	return summarize(lines)
}

// deadlineOf returns when a revision's time is up. The clock starts when it may go ahead, so an approval
// or a pause uses none of it, and starts again when its checks pass. It is zero if there is no deadline.
func deadlineOf(rev *v1.ClusterExtensionRevision) time.Time {
	progressing := meta.FindStatusCondition(rev.Status.Conditions, v1.TypeProgressing)
	validated := meta.FindStatusCondition(rev.Status.Conditions, v1.TypeValidated)
	if rev.Spec.ProgressDeadlineMinutes == 0 || revision.HasSucceeded(rev) || validated == nil || progressing == nil || progressing.Status != metav1.ConditionTrue {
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
	old := meta.FindStatusCondition(rev.Status.Conditions, v1.TypeProgressing)
	wasExceeded := old != nil && old.Reason == v1.ReasonProgressDeadlineExceeded && old.ObservedGeneration == rev.Generation
	if deadline := deadlineOf(rev); !wasExceeded && (deadline.IsZero() || now.Before(deadline)) {
		return progressing
	}
	return isFalse(v1.TypeProgressing, v1.ReasonProgressDeadlineExceeded,
		fmt.Sprintf("past the deadline of %d min, %s", rev.Spec.ProgressDeadlineMinutes, progressing.Message))
}
