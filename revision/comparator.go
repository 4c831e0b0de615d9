package revision

import (
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
)

// Target is a revision that should exist if every target before it is held up.
type Target struct {
	Key fingerprint.Key
	// Fallback is false only for what the extension's spec asks for.
	Fallback bool
	// NeedsApproval holds the revision as Pending.
	NeedsApproval bool
	// Outdated means that an existing revision with this key no longer has the objects that a render gives.
	Outdated bool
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
	current := candidates
	if running != nil {
		current = append(History{running}, candidates...)
	}

	var decision Decision
	var floor int64
	for _, target := range slices.Backward(needed(targets, running, candidates)) {
		existing := current.Last(hasKey(target.Key))
		if existing == nil || target.Outdated || len(decision.Create) > 0 || existing.Spec.Revision <= floor ||
			!target.Fallback && existing != history.Newest() {
			decision.Create = append(decision.Create, target)
			continue
		}
		floor = existing.Spec.Revision
		decision.Keep = append(decision.Keep, existing)
		if IsPending(existing) && !target.NeedsApproval {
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
	if len(decision.Create)+len(decision.Archive) > 0 && slices.ContainsFunc(candidates, awaitsChecks) {
		return Decision{Wait: true}
	}
	return decision
}

// needed returns the distinct targets up to the first that is not held up.
func needed(targets []Target, running *v1.ClusterExtensionRevision, candidates History) []Target {
	var chain []Target
	for _, target := range targets {
		if slices.ContainsFunc(chain, func(earlier Target) bool { return earlier.Key == target.Key }) {
			continue
		}
		// A storage migration is a part of its change, whose config must not reach the running CRDs meanwhile.
		if len(chain) > 0 && running != nil && target.Key.ConfigHash != running.Spec.Key.ConfigHash &&
			slices.ContainsFunc(candidates, isMigrating) {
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
	if target.NeedsApproval {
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

func awaitsChecks(candidate *v1.ClusterExtensionRevision) bool {
	return HasKey(candidate) && !IsPending(candidate) && !failsChecks(candidate)
}
