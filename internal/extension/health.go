package extension

import (
	"cmp"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/revision"
)

// health sums up the other conditions as Ready, Reconciling and Stalled. An extension is ready while all that was asked
// of it runs and is well. An upgrade that is merely on offer changes nothing in that, or a GitOps tool would wait for
// a window.
func (p pass) health(progress, available, degraded metav1.Condition) []metav1.Condition {
	newest := p.newestActive()
	paused, met := progress.Reason == v1.ReasonPaused, p.isMet()
	offerWaits := met && p.decision.Hold(v1.GateDependencies, v1.GateDependsOn, v1.GateUpgradeable) != nil && p.Problem == nil
	switch {
	case NeedsAttention(progress) && progress.Reason != v1.ReasonRetrying, needsMending(cmp.Or(p.Problem, p.applied.Problem)):
		return condition.Stalled.Conditions(progress.Reason, progress.Message)
	case newest != nil && revision.IsStalled(newest) && !paused && !p.Resolving:
		stalled := condition.Of(newest.Status.Conditions, v1.TypeStalled)
		return condition.Stalled.Conditions(stalled.Reason, stalled.Message)
	case (progress.Reason == v1.ReasonRollingOut || progress.Reason == v1.ReasonRetrying) && !offerWaits:
		return condition.Reconciling.Conditions(progress.Reason, progress.Message)
	case p.awaitsVerdict() && !paused && (met || progress.Reason == v1.ReasonVerifying):
		return condition.Reconciling.Conditions(v1.ReasonVerifying, watchCondition(p.after.Installed()).Message)
	case (!met || p.awaitsVerdict()) && progress.Reason != v1.ReasonSucceeded:
		return condition.Waiting.Conditions(progress.Reason, progress.Message)
	case available.Status != metav1.ConditionTrue && paused:
		return condition.Waiting.Conditions(available.Reason, available.Message)
	case available.Status != metav1.ConditionTrue:
		return condition.Reconciling.Conditions(available.Reason, available.Message)
	case degraded.Status == metav1.ConditionTrue && degraded.Message != progress.Message && !paused:
		return condition.Reconciling.Conditions(degraded.Reason, degraded.Message)
	case progress.Reason != v1.ReasonSucceeded:
		return condition.Ready.Conditions(v1.ReasonSucceeded,
			"runs "+revision.Version(p.after.Installed())+"; "+progress.Message)
	}
	return condition.Ready.Conditions(v1.ReasonSucceeded, "runs "+revision.Version(p.after.Installed()))
}

// needsMending reports whether a problem is the bundle's own. It is tried again all the same: a tag may move, and a
// chart's templates may be waiting for something in the cluster.
func needsMending(problem error) bool {
	_, inTemplates := errors.AsType[*chart.Error](problem)
	return inTemplates || errors.Is(problem, registry.ErrUnusable)
}

// isMet reports whether every edit has rolled out.
func (p pass) isMet() bool {
	installed := p.after.Installed()
	if installed == nil || p.newestActive() != installed {
		return false
	}
	if p.isPinned() {
		return p.decision.Goal == revision.ContentOf(installed)
	}
	hasAskedBundle := p.Next.Digest() == installed.Spec.Key.BundleDigest || !p.wasAsked()
	return hasAskedBundle && p.ConfigHash == installed.Spec.Key.ConfigHash
}
