package extension

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

const maxRisks = 200

// ownConditions are removed from an extension when a pass does not set them. Other controllers' are left.
var ownConditions = []string{
	v1.TypeReady, v1.TypeReconciling, v1.TypeStalled, v1.TypeInstalled, v1.TypeProgressing, v1.TypeAvailable, v1.TypeDegraded, v1.TypeUpgradeAvailable,
	v1.TypeDeprecated, v1.TypePackageDeprecated, v1.TypeChannelDeprecated, v1.TypeBundleDeprecated,
}

// Status words a pass: what was found, what was planned, and what the Applier did.
func Status(facts Facts, plan Outcome, applied applier.Outcome) v1.ClusterExtensionStatus {
	extension, history := facts.Extension, applied.History
	status := v1.ClusterExtensionStatus{
		ObservedGeneration: extension.Generation, ActiveRevisions: activeRevisions(history), LatestRevision: extension.Status.LatestRevision, Available: facts.Available,
	}
	if plan.Pending {
		status.Risks = facts.Risks[:min(len(facts.Risks), maxRisks)]
	}
	status.Warnings = condition.Abridge(slices.Concat(facts.Warnings, plan.notes(), warningsOf(history)))
	if newest := history.Newest(); newest != nil {
		status.LatestRevision = max(status.LatestRevision, newest.Spec.Revision)
	}
	if installed := BundleOf(history.Installed()); installed != nil {
		status.Install = &v1.InstallStatus{Bundle: v1.BundleMetadata{Name: installed.Name, Version: installed.Version}}
	}

	progress := progressing(facts, plan, applied)
	conditions := []metav1.Condition{installed(history, progress), progress, available(history), degraded(history, progress), upgradeAvailable(facts, plan, history)}
	conditions = append(conditions, health(facts, plan, history, conditions)...)
	status.Changes = changes(facts, plan, applied, progress)
	for _, resolved := range facts.Conditions {
		if resolved.Type != v1.TypeUpgradeAvailable {
			conditions = append(conditions, resolved)
		}
	}
	others := slices.DeleteFunc(slices.Clone(extension.Status.Conditions), func(old metav1.Condition) bool {
		return slices.Contains(ownConditions, old.Type) && meta.FindStatusCondition(conditions, old.Type) == nil
	})
	status.Conditions = condition.With(others, extension.Generation, conditions...)
	return status
}

// Interrupted is the status of an extension whose pass could not begin. The rest stays, as the last that is known.
func Interrupted(extension *v1.ClusterExtension, progress metav1.Condition) v1.ClusterExtensionStatus {
	return unfinished(extension, progress, degraded(nil, progress))
}

func unfinished(extension *v1.ClusterExtension, progress metav1.Condition, more ...metav1.Condition) v1.ClusterExtensionStatus {
	status, verdict := extension.Status, condition.Reconciling
	if progress.Status != metav1.ConditionTrue {
		verdict = condition.Waiting
	}
	conditions := slices.Concat([]metav1.Condition{progress}, more, verdict.Conditions(progress.Reason, progress.Message))
	status.ObservedGeneration, status.Conditions = extension.Generation, condition.With(status.Conditions, extension.Generation, conditions...)
	return status
}

// Uninstalling is the status of a deleted extension, which waits for these objects. With it, recording ends and the teardown may begin.
func Uninstalling(extension *v1.ClusterExtension, remaining []v1.ObjectStatus) v1.ClusterExtensionStatus {
	message := strings.TrimSuffix("uninstalling: "+condition.Summarize(condition.Lines(remaining)), ": ")
	return unfinished(extension, condition.True(v1.TypeProgressing, v1.ReasonUninstalling, message))
}

// IsUninstalling reports whether a deleted extension has that status.
func IsUninstalling(extension *v1.ClusterExtension) bool {
	return extension.DeletionTimestamp != nil && condition.Of(extension.Status.Conditions, v1.TypeProgressing).Reason == v1.ReasonUninstalling
}

func activeRevisions(history revision.History) []v1.RevisionStatus {
	var active []v1.RevisionStatus
	if installed := history.Installed(); installed != nil {
		active = append(active, v1.RevisionStatus{Name: installed.Name})
	}
	for _, rev := range slices.DeleteFunc(history.Live(), revision.HasSucceeded) {
		entry := v1.RevisionStatus{Name: rev.Name}
		for _, own := range rev.Status.Conditions {
			// A revision's first status would cost a write here, and says nothing that Progressing does not.
			if (own.Type == v1.TypeAvailable || own.Type == v1.TypeProgressing) && !isStarting(rev) {
				entry.Conditions = append(entry.Conditions, own)
			}
		}
		active = append(active, entry)
	}
	return active
}

func warningsOf(history revision.History) []string {
	running := history.Running()
	if running != nil && isStarting(running) {
		running = history.Installed() // Its own are not known yet, and most will be the same.
	}
	if running == nil {
		return nil
	}
	var checked []string
	if revision.HasSucceeded(running) { // Until then they are a preview, which the write may prove wrong.
		checked = running.Status.CheckWarnings
	}
	return slices.Concat(running.Status.Warnings, condition.Lines(running.Status.Held), checked, RenderWarnings(running))
}

// RenderWarnings returns what the renderer had to say of a revision.
func RenderWarnings(rev *v1.ClusterExtensionRevision) []string {
	return strings.FieldsFunc(rev.Annotations[v1.RenderWarningsAnnotation], func(r rune) bool { return r == '\n' })
}

// MayPass reports whether a problem, which may be nil, can end with no event that tells of it.
func MayPass(problem error) bool {
	return problem != nil && problemCondition(problem, Facts{}).Reason == v1.ReasonRetrying
}

// problemCondition words why the spec cannot be met.
func problemCondition(problem error, facts Facts) metav1.Condition {
	switch _, badConfig := errors.AsType[*render.ConfigError](problem); {
	case badConfig:
		return condition.False(v1.TypeProgressing, v1.ReasonInvalidConfiguration, problem.Error())
	case errors.Is(problem, registry.ErrInvalidReference), errors.Is(problem, ErrRefused), errors.Is(problem, applier.ErrTooLarge):
		return condition.False(v1.TypeProgressing, v1.ReasonBlocked, problem.Error())
	case errors.Is(problem, applier.ErrPulling):
		return condition.True(v1.TypeProgressing, v1.ReasonRollingOut, problem.Error()+": "+facts.Reference)
	case errors.Is(problem, applier.ErrMigrating):
		return condition.True(v1.TypeProgressing, v1.ReasonRollingOut, problem.Error())
	default:
		return condition.True(v1.TypeProgressing, v1.ReasonRetrying, problem.Error())
	}
}

func progressing(facts Facts, plan Outcome, applied applier.Outcome) metav1.Condition {
	newest, problem := applied.History.Live().Newest(), cmp.Or(facts.Problem, plan.Problem, applied.Problem)
	all, spec, waiting := plan.Hold(OnEverything), plan.Hold(OnSpec, OnBundle), applied.Withheld
	switch {
	case all != nil && all.Reason == v1.ReasonPaused:
		if newest != nil && !revision.HasSucceeded(newest) {
			waiting = append(slices.Clip(waiting), Describe(newest))
		}
		paused := all.condition(waiting)
		if problem != nil {
			paused.Message += "; " + problem.Error()
		}
		return paused
	case spec != nil && facts.Problem == nil:
		return spec.condition(nil)
	case problem != nil:
		return problemCondition(problem, facts)
	case all != nil && len(waiting) > 0:
		return all.condition(waiting)
	case newest == nil || applied.Deferred:
		return condition.True(v1.TypeProgressing, v1.ReasonRollingOut, "waiting for the checks of an earlier revision")
	case revision.IsPending(newest):
		waits := AwaitingApproval(newest)
		if len(facts.Risks) > 0 && facts.Extension.Spec.Rollout.Approval == v1.ApprovalIfRisky {
			waits.Message += "; its risks:\n" + condition.Summarize(condition.Lines(facts.Risks))
		}
		return waits
	}

	progress, pinned := condition.Of(newest.Status.Conditions, v1.TypeProgressing), facts.Extension.Spec.Rollout.PinnedRevision
	switch {
	case progress.Type == "" || progress.ObservedGeneration != newest.Generation && !revision.HasSucceeded(newest) || progress.Reason == v1.ReasonPaused:
		return Starting(newest)
	case progress.Reason != v1.ReasonSucceeded:
	case plan.Retreat != nil:
		return condition.False(v1.TypeProgressing, v1.ReasonRolledBack, fmt.Sprintf(
			"a rollout missed its deadline, so revision %d went back to %s; it stays until the bundle or config changes",
			newest.Spec.Revision, revision.Version(newest)))
	case plan.Hold(OnProxy, OnUpgrade) != nil:
		return cmp.Or(plan.Hold(OnProxy), plan.Hold(OnUpgrade)).condition(nil)
	case pinned != 0:
		progress.Message += fmt.Sprintf("; it is pinned to the bundle and config of revision %d", pinned)
	}
	return progress
}

func installed(history revision.History, progressing metav1.Condition) metav1.Condition {
	if installed := BundleOf(history.Installed()); installed != nil {
		return condition.True(v1.TypeInstalled, v1.ReasonSucceeded, fmt.Sprintf("installed %s from %s", installed.Name, installed.Reference))
	}
	if NeedsAttention(progressing) {
		return condition.False(v1.TypeInstalled, v1.ReasonFailed, "no bundle is installed; the Progressing condition says why")
	}
	return condition.False(v1.TypeInstalled, v1.ReasonAbsent, "no bundle is installed yet")
}

func available(history revision.History) metav1.Condition {
	for _, rev := range []*v1.ClusterExtensionRevision{history.Installed(), history.Running()} {
		if rev == nil {
			continue
		}
		if available := meta.FindStatusCondition(rev.Status.Conditions, v1.TypeAvailable); available != nil && available.Reason != v1.ReasonRollingOut {
			return *available
		}
	}
	return condition.False(v1.TypeAvailable, v1.ReasonAbsent, "no bundle is installed")
}

// NeedsAttention reports whether a Progressing condition calls for an administrator.
func NeedsAttention(progressing metav1.Condition) bool {
	return slices.Contains([]string{
		v1.ReasonRetrying, v1.ReasonBlocked, v1.ReasonInvalidConfiguration, v1.ReasonProgressDeadlineExceeded, v1.ReasonRolledBack,
	}, progressing.Reason)
}

func degraded(history revision.History, progressing metav1.Condition) metav1.Condition {
	if running := history.Running(); running != nil && meta.IsStatusConditionTrue(running.Status.Conditions, v1.TypeDegraded) {
		return *meta.FindStatusCondition(running.Status.Conditions, v1.TypeDegraded)
	}
	if NeedsAttention(progressing) {
		return condition.True(v1.TypeDegraded, progressing.Reason, progressing.Message)
	}
	return condition.False(v1.TypeDegraded, v1.ReasonAsExpected, "")
}

func upgradeAvailable(facts Facts, plan Outcome, history revision.History) metav1.Condition {
	if pending := history.Candidates().Last(revision.IsPending); pending != nil {
		return condition.True(v1.TypeUpgradeAvailable, v1.ReasonAwaitingApproval,
			fmt.Sprintf("version %s awaits approval as revision %d", revision.Version(pending), pending.Spec.Revision))
	}
	if hold := plan.Hold(OnBundle, OnUpgrade); hold != nil && facts.Installed != nil {
		return hold.Offer
	}
	if resolved := meta.FindStatusCondition(facts.Conditions, v1.TypeUpgradeAvailable); resolved != nil {
		return *resolved
	}
	return condition.False(v1.TypeUpgradeAvailable, v1.ReasonUpToDate, "no newer version is known")
}

// Describe names a revision in a message.
func Describe(rev *v1.ClusterExtensionRevision) string {
	if cause := rev.Annotations[v1.ChangeCauseAnnotation]; cause != "" {
		return fmt.Sprintf("revision %d (%s)", rev.Spec.Revision, cause)
	}
	return fmt.Sprintf("revision %d", rev.Spec.Revision)
}

// Starting is Progressing for a revision of which there is nothing to tell yet.
func Starting(rev *v1.ClusterExtensionRevision) metav1.Condition {
	return condition.True(v1.TypeProgressing, v1.ReasonRollingOut, Describe(rev)+" is rolling out")
}

// isStarting reports whether a revision's status says no more than that its checks have passed.
func isStarting(rev *v1.ClusterExtensionRevision) bool {
	return condition.Of(rev.Status.Conditions, v1.TypeProgressing).Reason == v1.ReasonRollingOut &&
		!slices.ContainsFunc(rev.Status.Phases, func(phase v1.PhaseStatus) bool { return phase.State != v1.PhaseWaiting })
}
