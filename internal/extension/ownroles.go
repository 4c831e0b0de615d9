package extension

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/revision"
)

// Earlier releases gave an operator that watches one other namespace no Role in its own. Its stored revisions get that
// Role only where this can neither restart a pod nor fail for want of rights.

// lackedRoles returns the names of the Roles that a revision has in a watched namespace, and not in the operator's own.
func lackedRoles(rev *v1.ClusterExtensionRevision, namespace string) sets.Set[string] {
	own, watched := sets.New[string](), sets.New[string]()
	if !revision.HasKey(rev) || !revision.RunsIn(rev, namespace) || rev.Spec.Source.MediaType != v1.MediaTypeRegistry {
		return own
	}
	for _, id := range revision.Identities(rev) {
		if id.Kind == "Role" && id.Namespace == namespace {
			own.Insert(id.Name)
		} else if id.Kind == "Role" {
			watched.Insert(id.Name)
		}
	}
	return watched.Difference(own)
}

// ReadsArchived reports whether lackedRoles needs an object of an archived revision, so that a cache must keep it.
func ReadsArchived(rev *v1.ClusterExtensionRevision, entry v1.PhaseObject) bool {
	if rev.Annotations[v1.ServiceAccountNameAnnotation] == "" {
		return false
	}
	id, _, _ := revision.Describe(entry) // One that cannot be read is of no kind.
	return id.Kind == "Role" || id.Kind == "Deployment"
}

// addOwnRoles has what runs rendered again if it lacks those Roles, or else says how to get them.
func (g *gatherer) addOwnRoles(ctx context.Context, usual renderer) {
	running, namespace := g.History.Running(), g.Extension.Spec.Namespace
	if g.Memo == nil || lackedRoles(running, namespace).Len() == 0 {
		return
	}
	cure := "set olmv0.permissions: true in the config"
	if g.Extension.Spec.ServiceAccount != nil {
		cure = "apply again what `revisor rbac` prints for it " +
			"with olmv0.permissions: true in the config, and then set that"
	} else {
		usual.addsOwnRoles = true
		again := g.Facts
		again.Renderer = usual
		next, err := Draft(ctx, g.Store, again, revision.ContentOf(running))
		if err != nil || next == running {
			return // The pass reports the error. If the draft is the same, a patch deletes the Roles.
		}
		if maps.Equal(deploymentsOf(running), deploymentsOf(next)) {
			g.Renderer = usual
			return
		}
	}
	g.warn("the operator lacks its permissions in its own namespace %q, where it may have to elect its leader; "+
		"its next upgrade adds them, or %s", namespace, cure)
}

func deploymentsOf(rev *v1.ClusterExtensionRevision) map[v1.ObjectIdentity]string {
	digests := map[v1.ObjectIdentity]string{}
	for _, entry := range revision.Entries(rev) {
		if id, digest, _ := revision.Describe(entry); id.Kind == "Deployment" {
			digests[id] = digest
		}
	}
	return digests
}

// withinGrantedRights leaves those Roles out of a bundle and config that have run without them under a service account.
// Nobody has granted it the right to write them, and a new proxy or a rollback must not wait for that.
func (r renderer) withinGrantedRights(
	objects []*unstructured.Unstructured, config applier.Config,
) []*unstructured.Unstructured {
	if r.extension.Spec.ServiceAccount == nil {
		return objects
	}
	namespace := r.extension.Spec.Namespace
	hash, _ := config.Hash() // It has been parsed.
	// A Role's name tells its bundle and its rules.
	lacked := sets.New[string]()
	for _, rev := range r.history.Only(revision.HasSucceeded) {
		if rev.Spec.Key.ConfigHash == hash {
			lacked = lacked.Union(lackedRoles(rev, namespace))
		}
	}
	return slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool {
		isRBAC := o.GetKind() == "Role" || o.GetKind() == "RoleBinding"
		return isRBAC && o.GetNamespace() == namespace && lacked.Has(o.GetName())
	})
}
