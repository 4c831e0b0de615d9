package extension

import (
	"maps"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// A Loss is a requirement that an extension, at some version, would no longer have met.
type Loss struct{ Extension, Version, Requirement string }

// Losses returns what the other extensions would lack if one ran the revision next, or were uninstalled if that is nil.
// running holds each extension's running revision by its name. It is pure.
func Losses(
	running map[string]*v1.ClusterExtensionRevision, catalogs []catalog.Listed, name string,
	next *v1.ClusterExtensionRevision,
) (losses []Loss) {
	listed := func(rev *v1.ClusterExtensionRevision) catalog.Member {
		own, _ := memberOf(rev)
		identity := revision.BundleOf(rev)
		return own.Listed(entryIn(packageIn(catalogs, identity.Catalog, identity.Package), identity))
	}
	clusterOf := func(revisions map[string]*v1.ClusterExtensionRevision) catalog.Cluster {
		cluster := catalog.Cluster{}
		var objects []v1.ObjectIdentity
		for _, rev := range revisions {
			cluster.Installed = append(cluster.Installed, listed(rev))
			objects = append(objects, revision.Identities(rev)...)
		}
		// A CRD that outlasts its operator meets no need. This goes by names, since a CRD's manifest is in the store.
		cluster.Serves = func(api catalog.API) bool {
			return slices.ContainsFunc(objects, func(id v1.ObjectIdentity) bool { return kube.DefinesGroup(id, api.Group) })
		}
		return cluster
	}
	changed := maps.Clone(running)
	changed[name] = next
	if next == nil {
		delete(changed, name)
	}
	before, after := clusterOf(running), clusterOf(changed)
	for _, other := range slices.Sorted(maps.Keys(changed)) {
		if other != name {
			for _, requirement := range before.Loses(listed(changed[other]), after) {
				losses = append(losses, Loss{other, revision.Version(changed[other]), requirement})
			}
		}
	}
	return losses
}

// LeftRanges returns the entries of spec.dependsOn that an extension would no longer meet if it went back to the revision
// next, which may be nil. A gate holds any other change that would leave one.
func LeftRanges(all []v1.ClusterExtension, history revision.History, next *v1.ClusterExtensionRevision) (losses []Loss) {
	if next == nil || !revision.IsRollback(next.Spec.Key.BundleDigest, revision.Version(next), history) {
		return nil
	}
	name, from := next.Labels[v1.OwnerNameLabel], revision.Version(history.Running())
	for _, other := range all {
		for _, entry := range other.Spec.DependsOn {
			link := Link{Name: entry.Name, Range: entry.Version}
			if other.Status.Install != nil && link.Name == name && link.holds(from) && !link.holds(revision.Version(next)) {
				losses = append(losses, Loss{other.Name, other.Status.Install.Bundle.Version, link.String()})
			}
		}
	}
	return losses
}
