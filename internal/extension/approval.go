package extension

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// approval holds another bundle under spec.rollout.approval: Manual, and one that has a risk under IfRisky.
// In every mode it holds a bundle that would replace an operator of which nothing is known, and a likely mistake.
func approval(facts Facts, goal revision.Content) *Hold {
	risky := len(facts.Next.Risks) > 0
	needed := facts.Unidentified && risky || facts.isLikelyMistake() ||
		facts.isReviewed() && (risky || facts.Extension.Spec.Rollout.Approval == v1.ApprovalManual)
	if !needed || facts.isApproved(goal) {
		return nil
	}
	return &Hold{Gate: v1.GateApproval, Reason: v1.ReasonAwaitingApproval, Message: "the new bundle will wait for approval"}
}

// isLikelyMistake is true for a downgrade that nobody asked for, as when a tag moves back; for one with no way back, as
// when an old backup is restored; and for another operator, as when a command names the wrong extension.
func (f Facts) isLikelyMistake() bool {
	installed, next := f.Installed, f.Next
	if installed == nil || f.UnderHelm {
		return f.isUnaskedDowngrade()
	}
	losesWayBack := !installed.Recorded && installed.Inputs == nil && f.Order.Compare(next.Version, installed.Version) < 0
	ranBefore := f.History.Worked().WithBundle(next.Digest()) != nil
	return f.isUnaskedDowngrade() || losesWayBack || revision.AreOtherPackages(installed.Bundle, next.Bundle) && !ranBefore
}

func (f Facts) isUnaskedDowngrade() bool {
	return f.Installed != nil && f.Order.Compare(f.Next.Version, f.Installed.Version) < 0 &&
		!f.wasAsked() && !wasEditedSinceInstall(f.Extension, f.History)
}

// isReviewed reports whether a change of bundle may need approval. A first install never does.
func (f Facts) isReviewed() bool {
	mode := f.Extension.Spec.Rollout.Approval
	isFirstInstall := f.Installed == nil && f.History.Running() == nil
	return (mode == v1.ApprovalManual || mode == v1.ApprovalIfRisky) && !isFirstInstall
}

// isApproved reports whether somebody has approved the goal, in the spec or on its revision.
func (f Facts) isApproved(goal revision.Content) bool {
	return f.isApprovedInSpec(goal) || f.wasActivated(goal)
}

func (f Facts) isApprovedInSpec(goal revision.Content) bool {
	return revision.IsApproved(f.Extension.Spec.Rollout, goal.BundleDigest, f.Next.Version, f.History)
}

// wasActivated reports whether somebody has set a Pending revision with this content to Active, or given it a record.
// That approval carries over to the same content with another proxy, and to nothing else.
func (f Facts) wasActivated(content revision.Content) bool {
	return slices.ContainsFunc(f.History.Candidates(), func(rev *v1.ClusterExtensionRevision) bool {
		return revision.ContentOf(rev) == content &&
			(!revision.IsPending(rev) && f.annotations(rev).NeedsApproval || len(revision.OwnApprovals(rev)) > 0)
	})
}

// wasReviewed reports whether a revision that has begun did so with somebody's approval.
func (f Facts) wasReviewed(rev *v1.ClusterExtensionRevision) bool {
	return f.annotations(rev).NeedsApproval || f.specApproves(rev, nil)
}

// specApproves reports whether approvedVersion names a revision's bundle, and no other in a history.
func (f Facts) specApproves(rev *v1.ClusterExtensionRevision, history revision.History) bool {
	return revision.IsApproved(f.Extension.Spec.Rollout, rev.Spec.Key.BundleDigest, revision.Version(rev), history)
}

// AwaitingApproval is Progressing for a Pending revision.
func AwaitingApproval(rev *v1.ClusterExtensionRevision) metav1.Condition {
	if !revision.AwaitsApproval(rev) {
		return condition.False(v1.TypeProgressing, v1.ReasonApproved, fmt.Sprintf(
			"%s is approved; `revisor status %s` says what it waits for", Describe(rev), rev.Labels[v1.OwnerNameLabel]))
	}
	how := "or set spec.rollout.approvedVersion: " + revision.Version(rev)
	if revision.AnnotationsOf(rev).VersionReused {
		how = "since approvedVersion cannot tell this image from another with the same version"
	}
	return condition.False(v1.TypeProgressing, v1.ReasonAwaitingApproval,
		fmt.Sprintf("%s awaits approval; run `revisor approve %s`, %s", Describe(rev), rev.Labels[v1.OwnerNameLabel], how))
}
