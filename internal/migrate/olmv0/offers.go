package olmv0

import (
	"context"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

// An offer is an InstallPlan that awaits approval. A move causes some: once OLMv0 has forgotten an operator's needs,
// it offers the upgrades that those held back, in one InstallPlan for the whole namespace.

// mayBreakMoved reports whether an offer upgrades something that an operator needs which has left OLMv0.
func (c *Cluster) mayBreakMoved(offer v1alpha1.InstallPlan) bool {
	dependents := c.dependents()
	hasLeft := func(key client.ObjectKey) bool { return c.RecordOf(key) != nil }
	return slices.ContainsFunc(c.Subscriptions, func(s v1alpha1.Subscription) bool {
		return s.Namespace == offer.Namespace &&
			slices.Contains(offer.Spec.ClusterServiceVersionNames, s.Status.CurrentCSV) &&
			slices.ContainsFunc(dependents[client.ObjectKeyFromObject(&s)], hasLeft)
	})
}

// offersTo names today's offers for a Subscription that runs this CSV.
func (m *Mover) offersTo(ctx context.Context, s *object, running string) (names []string, _ error) {
	next := text(s, "status", "currentCSV")
	if next == running || running == "" {
		return nil, nil
	}
	var plans v1alpha1.InstallPlanList
	err := m.Client.List(ctx, &plans, client.InNamespace(s.GetNamespace()))
	for _, plan := range plans.Items {
		if !plan.Spec.Approved && slices.Contains(plan.Spec.ClusterServiceVersionNames, next) {
			names = append(names, plan.Name)
		}
	}
	return names, err
}

// noteOffers saves the offers that have come since the move was planned. Any other change of the Subscription fails.
func (m *Mover) noteOffers(ctx context.Context, r *Record, s *object) error {
	offers, err := m.offersTo(ctx, s, r.CSV.GetName())
	if err != nil {
		return err
	}
	differs := func(name string) bool { return text(s, "status", name) != text(r.Subscription, "status", name) }
	isUpgrading := differs("currentCSV") && text(s, "status", "currentCSV") != r.CSV.GetName() && len(offers) == 0
	if !isUnchanged(s, r.Subscription) || differs("installedCSV") || isUpgrading {
		return errChanged(move.IdentityOf(s))
	}
	added := where(offers, func(name string) bool { return !slices.Contains(r.Offers, name) })
	if len(added) == 0 {
		return nil
	}
	r.Offers = append(r.Offers, added...)
	return m.save(ctx, r, r.Stage)
}

// withdraw deletes an offer. OLMv0 then offers anew what is still due.
func (m *Mover) withdraw(ctx context.Context, r *Record, offer string) error {
	if err := m.stopWaiting(ctx, r, offer); err != nil {
		return err
	}
	isPending := func(plan *object) bool { return field(plan, "spec", "approved") != true }
	if err := m.Remove(ctx, r.beside(planType, offer), isPending); err != nil {
		return err
	}
	return m.stopWaiting(ctx, r, offer) // OLMv0 may have pointed them at it again.
}

// stopWaiting takes an offer out of each Subscription's status, since OLMv0 would wait for it for ever.
func (m *Mover) stopWaiting(ctx context.Context, r *Record, offer string) error {
	var subscriptions v1alpha1.SubscriptionList
	if err := m.Client.List(ctx, &subscriptions, client.InNamespace(r.Key().Namespace)); err != nil {
		return err
	}
	waiting := where(subscriptions.Items, func(s v1alpha1.Subscription) bool {
		return s.Status.InstallPlanRef != nil && s.Status.InstallPlanRef.Name == offer
	})
	return each(waiting, func(s v1alpha1.Subscription) error {
		id := r.beside(subscriptionType, s.Name)
		if err := m.Edit(ctx, id, dropGeneratedBy); err != nil {
			return err
		}
		return m.WithLive(ctx, id, func(live *object) error {
			if text(live, "status", "installPlanRef", "name") != offer {
				return nil
			}
			set(live, text(live, "status", "installedCSV"), "status", "currentCSV")
			for _, name := range []string{"installPlanRef", "installplan", "state", "conditions"} {
				unstructured.RemoveNestedField(live.Object, "status", name)
			}
			return m.Client.Status().Update(ctx, live)
		})
	})
}

// dropGeneratedBy is for a Subscription that names no InstallPlan. OLMv0 would look for the one in this annotation,
// and without it resolve nothing more in the namespace.
func dropGeneratedBy(s *object) {
	unstructured.RemoveNestedField(s.Object, "metadata", "annotations", generatedByAnnotation)
}
