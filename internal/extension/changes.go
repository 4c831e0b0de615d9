package extension

import (
	"cmp"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

const maxChangeMessage = 500

// changes is what the policies, and the ClusterProxy's count, go by.
func changes(facts Facts, plan Outcome, applied applier.Outcome, progress metav1.Condition) []v1.ChangeStatus {
	history := applied.History
	if history.Installed() == nil {
		return nil
	}
	proxy := v1.ChangeStatus{Kind: v1.ChangeProxy, State: v1.ChangeDone, Observed: facts.ProxyDigest, ID: facts.ProxyDigest}
	if slices.Contains(facts.OtherProxy, history.Installed()) {
		proxy.State = v1.ChangeHeld
	}
	if facts.proxyIsDue() && facts.isHealthy() && !plan.Withhold {
		proxy.State, proxy.Message = unrecorded(applied)
	}

	upgrade := v1.ChangeStatus{Kind: v1.ChangeUpgrade, State: v1.ChangeDone, Observed: facts.CatalogsDigest, ID: facts.Asked.BundleDigest}
	switch {
	case facts.Resolving && facts.isSettled() && !facts.wasEdited():
		upgrade.State = v1.ChangeResolving
	case facts.beginsUnasked(plan.Aim) && facts.isHealthy() && !plan.Withhold && !plan.Pending:
		upgrade.State, upgrade.Message = unrecorded(applied)
	case upgrade.ID != "" && upgrade.ID != history.Installed().Spec.Key.BundleDigest:
		upgrade.State = v1.ChangeHeld
	}

	if upgrade.ID != history.Installed().Spec.Key.BundleDigest {
		upgrade.Path = facts.Path
	}

	// What the revisions and the holds say comes before all that.
	settle := func(change v1.ChangeStatus, hold *Hold) v1.ChangeStatus {
		switch state, rev := trial(history, change.Kind); {
		case plan.Withhold:
		case state == v1.ChangeFailed:
			change.State, change.Message = state, failureOf(rev, progress)
		case state != "":
			change.State, change.Message = state, ""
		case hold != nil:
			if change.State, change.Message = hold.State, hold.Message; !hold.Until.IsZero() {
				change.Until = &metav1.Time{Time: hold.Until}
			}
		}
		if change.State == v1.ChangeDone {
			return v1.ChangeStatus{Kind: change.Kind, State: change.State, Observed: change.Observed}
		}
		change.Message = condition.Clip(change.Message, maxChangeMessage)
		change.Since = cmp.Or(facts.Extension.Status.Change(change.Kind).Since, new(metav1.NewTime(facts.Now).Rfc3339Copy()))
		return change
	}
	all := []v1.ChangeStatus{settle(proxy, plan.Hold(OnProxy))}
	if upgrade = settle(upgrade, plan.Hold(OnUpgrade)); upgrade.State != v1.ChangeDone || upgrade.Observed != "" {
		all = append(all, upgrade)
	}
	return all
}

// unrecorded is the state of a change that may go ahead, for as long as it has no revision.
func unrecorded(applied applier.Outcome) (v1.ChangeState, string) {
	if applied.Problem != nil && !kube.IsTransient(applied.Problem) && !errors.Is(applied.Problem, applier.ErrPulling) {
		return v1.ChangeFailed, applied.Problem.Error()
	}
	return v1.ChangeRollingOut, ""
}

func failureOf(rev *v1.ClusterExtensionRevision, progress metav1.Condition) string {
	if hasRetreated(rev) && !revision.IsStalled(rev) {
		return progress.Message
	}
	return cmp.Or(condition.Of(rev.Status.Conditions, v1.TypeStalled).Message, condition.Of(rev.Status.Conditions, v1.TypeDegraded).Message)
}
