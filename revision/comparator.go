package revision

import (
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
)

// Target is a revision that should exist if every target before it is held up.
type Target struct {
	// Key has no proxy hash until the applier has added today's.
	Key fingerprint.Key
	// Fallback is false only for the first target, and only if that is what the spec leads to.
	Fallback bool
	// Pending holds the revision until it is approved.
	Pending bool
	// KeepsProxy stands for the running revision as it is, while a new proxy must wait.
	KeepsProxy bool
	// Outdated means that an existing revision with this key no longer has the objects that a render gives.
	Outdated bool
	// Intent and RolledBackFrom go into the revision's annotations.
	Intent         Intent
	RolledBackFrom Content
	// Approvals are those of the revision that has this content already, and then any new ones.
	Approvals []v1.ApprovalRecord
}

// Content returns the target's bundle and config.
func (t Target) Content() Content {
	return Content{BundleDigest: t.Key.BundleDigest, ConfigHash: t.Key.ConfigHash}
}

// TargetOf returns the target that has a revision's bundle and config, or nil.
func TargetOf(rev *v1.ClusterExtensionRevision, targets []Target) *Target {
	for i := range targets {
		if targets[i].Content() == ContentOf(rev) {
			return &targets[i]
		}
	}
	return nil
}

// Decision is what to do to a history, in the order of its fields.
type Decision struct {
	// Wait is true when the outcome depends on checks that have not run yet. All else is then empty.
	Wait bool
	// Archive is the candidates that are no longer wanted, or are replaced by fresh ones.
	Archive History
	// Approve is a pending revision that needs no approval any more, or nil.
	Approve *v1.ClusterExtensionRevision
	// Create is the new revisions. The most wanted comes last, since the newest revision that passes its checks runs.
	Create []Target
	// Keep is the existing revisions that meet a target.
	Keep History
}

// Decide compares targets, the most wanted first, with the history.
//
// The first target always gets a revision. Each further one gets a revision only while all
// before it await approval or fail their checks; that is how a proxy change reaches the running
// bundle past a blocked upgrade.
func Decide(targets []Target, history History) Decision {
	running, candidates := history.Running(), history.Candidates()
	current := append(History{running}, candidates...).Only(HasKey)

	var decision Decision
	var floor int64
	for _, target := range slices.Backward(needed(targets, running, candidates)) {
		existing := current.Last(hasKey(target.Key))
		isInOrder := existing != nil && len(decision.Create) == 0 && existing.Spec.Revision > floor
		if !isInOrder || !meets(existing, target, history) {
			decision.Create = append(decision.Create, target)
			continue
		}
		floor = existing.Spec.Revision
		decision.Keep = append(decision.Keep, existing)
		if IsPending(existing) && !target.Pending {
			decision.Approve = existing
		}
	}

	for _, candidate := range candidates {
		targeted := slices.ContainsFunc(targets, func(target Target) bool { return target.Key == KeyOf(candidate) })
		if !slices.Contains(decision.Keep, candidate) && (!targeted || len(decision.Create) > 0) {
			decision.Archive = append(decision.Archive, candidate)
		}
	}

	// An active revision without a verdict may be about to run, or be running since before a restore.
	// One that no target wants is never checked, so there is nothing to wait for.
	awaited := func(candidate *v1.ClusterExtensionRevision) bool {
		target := TargetOf(candidate, targets)
		return target != nil && !target.Pending && !IsPending(candidate) && !failsChecks(candidate)
	}
	if len(decision.Create)+len(decision.Archive) > 0 && slices.ContainsFunc(candidates, awaited) {
		return Decision{Wait: true}
	}
	return decision
}

// meets reports whether an existing revision with a target's key can stand for it.
func meets(existing *v1.ClusterExtensionRevision, target Target, history History) bool {
	_, takesApprovals := newApprovals(existing, target)
	switch {
	case target.Outdated, !takesApprovals && !HasBegun(existing):
		return false
	case target.Pending && !IsPending(existing):
		return false // It has come to need approval, and an active revision cannot go back to Pending.
	case !HasSucceeded(existing):
		return true // A copy would start its rollout, or its checks, all over again.
	default:
		return target.Fallback || existing == history.Newest()
	}
}

// needed returns the distinct targets up to the first that is not held up.
func needed(targets []Target, running *v1.ClusterExtensionRevision, candidates History) []Target {
	var chain []Target
	for _, target := range targets {
		if slices.ContainsFunc(chain, func(earlier Target) bool { return earlier.Key == target.Key }) {
			continue
		}
		chain = append(chain, target)
		if !isHeldUp(target, running, candidates) {
			break
		}
	}
	return chain
}

func isHeldUp(target Target, running *v1.ClusterExtensionRevision, candidates History) bool {
	if target.Pending {
		return true
	}
	if existing := candidates.Last(hasKey(target.Key)); existing != nil {
		return failsChecks(existing)
	}
	if running == nil || KeyOf(running) == target.Key {
		return false
	}
	// A target that has no revision yet is taken to fail as its predecessor does.
	return slices.ContainsFunc(candidates, func(candidate *v1.ClusterExtensionRevision) bool {
		key := KeyOf(candidate)
		return failsChecks(candidate) && key.BundleDigest == target.Key.BundleDigest &&
			(key.ConfigHash == target.Key.ConfigHash || key.BundleDigest != running.Spec.Key.BundleDigest)
	})
}

func hasKey(key fingerprint.Key) func(*v1.ClusterExtensionRevision) bool {
	return func(rev *v1.ClusterExtensionRevision) bool { return KeyOf(rev) == key }
}
