package revision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// ChangeKinds are the values of the change-kind annotation.
var ChangeKinds = []string{
	"install", "upgrade", "downgrade", "rollback", "image",
	"config", "proxy", "renderer", "mirrors", "migration", "other",
}

// Change says in plain words how next differs from previous, which is nil for a first install,
// and which of ChangeKinds the first part of that is.
func Change(previous, next *v1.ClusterExtensionRevision) (kind, cause string) {
	if previous == nil {
		return "install", "install " + Version(next)
	}
	if !HasKey(previous) && Version(previous) == Version(next) {
		return "migration", "move in at " + Version(next)
	}
	if AnnotationsOf(next).ProxyFirst {
		return "proxy", proxyCause(previous, next) + "; " + Version(next) + " gets it first"
	}
	var causes []string
	add := func(partKind, part string) { kind, causes = cmp.Or(kind, partKind), append(causes, part) }
	from, to := previous.Spec.Key, next.Spec.Key
	if from.BundleDigest != to.BundleDigest {
		add(bundleChange(previous, next))
	}
	if HasKey(previous) && from.ConfigHash != to.ConfigHash {
		add("config", strings.TrimSuffix("config changed: "+next.Annotations[v1.ConfigKeysAnnotation], ": "))
	}
	if from.ProxyHash != to.ProxyHash {
		add("proxy", proxyCause(previous, next))
	}
	namespace := next.Annotations[v1.NamespaceAnnotation]
	before, oldMirrors := RendererOf(previous)
	after, newMirrors := RendererOf(next)
	switch {
	case len(causes) > 0:
		return kind, strings.Join(causes, "; ")
	case namespace != "" && !RunsIn(previous, namespace):
		return "config", "move to the namespace " + namespace
	case before != after:
		return "renderer", "renderer changed: " + after
	case oldMirrors != newMirrors:
		return "mirrors", "mirrors changed"
	case FailedVerification(previous):
		return "other", "verify " + Version(next) + " again"
	default:
		return "other", "stay at " + Version(next)
	}
}

// RunsIn reports whether a revision was rendered for a namespace. Those of earlier releases tell only by their workloads.
func RunsIn(rev *v1.ClusterExtensionRevision, namespace string) bool {
	if recorded := rev.Annotations[v1.NamespaceAnnotation]; recorded != "" {
		return recorded == namespace
	}
	return slices.ContainsFunc(Identities(rev), func(id v1.ObjectIdentity) bool {
		return id.Kind == "Deployment" && id.Namespace == namespace
	})
}

// MirrorsSeparator comes between a renderer's name and the hash of the mirrors by which it rewrites images, if it does.
const MirrorsSeparator = " mirrors="

// RendererOf returns those two parts of a revision's renderer annotation.
func RendererOf(rev *v1.ClusterExtensionRevision) (renderer, mirrors string) {
	renderer, mirrors, _ = strings.Cut(rev.Annotations[v1.RendererAnnotation], MirrorsSeparator)
	return renderer, mirrors
}

func bundleChange(previous, next *v1.ClusterExtensionRevision) (kind, cause string) {
	from, to := BundleOf(previous), BundleOf(next)
	step := from.Version + " → " + to.Version
	switch order := (History{previous, next}).Order().Compare(Version(previous), Version(next)); {
	case AnnotationsOf(next).Rollback:
		return "rollback", "rollback " + step
	case AreOtherPackages(*from, *to):
		return "other", fmt.Sprintf("replace %s %s with %s %s", from.Package, from.Version, to.Package, to.Version)
	case Version(previous) == Version(next):
		return "image", "new image for " + Version(next)
	case order > 0:
		return "downgrade", "downgrade " + step
	default:
		return "upgrade", "upgrade " + step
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
		return AnnotationsOf(running).Rollback
	}
	return history.good().WithBundle(bundleDigest) != nil && history.Order().Compare(version, Version(running)) <= 0
}
