package extension

import (
	"fmt"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/revision"
)

// freeze holds any content but what runs and what a rollback leads to, whoever has asked for it or approved it.
func freeze(facts Facts, content revision.Content) *Hold {
	var longest *v1.Freeze
	var name string
	for _, p := range facts.Policies {
		own := p.Freeze(facts.Extension.Name, facts.Now)
		if own != nil && (longest == nil || longest.Until != nil && (own.Until == nil || longest.Until.Before(own.Until))) {
			longest, name = own, p.Name
		}
	}
	if longest == nil || content.IsZero() || !facts.goesForward(content) {
		return nil
	}
	hold := &Hold{Gate: v1.GateFreeze, Reason: v1.ReasonFrozen, Message: fmt.Sprintf(
		"%s is held by a freeze of ClusterRolloutPolicy %s %s; to let it go now, add %s to that freeze's except",
		facts.describeChange(content), name, policy.DescribeFreeze(longest), facts.Extension.Name)}
	if longest.Until != nil {
		hold.Until = longest.Until.Time
	}
	return hold
}

// goesForward reports whether content is neither what runs nor a way back. A pin or a version can name anything, so
// only the history tells.
func (f Facts) goesForward(content revision.Content) bool {
	good := f.lastGood()
	switch {
	case content == f.running():
		return false
	case !revision.HasKey(good):
		return true
	case content == revision.ContentOf(good):
		return false
	case f.isPaced(content):
		return true // A tag that moves back is no rollback.
	}
	last := f.annotations(good)
	undoesLastChange := f.isPinned() && last.Origin == content.String() && !last.Rollback
	return !undoesLastChange && !f.History.RanBefore(content, good)
}

func (f Facts) describeChange(content revision.Content) string {
	switch {
	case f.isPinned():
		return fmt.Sprintf("the pin to revision %d, which is no rollback,", f.Extension.Spec.Rollout.PinnedRevision)
	case content.BundleDigest == f.running().BundleDigest:
		return "the new config"
	case f.running().BundleDigest == "":
		return "the install of " + f.Next.Version
	}
	return "the change to " + f.Next.Version
}

// addFreeze tells of a freeze once, though it may hold both an upgrade and a config.
func (d *Decision) addFreeze(hold *Hold) {
	if !slices.ContainsFunc(d.Holds, func(other Hold) bool { return other.Gate == v1.GateFreeze }) {
		d.add(hold)
	}
}
