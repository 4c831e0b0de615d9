package extension

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/revision"
)

// health sums up the other conditions as Ready, Reconciling and Stalled. An extension is ready while all that was asked
// of it runs and is well. An upgrade that merely is on offer changes nothing in that, or a GitOps tool would wait for a window.
func health(facts Facts, plan Outcome, history revision.History, conditions []metav1.Condition) []metav1.Condition {
	progress, degraded, available := condition.Of(conditions, v1.TypeProgressing), condition.Of(conditions, v1.TypeDegraded), condition.Of(conditions, v1.TypeAvailable)
	newest := history.Live().Last(func(rev *v1.ClusterExtensionRevision) bool { return !revision.IsPending(rev) })
	paused, met := progress.Reason == v1.ReasonPaused, isMet(facts, history)
	offerWaits := met && plan.Hold(OnBundle) != nil && facts.Problem == nil
	switch {
	case NeedsAttention(progress) && progress.Reason != v1.ReasonRetrying, errors.Is(facts.Problem, registry.ErrUnusable):
		return condition.Stalled.Conditions(progress.Reason, progress.Message)
	case newest != nil && revision.IsStalled(newest) && !paused && !facts.Resolving:
		stalled := condition.Of(newest.Status.Conditions, v1.TypeStalled)
		return condition.Stalled.Conditions(stalled.Reason, stalled.Message)
	case progress.Reason == v1.ReasonRollingOut, progress.Reason == v1.ReasonRetrying && !offerWaits:
		return condition.Reconciling.Conditions(progress.Reason, progress.Message)
	case !met && progress.Reason != v1.ReasonSucceeded:
		return condition.Waiting.Conditions(progress.Reason, progress.Message)
	case available.Status != metav1.ConditionTrue && paused:
		return condition.Waiting.Conditions(available.Reason, available.Message)
	case available.Status != metav1.ConditionTrue:
		return condition.Reconciling.Conditions(available.Reason, available.Message)
	case degraded.Status == metav1.ConditionTrue && degraded.Message != progress.Message && !paused:
		return condition.Reconciling.Conditions(degraded.Reason, degraded.Message)
	case progress.Reason != v1.ReasonSucceeded:
		return condition.Ready.Conditions(v1.ReasonSucceeded, "runs "+revision.Version(history.Installed())+"; "+progress.Message)
	}
	return condition.Ready.Conditions(v1.ReasonSucceeded, "runs "+revision.Version(history.Installed()))
}

// isMet reports whether every edit has rolled out.
func isMet(facts Facts, history revision.History) bool {
	installed := history.Installed()
	if installed == nil || slices.ContainsFunc(history.Live(), func(rev *v1.ClusterExtensionRevision) bool {
		return !revision.IsPending(rev) && rev.Spec.Revision > installed.Spec.Revision
	}) {
		return false
	}
	if pinned := facts.Extension.Spec.Rollout.PinnedRevision; pinned != 0 {
		return history.Number(pinned) != nil && revision.ContentOf(history.Number(pinned)) == revision.ContentOf(installed)
	}
	known := revision.IntentOf(installed).Source != ""
	return facts.Asked.ConfigHash == installed.Spec.Key.ConfigHash &&
		(facts.Asked.BundleDigest == installed.Spec.Key.BundleDigest || known && !facts.wasAsked())
}
