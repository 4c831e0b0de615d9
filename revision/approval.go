package revision

import (
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// IsApproved reports whether approvedVersion names this bundle, and no other.
func IsApproved(rollout v1.RolloutConfig, bundleDigest, version string, history History) bool {
	return rollout.ApprovedVersion != "" && rollout.ApprovedVersion == bundleDigest ||
		sameVersion(rollout.ApprovedVersion, version) && !VersionReused(bundleDigest, version, history)
}

// VersionReused reports whether another image has been offered under this bundle's version, as when a tag moves.
// A version then no longer says which content is meant.
func VersionReused(bundleDigest, version string, history History) bool {
	return slices.ContainsFunc(history, func(rev *v1.ClusterExtensionRevision) bool {
		if rev.Spec.Key.BundleDigest == bundleDigest {
			return AnnotationsOf(rev).VersionReused
		}
		return HasKey(rev) && Version(rev) == version
	})
}

func sameVersion(approved, version string) bool {
	return approved != "" && (approved == version || approved == "v"+version)
}

// OwnApprovals returns those that were given on a revision, which may be nil. Unlike approvedVersion, they cannot be
// taken back.
func OwnApprovals(rev *v1.ClusterExtensionRevision) []v1.ApprovalRecord {
	if rev == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(rev.Spec.Approvals), func(a v1.ApprovalRecord) bool { return a.ApprovedVersion != "" })
}

// AwaitsApproval reports whether rev is Pending for want of an approval, and not for another gate.
func AwaitsApproval(rev *v1.ClusterExtensionRevision) bool {
	return IsPending(rev) && len(rev.Spec.Approvals) == 0 && !AnnotationsOf(rev).Held
}

// newApprovals returns those of a target that its revision lacks. If one names a user, ok is false: only that user may
// add it to a revision that exists.
func newApprovals(rev *v1.ClusterExtensionRevision, target Target) (added []v1.ApprovalRecord, ok bool) {
	added = target.Approvals[min(len(rev.Spec.Approvals), len(target.Approvals)):]
	return added, !slices.ContainsFunc(added, func(a v1.ApprovalRecord) bool { return a.User != "" })
}
