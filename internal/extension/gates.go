package extension

import (
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// Hold is why an extension does not go straight to its goal.
type Hold struct {
	Gate v1.Gate
	// Reason is for Progressing, and Message says what ends the hold.
	Reason, Message string
	// Until is when the hold ends by itself, or zero.
	Until time.Time
	// Blocks is true for a fault that somebody must mend, as against a wait that was arranged.
	Blocks bool
}

// A gate returns what keeps an extension from its goal, or nil.
type gate func(facts Facts, goal revision.Content) *Hold

// bundleGates stand before a change of bundle, in the order in which they are asked.
var bundleGates = []gate{
	unrecorded, dependencies, dependsOn, upgradeable, helmDowngrade, verification, approval, freeze, minAge,
	dependenciesReady, window, turn,
}

// firstHold asks the gates, and stops at the first that is closed.
func firstHold(facts Facts, goal revision.Content) *Hold {
	if hold := helmLimits(facts, goal); hold != nil {
		return hold
	}
	if goal.IsZero() || facts.isPinned() {
		return freeze(facts, goal) // A pin is a rollback, which waits for nothing, unless it leads forward.
	}
	if hold := failure(facts, goal); hold != nil {
		return hold
	}
	if goal.BundleDigest == facts.running().BundleDigest {
		return freeze(facts, goal)
	}
	for _, gate := range bundleGates {
		if hold := gate(facts, goal); hold != nil {
			return hold
		}
	}
	return nil
}

func pause(facts Facts) *Hold {
	if !facts.Extension.Spec.Rollout.Paused {
		return nil
	}
	return &Hold{Gate: v1.GatePause, Reason: v1.ReasonPaused, Message: "paused; clear spec.rollout.paused to go on"}
}
