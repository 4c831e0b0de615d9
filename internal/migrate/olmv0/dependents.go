package olmv0

import (
	"context"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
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
		switch {
		case other.GetUID() == s.UID || other.GetUID() == csv.UID:
		case isOwnedBy(other, s):
			found.add(codeOwnsOperator, cure, "its Subscription owns the %s %s of another operator", kind, other.GetName())
		case isOwnedBy(other, csv):
			found.add(codeOwnsOperator, cure, "its CSV owns the %s %s of another operator", kind, other.GetName())
		}
	}
	for _, other := range c.Subscriptions {
		check(v1alpha1.SubscriptionKind, &other)
	}
	for _, other := range c.CSVs {
		check("CSV", &other)
	}
	return found
}

// dependentsOf returns what has one of these owners, among the kinds that a bundle can hold, in a namespace or in none.
func dependentsOf(ctx context.Context, c client.Client, namespace string, owners ...metav1.Object) ([]metadata, error) {
	near, err := listAll(ctx, c, client.InNamespace(namespace))
	return where(near, func(candidate metadata) bool { return isOwnedBy(candidate, owners...) }), err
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
	var left []v1.ObjectIdentity
	for _, dependent := range dependents {
		id := move.IdentityOf(dependent)
		if find(d.saved, id) == nil {
			dependent.Labels, dependent.Annotations = nil, nil // The move changes only its owners.
			d.saved = append(d.saved, Saved{Left, headOf(dependent)})
		}
		if find(d.saved, id).Handling == Left {
			left = append(left, id)
		}
	}
	if len(left) > 0 {
		d.plan.Differences.Add("what OLMv0's objects own stays without that owner, so no uninstall will delete it: %s",
			move.FirstOf(left, 6, ", "))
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
	isOwner := func(reference metav1.OwnerReference) bool { return reference.UID == owner.GetUID() }
	return each(dependents, func(dependent metadata) error {
		if dependent.Labels[v1.OwnerNameLabel] == owner.GetName() && dependent.Namespace == m.Namespace {
			return nil // It is the extension's store.
		}
		return m.Edit(ctx, move.IdentityOf(dependent), func(live *object) {
			live.SetOwnerReferences(slices.DeleteFunc(live.GetOwnerReferences(), isOwner))
		})
	})
}

// relink points an object's owner references at today's owners of those names, and drops those that have none.
// An owner that has been created anew has another UID, and the garbage collector deletes what has no owner left.
func (m *Mover) relink(ctx context.Context, object metav1.Object) error {
	var owners []metav1.OwnerReference
	for _, owner := range object.GetOwnerReferences() {
		kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
		if strings.EqualFold(kind.Kind, crdKind) { // OLMv0 spells it in lower case on user roles.
			kind.Kind = crdKind
		}
		live, err := move.Get(ctx, m.Client, identity(kind, object.GetNamespace(), owner.Name))
		if err != nil {
			return err
		} else if live != nil && !move.IsDeleted(live) {
			owner.UID = live.GetUID()
			owners = append(owners, owner)
		}
	}
	object.SetOwnerReferences(owners)
	return nil
}
