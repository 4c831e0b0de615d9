package extension

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// frozenProxy keeps a running extension's proxy while the cluster's settings are in doubt.
func frozenProxy(facts Facts, _ revision.Aim) *Hold {
	if facts.Frozen == "" || !slices.Contains(facts.OtherProxy, facts.History.Running()) {
		return nil
	}
	return &Hold{Scope: OnEverything, Reason: v1.ReasonRetrying, Message: facts.Frozen}
}

// proxyFirst brings a new proxy to the installed pods when the rollout that would bring it is stuck before it reaches them.
func proxyFirst(facts Facts, aim revision.Aim) *Hold {
	installed := facts.History.Installed()
	if facts.UnderHelm || !slices.Contains(facts.OtherProxy, installed) || proxyTurn(facts, aim) != nil {
		return nil
	}
	via, unfinished := revision.ContentOf(installed), slices.DeleteFunc(facts.History.Live(), revision.HasSucceeded)
	if aim.Wanted != nil && !slices.ContainsFunc(unfinished, func(rev *v1.ClusterExtensionRevision) bool {
		tried := *aim.Wanted != via && meta.FindStatusCondition(rev.Status.Conditions, v1.TypeValidated) != nil
		return revision.ContentOf(rev) == *aim.Wanted && (tried || revision.IsPending(rev))
	}) {
		return nil // What is wanted has yet to be tried, and brings the proxy along.
	}
	change := unfinished.Last(func(rev *v1.ClusterExtensionRevision) bool {
		return revision.ContentOf(rev) != via && meta.IsStatusConditionTrue(rev.Status.Conditions, v1.TypeValidated)
	})
	// A detour that has begun must end, or the two would take turns for ever.
	detour := unfinished.Last(func(rev *v1.ClusterExtensionRevision) bool { return revision.ContentOf(rev) == via })
	if change == nil || !isStuckBeforePods(change) && (detour == nil || detour.Spec.Revision < change.Spec.Revision) {
		return nil
	}
	return &Hold{
		Scope: OnDetour, Reason: v1.ReasonRollingOut, Via: via,
		Message: fmt.Sprintf("%s is stuck, so %s gets the new proxy first", Describe(change), revision.Version(installed)),
	}
}

func isStuckBeforePods(rev *v1.ClusterExtensionRevision) bool {
	reason := condition.Of(rev.Status.Conditions, v1.TypeProgressing).Reason
	return (reason == v1.ReasonRetrying || reason == v1.ReasonProgressDeadlineExceeded) &&
		slices.ContainsFunc(rev.Status.Phases, func(phase v1.PhaseStatus) bool {
			// A workload that cannot be written is not reached either.
			return phase.Name == revision.WorkloadPhase && (phase.State == v1.PhaseWaiting || phase.State == v1.PhaseProgressing && reason == v1.ReasonRetrying)
		})
}
