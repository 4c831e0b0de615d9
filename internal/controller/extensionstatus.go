package controller

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/helm"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/resolve"
	"github.com/revisor-k8s/revisor/revision"
)

// ownConditions are removed from an extension when a pass does not set them. Other controllers' are left.
var ownConditions = []string{
	v1.TypeInstalled, v1.TypeProgressing, v1.TypeAvailable, v1.TypeDegraded, v1.TypeUpgradeAvailable,
	v1.TypeDeprecated, v1.TypePackageDeprecated, v1.TypeChannelDeprecated, v1.TypeBundleDeprecated,
}

// extensionFacts is what a record pass found.
type extensionFacts struct {
	resolved resolve.Result
	outcome  applier.Outcome
	// problem is why the spec cannot be met, or nil.
	problem error
	// frozen is why the proxy may not change.
	frozen string
}

func extensionStatus(extension *v1.ClusterExtension, facts extensionFacts) v1.ClusterExtensionStatus {
	history := facts.outcome.History
	status := v1.ClusterExtensionStatus{
		Conditions:      slices.Clone(extension.Status.Conditions),
		ActiveRevisions: activeRevisions(history),
		LatestRevision:  extension.Status.LatestRevision,
		Warnings:        abridge(slices.Concat(facts.resolved.Warnings, warningsOf(history))),
	}
	if newest := history.Newest(); newest != nil {
		status.LatestRevision = max(status.LatestRevision, newest.Spec.Revision)
	}
	if installed := resolve.BundleOf(history.Installed()); installed != nil {
		status.Install = &v1.InstallStatus{Bundle: v1.BundleMetadata{Name: installed.Name, Version: installed.Version}}
	}

	progressing := extensionProgressing(extension, facts)
	conditions := []metav1.Condition{
		extensionInstalled(history, progressing), progressing, extensionAvailable(history),
		extensionDegraded(history, progressing), upgradeAvailable(history, facts.resolved),
	}
	for _, condition := range facts.resolved.Conditions {
		if condition.Type != v1.TypeUpgradeAvailable {
			conditions = append(conditions, condition)
		}
	}
	status.Conditions = slices.DeleteFunc(status.Conditions, func(old metav1.Condition) bool {
		return slices.Contains(ownConditions, old.Type) && meta.FindStatusCondition(conditions, old.Type) == nil
	})
	setConditions(&status.Conditions, extension.Generation, conditions...)
	return status
}

// saysOnlyStarting reports whether all that a status tells is that the only revision is on its way.
func saysOnlyStarting(status v1.ClusterExtensionStatus, history revision.History) bool {
	return len(history) == 1 && meta.FindStatusCondition(status.Conditions, v1.TypeProgressing).Message == startingMessage(history[0])
}

func activeRevisions(history revision.History) []v1.RevisionStatus {
	var active []v1.RevisionStatus
	if installed := history.Installed(); installed != nil {
		active = append(active, v1.RevisionStatus{Name: installed.Name})
	}
	// A revision's first status would cost a write here, and says nothing that Progressing does not.
	for _, rev := range slices.DeleteFunc(history.Live(), revision.HasSucceeded) {
		entry := v1.RevisionStatus{Name: rev.Name}
		for _, condition := range rev.Status.Conditions {
			if (condition.Type == v1.TypeAvailable || condition.Type == v1.TypeProgressing) && condition.Message != startingMessage(rev) {
				entry.Conditions = append(entry.Conditions, condition)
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
	rendering := strings.FieldsFunc(running.Annotations[v1.RenderWarningsAnnotation], func(r rune) bool { return r == '\n' })
	return slices.Concat(running.Status.Warnings, linesOf(running.Status.Held), running.Status.CheckWarnings, rendering)
}

// reasonFor returns the reason of Progressing for a problem.
func reasonFor(problem error) string {
	_, badConfig := errors.AsType[*render.ConfigError](problem)
	switch {
	case badConfig:
		return v1.ReasonInvalidConfiguration
	case errors.Is(problem, registry.ErrInvalidReference), errors.Is(problem, helm.ErrRefused):
		return v1.ReasonBlocked
	case errors.Is(problem, applier.ErrPulling):
		return v1.ReasonRollingOut
	default:
		return v1.ReasonRetrying
	}
}

func extensionProgressing(extension *v1.ClusterExtension, facts extensionFacts) metav1.Condition {
	outcome := facts.outcome
	newest := outcome.History.Live().Newest()
	switch {
	case extension.Spec.Rollout.Paused:
		return isFalse(v1.TypeProgressing, v1.ReasonPaused, pausedMessage(facts))
	case facts.problem != nil:
		return problemCondition(facts)
	case len(outcome.Withheld) > 0:
		return isTrue(v1.TypeProgressing, v1.ReasonRetrying, fmt.Sprintf("%s; waiting: %s", facts.frozen, strings.Join(outcome.Withheld, ", ")))
	case newest == nil || outcome.Deferred:
		return isTrue(v1.TypeProgressing, v1.ReasonRollingOut, "waiting for the checks of an earlier revision")
	case revision.IsPending(newest):
		return awaitingApproval(newest)
	}

	progressing := meta.FindStatusCondition(newest.Status.Conditions, v1.TypeProgressing)
	switch {
	case progressing == nil || progressing.ObservedGeneration != newest.Generation && !revision.HasSucceeded(newest) || progressing.Reason == v1.ReasonPaused:
		return isTrue(v1.TypeProgressing, v1.ReasonRollingOut, startingMessage(newest))
	case progressing.Reason != v1.ReasonSucceeded:
		return *progressing
	case outcome.RolledBack:
		return isFalse(v1.TypeProgressing, v1.ReasonRolledBack, fmt.Sprintf(
			"a rollout missed its deadline, so revision %d went back to %s; it stays until the bundle or config changes",
			newest.Spec.Revision, revision.Version(newest)))
	case extension.Spec.Rollout.PinnedRevision != 0:
		return isTrue(v1.TypeProgressing, v1.ReasonSucceeded, fmt.Sprintf(
			"%s; it is pinned to the bundle and config of revision %d", progressing.Message, extension.Spec.Rollout.PinnedRevision))
	default:
		return *progressing
	}
}

func problemCondition(facts extensionFacts) metav1.Condition {
	reason, message := reasonFor(facts.problem), facts.problem.Error()
	switch reason {
	case v1.ReasonInvalidConfiguration, v1.ReasonBlocked:
		return isFalse(v1.TypeProgressing, reason, message)
	case v1.ReasonRollingOut:
		return isTrue(v1.TypeProgressing, reason, message+": "+facts.resolved.Bundle.Reference)
	default:
		return isTrue(v1.TypeProgressing, reason, message)
	}
}

func pausedMessage(facts extensionFacts) string {
	message := "paused; clear spec.rollout.paused to go on"
	waiting := slices.Clone(facts.outcome.Withheld)
	if newest := facts.outcome.History.Live().Newest(); newest != nil && !revision.HasSucceeded(newest) {
		waiting = append(waiting, describe(newest))
	}
	if len(waiting) > 0 {
		message += "; waiting: " + strings.Join(waiting, ", ")
	}
	if facts.problem != nil {
		message += "; " + facts.problem.Error()
	}
	return message
}

func extensionInstalled(history revision.History, progressing metav1.Condition) metav1.Condition {
	if installed := resolve.BundleOf(history.Installed()); installed != nil {
		return isTrue(v1.TypeInstalled, v1.ReasonSucceeded, fmt.Sprintf("installed %s from %s", installed.Name, installed.Reference))
	}
	if needsAttention(progressing) {
		return isFalse(v1.TypeInstalled, v1.ReasonFailed, "no bundle is installed; the Progressing condition says why")
	}
	return isFalse(v1.TypeInstalled, v1.ReasonAbsent, "no bundle is installed yet")
}

func extensionAvailable(history revision.History) metav1.Condition {
	for _, rev := range []*v1.ClusterExtensionRevision{history.Installed(), history.Running()} {
		if rev == nil {
			continue
		}
		if available := meta.FindStatusCondition(rev.Status.Conditions, v1.TypeAvailable); available != nil && available.Reason != v1.ReasonRollingOut {
			return *available
		}
	}
	return isFalse(v1.TypeAvailable, v1.ReasonAbsent, "no bundle is installed")
}

func needsAttention(progressing metav1.Condition) bool {
	return slices.Contains([]string{
		v1.ReasonRetrying, v1.ReasonBlocked, v1.ReasonInvalidConfiguration, v1.ReasonProgressDeadlineExceeded, v1.ReasonRolledBack,
	}, progressing.Reason)
}

func extensionDegraded(history revision.History, progressing metav1.Condition) metav1.Condition {
	if running := history.Running(); running != nil && meta.IsStatusConditionTrue(running.Status.Conditions, v1.TypeDegraded) {
		return *meta.FindStatusCondition(running.Status.Conditions, v1.TypeDegraded)
	}
	if needsAttention(progressing) {
		return isTrue(v1.TypeDegraded, progressing.Reason, progressing.Message)
	}
	return isFalse(v1.TypeDegraded, v1.ReasonAsExpected, "")
}

func upgradeAvailable(history revision.History, resolved resolve.Result) metav1.Condition {
	if pending := history.Candidates().Last(revision.IsPending); pending != nil {
		return isTrue(v1.TypeUpgradeAvailable, v1.ReasonAwaitingApproval,
			fmt.Sprintf("version %s awaits approval as revision %d", revision.Version(pending), pending.Spec.Revision))
	}
	if condition := meta.FindStatusCondition(resolved.Conditions, v1.TypeUpgradeAvailable); condition != nil {
		return *condition
	}
	return isFalse(v1.TypeUpgradeAvailable, v1.ReasonUpToDate, "no newer version is known")
}
