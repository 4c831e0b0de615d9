package revision

import (
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Cause says in plain words how next differs from previous, which is nil for a first install.
func Cause(previous, next *v1.ClusterExtensionRevision) string {
	if previous == nil {
		return "install " + Version(next)
	}
	if !HasKey(previous) && Version(previous) == Version(next) {
		return "move in at " + Version(next)
	}
	var causes []string
	from, to := previous.Spec.Key, next.Spec.Key
	if from.BundleDigest != to.BundleDigest {
		causes = append(causes, bundleCause(previous, next))
	}
	if HasKey(previous) && from.ConfigHash != to.ConfigHash {
		causes = append(causes, "config changed")
	}
	if from.ProxyHash != to.ProxyHash {
		causes = append(causes, proxyCause(previous, next))
	}
	switch {
	case len(causes) > 0:
		return strings.Join(causes, "; ")
	case previous.Annotations[v1.RendererAnnotation] != next.Annotations[v1.RendererAnnotation]:
		return "renderer changed: " + next.Annotations[v1.RendererAnnotation]
	default:
		return "stay at " + Version(next)
	}
}

func bundleCause(previous, next *v1.ClusterExtensionRevision) string {
	step := Version(previous) + " → " + Version(next)
	switch order := compareVersions(Version(previous), Version(next)); {
	case next.Annotations[v1.RollbackAnnotation] == "true":
		return "rollback " + step
	case Version(previous) == Version(next):
		return "new image for " + Version(next)
	case order > 0:
		return "downgrade " + step
	default:
		return "upgrade " + step
	}
}

func proxyCause(previous, next *v1.ClusterExtensionRevision) string {
	// An annotation that was edited by hand only makes the cause less precise.
	from, _ := labels.ConvertSelectorToLabelsMap(previous.Annotations[v1.ProxyPartsAnnotation])
	to, _ := labels.ConvertSelectorToLabelsMap(next.Annotations[v1.ProxyPartsAnnotation])
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(labels.Merge(from, to))),
		func(name string) bool { return from[name] == to[name] })
	if len(changed) == 0 {
		return "proxy changed"
	}
	return "proxy changed: " + strings.Join(changed, ", ")
}

// IsRollback reports whether running this bundle means going back, or staying back, to one that ran before.
func IsRollback(bundleDigest, version string, history History) bool {
	running := history.Running()
	if running == nil {
		return false
	}
	if running.Spec.Key.BundleDigest == bundleDigest {
		return running.Annotations[v1.RollbackAnnotation] == "true"
	}
	return compareVersions(version, Version(running)) <= 0 &&
		slices.ContainsFunc(history, func(rev *v1.ClusterExtensionRevision) bool {
			return HasSucceeded(rev) && rev.Spec.Key.BundleDigest == bundleDigest
		})
}

// compareVersions takes a version that does not parse as 0.0.0.
func compareVersions(a, b string) int {
	left, _ := semver.ParseTolerant(a)
	right, _ := semver.ParseTolerant(b)
	return left.Compare(right)
}
