package revision

import (
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// NeedsApproval reports whether a revision with this content, whose bundle has this version, must be Pending.
// Under IfRisky it takes the bundle to have a risk.
// installedDigest stands in for the running bundle when its revision is gone; it is empty before the first install.
func NeedsApproval(rollout v1.RolloutConfig, content Content, version, installedDigest string, history History) bool {
	if rollout.Approval != v1.ApprovalManual && rollout.Approval != v1.ApprovalIfRisky {
		return false
	}
	if running := history.Running(); running != nil {
		if !HasKey(running) && Version(running) == version {
			return false // Moving in from OLMv1 at the same version is no change of bundle.
		}
		if running.Spec.Key.BundleDigest == content.BundleDigest {
			return false
		}
	} else if installedDigest == "" || installedDigest == content.BundleDigest {
		return false
	}
	// An approval carries over to the same content with another proxy, and to nothing else.
	if slices.ContainsFunc(history.Candidates(), func(rev *v1.ClusterExtensionRevision) bool {
		return !IsPending(rev) && ContentOf(rev) == content
	}) {
		return false
	}
	return !IsApproved(rollout, content.BundleDigest, version, history)
}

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
			return rev.Annotations[v1.VersionReusedAnnotation] == "true"
		}
		return HasKey(rev) && Version(rev) == version
	})
}

func sameVersion(approved, version string) bool {
	return approved != "" && (approved == version || approved == "v"+version)
}
