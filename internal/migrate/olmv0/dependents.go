package olmv0

import (
	"context"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Operators hang objects on OLMv0's, so that an uninstall takes those along. A move is no uninstall.

func isOwnedBy(object metav1.Object, owners ...metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(reference metav1.OwnerReference) bool {
		return slices.ContainsFunc(owners, func(owner metav1.Object) bool { return owner.GetUID() == reference.UID })
	})
}

// ownedOperators returns an obstacle for each record of another operator that a Subscription or its CSV owns.
// Such an operator installs others through OLMv0, and needs its own records for that.
func (c *Cluster) ownedOperators(s *v1alpha1.Subscription, csv *v1alpha1.ClusterServiceVersion) (found obstacles) {
	check := func(kind string, other metav1.Object) {
		const cure = "leave it with OLMv0, or remove that owner reference if the operator works without it"
		if isOwnedBy(other, s) {
			found.add(cure, "its Subscription owns the %s %s of another operator", kind, other.GetName())
		} else if isOwnedBy(other, csv) {
			found.add(cure, "its CSV owns the %s %s of another operator", kind, other.GetName())
		}
	}
	for i := range c.Subscriptions {
		if other := &c.Subscriptions[i]; other.UID != s.UID {
			check(v1alpha1.SubscriptionKind, other)
		}
	}
	for i := range c.CSVs {
		if other := &c.CSVs[i]; other.UID != csv.UID {
			check("CSV", other)
		}
	}
	return found
}

// dependentsOf returns what has one of these owners, among the kinds that a bundle can hold, in a namespace or in none.
func dependentsOf(ctx context.Context, c client.Client, namespace string, owners ...metav1.Object) ([]metadata, error) {
	objects, err := listAll(ctx, c, func(namespaced bool) [][]client.ListOption {
		if namespaced {
			return [][]client.ListOption{{client.InNamespace(namespace)}}
		}
		return [][]client.ListOption{nil}
	})
	return slices.DeleteFunc(objects, func(object metadata) bool { return !isOwnedBy(object, owners...) }), err
}

// findDependents saves what will lose an owner, so that an undo can give that back.
// Orphaning spares the dependents of other kinds and namespaces too.
func (d *draft) findDependents(ctx context.Context) error {
	owners := []metav1.Object{d.subscription}
	for _, s := range d.saved {
		if s.Handling == Superseded {
			owners = append(owners, s.Object)
		}
	}
	dependents, err := dependentsOf(ctx, d.Client, d.operator.namespace, owners...)
	var names []string
	for _, dependent := range dependents {
		id := identityOf(dependent)
		at := slices.IndexFunc(d.saved, func(s Saved) bool { return identityOf(s.Object) == id })
		if at < 0 {
			object := &unstructured.Unstructured{}
			object.SetGroupVersionKind(id.GroupVersionKind())
			object.SetNamespace(id.Namespace)
			object.SetName(id.Name)
			object.SetOwnerReferences(dependent.OwnerReferences)
			d.saved = append(d.saved, Saved{Left, object})
		}
		if at < 0 || d.saved[at].Handling == Left {
			names = append(names, id.String())
		}
	}
	if len(names) > 0 {
		d.plan.Notes.add("what OLMv0's objects own stays without that owner, so no uninstall will delete it: %s",
			firstOf(names, 6))
	}
	return err
}

// freeDependents takes an owner off what others have hung on it. That is for an extension, which cannot be deleted
// with orphaning, since its revisions would stay.
func (m *Mover) freeDependents(ctx context.Context, namespace string, owner metav1.Object) error {
	dependents, err := dependentsOf(ctx, m.Client, namespace, owner)
	if err != nil {
		return err
	}
	for _, dependent := range dependents {
		if dependent.Labels[v1.OwnerNameLabel] == owner.GetName() && dependent.Namespace == m.Namespace {
			continue // It is the extension's store.
		}
		if err := m.edit(ctx, identityOf(dependent), func(object *unstructured.Unstructured) error {
			isOwner := func(reference metav1.OwnerReference) bool { return reference.UID == owner.GetUID() }
			object.SetOwnerReferences(slices.DeleteFunc(object.GetOwnerReferences(), isOwner))
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// relink points an object's owner references at today's owners of those names, and drops those that have none.
// An owner that has been created anew has another UID, and the garbage collector deletes what has no owner left.
func (m *Mover) relink(ctx context.Context, object metav1.Object) error {
	var owners []metav1.OwnerReference
	for _, owner := range object.GetOwnerReferences() {
		live, err := get(ctx, m.Client, v1.ObjectIdentity{
			APIVersion: owner.APIVersion, Kind: canonicalKind(owner.Kind),
			Namespace: object.GetNamespace(), Name: owner.Name,
		})
		if err != nil {
			return err
		} else if live != nil && live.GetDeletionTimestamp() == nil {
			owner.UID = live.GetUID()
			owners = append(owners, owner)
		}
	}
	object.SetOwnerReferences(owners)
	return nil
}

func canonicalKind(kind string) string {
	if kind == "customresourcedefinition" {
		return crdKind
	}
	return kind
}
