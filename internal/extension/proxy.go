package extension

import (
	"fmt"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// paceProxy keeps a new proxy from what runs until its turn, and then lets it overtake a rollout that is stuck.
func (d *Decision) paceProxy(facts Facts) {
	if hold := proxyTurn(facts); hold != nil {
		d.add(hold)
		if running := revision.TargetOf(facts.History.Running(), d.Targets); running != nil {
			running.KeepsProxy, running.Fallback = true, true
		}
		return
	}
	stuck := facts.stuckBeforeProxy(d.Targets)
	if stuck == nil {
		return
	}
	installed := facts.History.Installed()
	d.lead(revision.Target{
		Key: keyOf(revision.ContentOf(installed)), RolledBackFrom: facts.annotations(installed).RolledBackFrom,
	})
	d.add(&Hold{
		Gate: v1.GateProxyFirst, Reason: v1.ReasonRollingOut,
		Message: fmt.Sprintf("%s is stuck, so %s gets the new proxy first", Describe(stuck), revision.Version(installed)),
	})
	// The rollout needs no retry afterwards, but its failure still keeps the bundle from the policy's other extensions.
	d.Failures = slices.Clone(d.Failures)
	for i, known := range d.Failures {
		if known.covers(revision.ContentOf(stuck)) && !known.RolledBack && known.covers(d.Goal) {
			d.Failures[i].Interrupted = true
		}
	}
}

// proxyIsDue reports whether what runs lacks today's proxy, and has no revision yet that would bring it.
func (f Facts) proxyIsDue() bool {
	running := f.History.Running()
	return f.isSettled() && f.OtherProxy.Has(running) && f.History.Candidates().With(revision.ContentOf(running)) == nil
}

func proxyTurn(facts Facts) *Hold {
	if len(facts.Policies) == 0 || !facts.proxyIsDue() {
		return nil
	}
	if why, until := facts.notAdmitted(v1.ChangeProxy, facts.ProxyDigest); why != "" {
		return &Hold{Gate: v1.GateProxyTurn, Reason: v1.ReasonAwaitingTurn, Until: until, Message: "the proxy change " + why}
	}
	return nil
}

// proxyUnknown keeps a running extension's proxy while the cluster's settings are in doubt.
func proxyUnknown(facts Facts) *Hold {
	running, found := facts.History.Running(), facts.Installed
	wouldChange := facts.OtherProxy.Has(running) || running == nil && found != nil && found.OtherWorkloads
	if facts.ProxyDoubt == "" || !wouldChange {
		return nil
	}
	return &Hold{Gate: v1.GateProxyUnknown, Reason: v1.ReasonRetrying, Message: facts.ProxyDoubt}
}

// stuckBeforeProxy returns the rollout that should bring a new proxy to the installed pods, if it cannot reach them.
func (f Facts) stuckBeforeProxy(targets []revision.Target) *v1.ClusterExtensionRevision {
	installed := f.History.Installed()
	if f.UnderHelm || !f.OtherProxy.Has(installed) || f.mustRollBack() || f.isGivenUp() {
		return nil
	}
	good, unfinished := revision.ContentOf(installed), f.History.Live().Except(revision.HasSucceeded)
	wasTried := func(rev *v1.ClusterExtensionRevision) bool {
		content, checked := revision.ContentOf(rev), condition.Of(rev.Status.Conditions, v1.TypeValidated).Type != ""
		return content == targets[0].Content() && (revision.IsPending(rev) || checked && content != good)
	}
	if len(targets) > 0 && !targets[0].Fallback && !slices.ContainsFunc(unfinished, wasTried) {
		return nil // The goal has yet to be tried, and brings the proxy along.
	}
	change := unfinished.Last(func(rev *v1.ClusterExtensionRevision) bool {
		return revision.ContentOf(rev) != good && revision.HasBegun(rev)
	})
	// Once the installed bundle has begun to get the proxy it must finish, or the two would take turns for ever.
	isOvertaken := slices.Index(unfinished, unfinished.With(good)) > slices.Index(unfinished, change)
	if change == nil || !isStuckBeforePods(change) && !isOvertaken {
		return nil
	}
	if failed := f.heldFailure(revision.ContentOf(change)); failed != nil && failed.RolledBack {
		return nil // What overtakes it is its rollback, which brings the proxy along.
	}
	return change
}

func isStuckBeforePods(rev *v1.ClusterExtensionRevision) bool {
	reason := condition.Of(rev.Status.Conditions, v1.TypeProgressing).Reason
	return (reason == v1.ReasonRetrying || reason == v1.ReasonProgressDeadlineExceeded) &&
		slices.ContainsFunc(rev.Status.Phases, func(phase v1.PhaseStatus) bool {
			// A workload that cannot be written is not reached either.
			unwritten := phase.State == v1.PhaseWaiting || phase.State == v1.PhaseProgressing && reason == v1.ReasonRetrying
			return phase.Name == revision.WorkloadPhase && unwritten
		})
}
