package extension

import (
	"fmt"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// One edit is one change. A config that came with an edit of the source may be meant only for the new bundle, as a
// patch of its image is, so it must not reach another.

// configWaits reports whether the spec's config must be kept from the running bundle.
// An upgrade that is merely on offer holds no config.
func (f Facts) configWaits() bool {
	running := f.running()
	if running.BundleDigest == "" || f.ConfigHash == "" || f.ConfigHash == running.ConfigHash || f.isPinned() {
		return false
	}
	if f.Next.Digest() == running.BundleDigest {
		return f.defersConfig(f.Next)
	}
	// With no record of the source, an edit cannot be told from an offer, and not knowing means wait.
	return f.hasOpenEdit() || f.annotations(f.History.Running()).Source == ""
}

// defersConfig reports whether an offer is a hop on the way to the bundle that the spec's config came with.
// A later edit of the config is a change of its own, and may be the cure for a hop that is blocked.
func (f Facts) defersConfig(offer Offer) bool {
	running := f.running()
	if len(offer.Path) < 2 || running.ConfigHash == "" || running.ConfigHash == f.ConfigHash {
		return false
	}
	var recorded bool
	for _, rev := range append(f.History.Candidates(), f.History.Running()) {
		if intent := f.annotations(rev); intent.Source == f.Source {
			if intent.LaterConfig == f.ConfigHash {
				return f.Order.Compare(offer.Version, intent.Destination) < 0
			}
			recorded = true
		}
	}
	return !recorded && (f.wasAsked() || f.annotations(f.History.Running()).Source == "")
}

// oneChange says that the config waits too.
func oneChange(facts Facts) *Hold {
	var message string
	switch next := facts.Next; {
	case facts.isPinned():
		return nil
	case facts.defersConfig(next):
		message = fmt.Sprintf("the new config waits for %s, where the upgrade ends", next.destination())
	case facts.configWaits():
		message = "the new config waits too, since it belongs to the change of source"
	default:
		return nil
	}
	return &Hold{Gate: v1.GateOneChange, Reason: v1.ReasonRollingOut, Message: message}
}
