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
