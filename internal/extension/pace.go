package extension

import (
	"fmt"
	"slices"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/revision"
)

// isPaced reports whether the goal is an upgrade that has not begun, and that nobody has asked for or approved,
// or whose approval leaves the timing to the policies.
func (f Facts) isPaced(goal revision.Content) bool {
	return !goal.IsZero() && !f.isPinned() && f.isSettled() && !f.hasBegun(goal.BundleDigest) &&
		(!f.wasAsked() && !f.isApproved(goal) && !f.isRetried(goal) || f.leavesTiming(goal))
}

// window holds such an upgrade until every policy has a window open.
func window(facts Facts, goal revision.Content) (hold *Hold) {
	for _, p := range facts.Policies {
		open, until := p.Window(facts.Now)
		if !open && p.Invalid == nil && (hold == nil || until.After(hold.Until)) && facts.isPaced(goal) {
			hold = &Hold{Gate: v1.GateWindow, Reason: v1.ReasonAwaitingWindow, Until: until, Message: fmt.Sprintf(
				"the upgrade to %s waits for a window of ClusterRolloutPolicy %s, which opens %s", facts.Next.Version, p.Name, policy.Clock(until))}
		}
	}
	return hold
}

// turn holds such an upgrade until its policies admit it.
func turn(facts Facts, goal revision.Content) *Hold {
	if len(facts.Policies) == 0 || !facts.isPaced(goal) {
		return nil
	}
	why, until := facts.notAdmitted(v1.ChangeUpgrade, goal.BundleDigest)
	if proxyTurn(facts) != nil && !facts.hasRevision(goal.BundleDigest) { // The upgrade would bring the proxy along.
		why, until = "waits for the proxy change, which comes first", time.Time{}
	}
	if why == "" {
		return nil
	}
	return &Hold{
		Gate: v1.GateTurn, Reason: v1.ReasonAwaitingTurn, Until: until,
		Message: fmt.Sprintf("the upgrade to %s %s", facts.Next.Version, why),
	}
}

// notAdmitted says what a change waits for, or is "". It does not name the wave that is under way, or each wave would
// rewrite the status of all who wait. until is the end of a soak.
func (f Facts) notAdmitted(kind v1.ChangeKind, id string) (why string, until time.Time) {
	state, _ := f.trial(f.History, kind)
	if kind == v1.ChangeProxy && state != "" || f.hasBegunTrial(kind) {
		return "", until // What follows a change that is under way, or has failed, may be its cure.
	}
	// An extension that was broken before its upgrade holds no place, so its revision is the only sign of its turn.
	hadTurn := kind == v1.ChangeUpgrade && state == "" && f.hasRevision(id)
	for _, p := range f.Policies {
		haltedBy, soak := p.Status.Change(kind).HaltedBy, p.Status.Change(kind).Soak
		wave, _ := policy.WaveOf(f.Extension)
		switch admitted := hadTurn || p.Admits(f.Extension.Name, kind, id); {
		case p.Invalid != nil:
			return fmt.Sprintf("waits until ClusterRolloutPolicy %s is corrected: %v", p.Name, p.Invalid), until
		case admitted && (kind == v1.ChangeProxy || !f.haltedByOthers(p)):
		case len(haltedBy) > 0:
			return fmt.Sprintf("is halted under ClusterRolloutPolicy %s, since %s failed", p.Name,
				policy.Names(haltedBy)), until
		case soak != nil && soak.Wave == wave && soak.Until.After(f.Now):
			return fmt.Sprintf("waits for the soak before wave %d of ClusterRolloutPolicy %s, until %s", wave, p.Name,
				policy.Clock(soak.Until.Time)), soak.Until.Time
		default:
			return fmt.Sprintf("waits for its turn under ClusterRolloutPolicy %s, in wave %d", p.Name, wave), until
		}
	}
	return "", until
}

// haltedByOthers reports whether an upgrade has begun on another extension, has failed there, and halts the policy.
// One that only fails its checks takes no turn away: two of those would do so to each other for ever.
func (f Facts) haltedByOthers(p policy.Policy) bool {
	return slices.ContainsFunc(p.Status.FailedBundles, func(failed v1.FailedBundle) bool {
		return failed.Extension != f.Extension.Name &&
			slices.Contains(p.Status.Change(v1.ChangeUpgrade).HaltedBy, failed.Extension)
	})
}

// hasRevision reports whether a bundle has a revision that is active, and that no newer one has replaced.
func (f Facts) hasRevision(digest string) bool {
	return f.isBeingTried(func(tried revision.Content) bool { return tried.BundleDigest == digest })
}

func (f Facts) wasSoaking(kind v1.ChangeKind, at time.Time) bool {
	return slices.ContainsFunc(f.Policies, func(p policy.Policy) bool { return p.IsSoaking(f.Extension, kind, at) })
}
