package olmv0

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

// Move takes an operator from OLMv0, or goes on doing so. The CSV is gone before the extension's first write,
// so that the two never manage the operator at once. In between it runs as it is.
func (m *Mover) Move(ctx context.Context, r *Record) error {
	return m.take(ctx, r, []step{
		{"", "saved OLMv0's records", m.reach(move.Begun)},
		{move.Begun, "", m.storeVariables},
		{move.Begun, "the controller can read the bundle", m.prepare},
		{move.Begun, "", m.holdNeighbours},
		{move.Begun, "", m.freeze},
		{move.Begun, "deleted the Subscription", m.unsubscribe},
		{move.Begun, "", m.reach(move.Leaving)},
		{move.Leaving, "", m.holdNeighbours}, // An earlier release may have begun the move, and held none.
		{move.Leaving, fmt.Sprintf("took OLMv0's marks off %d objects", len(r.Objects)), m.release},
		{move.Leaving, "deleted the CSV " + r.CSV.GetName(), m.deleteCSV},
		{move.Leaving, "", m.release}, // OLMv0 puts some back while it has the CSV.
		{move.Leaving, "", m.keepCondition},
		{move.Leaving, "", m.copyCertificates},
		{move.Leaving, "", m.adopt},
		{move.Leaving, "deleted what OLMv0 had generated", m.sweep},
		{move.Leaving, "", m.finish},
	})
}

// prepare creates the catalog and the extension, paused. If the controller cannot render that, the move is undone.
func (m *Mover) prepare(ctx context.Context, r *Record) error {
	if r.Catalog != nil {
		if err := m.Ensure(ctx, r.Catalog.DeepCopy()); err != nil {
			return err
		}
	}
	if _, err := m.ensureExtension(ctx, r); err != nil {
		return err
	}
	err := m.AwaitRehearsal(ctx, func() (string, string, error) { return m.rehearse(ctx, r) })
	if err != nil && ctx.Err() == nil {
		return errors.Join(err, m.Undo(ctx, r))
	}
	return err
}

// rehearse says what a paused extension still lacks for its first revision, and whether that is a failure.
func (m *Mover) rehearse(ctx context.Context, r *Record) (failure, waitsFor string, _ error) {
	if r.Catalog != nil {
		var c v1.ClusterCatalog
		if err := m.Client.Get(ctx, client.ObjectKeyFromObject(r.Catalog), &c); err != nil {
			return "", "", err
		}
		progress := condition.Of(c.Status.Conditions, v1.TypeProgressing)
		if !meta.IsStatusConditionTrue(c.Status.Conditions, v1.TypeServing) {
			if progress.Reason == v1.ReasonRetrying || progress.Reason == v1.ReasonBlocked {
				failure = fmt.Sprintf("ClusterCatalog %s: %s", c.Name, progress.Message)
			}
			return failure, fmt.Sprintf("ClusterCatalog %s: %s", c.Name, cmp.Or(progress.Message, move.NoAnswer)), nil
		}
	}
	return m.Rehearse(ctx, r.Extension.Name)
}

func (m *Mover) ensureExtension(ctx context.Context, r *Record) (*v1.ClusterExtension, error) {
	paused, live := r.Extension.DeepCopy(), &v1.ClusterExtension{}
	paused.Spec.Rollout.Paused = true
	if err := m.Ensure(ctx, paused); err != nil {
		return nil, err
	}
	if err := m.Client.Get(ctx, client.ObjectKeyFromObject(paused), live); err != nil {
		return nil, err
	}
	if r.Stage == move.Begun && !r.isOf(live) {
		return nil, fmt.Errorf("someone else has created the extension %q meanwhile", live.Name)
	}
	return live, nil
}

func (r *Record) isOf(extension metav1.Object) bool {
	return extension.GetAnnotations()[MovedFromAnnotation] == r.Key().String()
}

// frozen is the reason for which OLMv0 neither checks nor reinstalls a CSV. Without it, OLMv0 would
// answer the end of the Subscription by rewriting the Deployment without its config.
const frozen = v1alpha1.CSVReasonComponentFailedNoRetry

func errChanged(id v1.ObjectIdentity) error {
	return fmt.Errorf("%s has changed since the move began; use --undo, and then move it anew", id)
}

// isUnchanged reports whether an object, which may be nil, is the one that was read before, with the same spec.
func isUnchanged(live *object, before metav1.Object) bool {
	return live != nil && live.GetUID() == before.GetUID() && live.GetGeneration() == before.GetGeneration()
}

func (m *Mover) freeze(ctx context.Context, r *Record) error {
	return retry.RetryOnConflict(move.Conflicts, func() error {
		csv, err := move.Get(ctx, m.Client, move.IdentityOf(r.CSV))
		switch {
		case !isUnchanged(csv, r.CSV):
			return cmp.Or(err, errChanged(move.IdentityOf(r.CSV)))
		case phaseOf(csv) != v1alpha1.CSVPhaseSucceeded:
			return fmt.Errorf("the CSV is now %s; try again once it has succeeded", phaseOf(csv))
		case isFrozen(csv):
			return nil
		}
		return m.setReason(ctx, csv, frozen, "Revisor is taking this operator over")
	})
}

func isFrozen(csv *object) bool { return text(csv, "status", "reason") == string(frozen) }

func phaseOf(csv *object) v1alpha1.ClusterServiceVersionPhase {
	return v1alpha1.ClusterServiceVersionPhase(text(csv, "status", "phase"))
}

func (m *Mover) setReason(ctx context.Context, csv *object, reason v1alpha1.ConditionReason, message string) error {
	set(csv, string(reason), "status", "reason")
	set(csv, message, "status", "message")
	return m.Client.Status().Update(ctx, csv)
}

func (m *Mover) unsubscribe(ctx context.Context, r *Record) error {
	for _, name := range r.Offers {
		id := r.beside(planType, name)
		plan, err := move.Get(ctx, m.Client, id)
		if err != nil || plan != nil && field(plan, "spec", "approved") == true {
			return cmp.Or(err, errChanged(id))
		}
	}
	var refusal error
	err := m.Remove(ctx, move.IdentityOf(r.Subscription), func(s *object) bool {
		refusal = m.noteOffers(ctx, r, s)
		return refusal == nil
	})
	if err := cmp.Or(err, refusal); err != nil {
		return err
	}
	if err := each(r.Offers, func(name string) error { return m.withdraw(ctx, r, name) }); err != nil {
		return err
	}
	return each(r.Plans, func(name string) error {
		// One that other Subscriptions own too is still theirs.
		isUnowned := func(plan *object) bool { return len(plan.GetOwnerReferences()) == 0 }
		return m.Remove(ctx, r.beside(planType, name), isUnowned)
	})
}

// keeper holds the fields from which OLMv0 derives the right to an OperatorCondition, until Revisor has granted that.
const keeper = "revisor-migrate"

// release leaves nothing that the CSV's finalizer, the cleanup of its copies or the garbage collector would take along.
func (m *Mover) release(ctx context.Context, r *Record) error {
	o := r.operator()
	identities, err := o.findMarked(ctx, m.Client)
	if err != nil {
		return err
	}
	for _, saved := range r.Objects {
		identities = append(identities, move.IdentityOf(saved.Object))
	}
	csv, err := move.Get(ctx, m.Client, move.IdentityOf(r.CSV))
	if err != nil {
		return err
	}
	return each(distinct(identities), func(id v1.ObjectIdentity) error {
		if csv != nil && (id.Kind == crdKind || id.Kind == conditionKind) {
			return nil // OLMv0 would put their marks back, and deletes neither by them.
		}
		return m.Edit(ctx, id, func(live *object) {
			if owner := metav1.GetControllerOf(live); owner != nil && owner.Kind == conditionKind && !o.marks(live) {
				return // OLMv0 keeps it as it is for as long as that exists.
			}
			if o.unmark(live); id.Kind == conditionKind {
				renameManager(live, fieldManager, keeper)
			}
		})
	})
}

// deleteCSV orphans what the operator itself has given to the CSV.
func (m *Mover) deleteCSV(ctx context.Context, r *Record) error {
	id := move.IdentityOf(r.CSV)
	// OLMv0 answers the end of a CSV that has a conversion webhook by turning conversion off.
	if err := m.WithLive(ctx, id, func(csv *object) error {
		if !isFrozen(csv) {
			return errChanged(id)
		}
		dropWebhooks := func() { delete(asMap(csv.Object["spec"]), "webhookdefinitions") }
		return client.IgnoreNotFound(kube.Edit(ctx, m.Client, csv, dropWebhooks))
	}); err != nil {
		return err
	}
	if err := m.Remove(ctx, id, move.Always); err != nil {
		return err
	}
	// It has nothing left to do, and would hold the CSV for ever under an OLMv0 that is down.
	if err := m.Edit(ctx, id, func(csv *object) { controllerutil.RemoveFinalizer(csv, cleanupFinalizer) }); err != nil {
		return err
	}
	return m.AwaitEnd(ctx, id, "the garbage collector", move.Always)
}

// keepCondition is for a race: OLMv0 may give an OperatorCondition back to a CSV that is about to take it along.
func (m *Mover) keepCondition(ctx context.Context, r *Record) error {
	saved := find(r.Objects, r.operator().condition())
	if saved == nil || saved.Handling != Adopted {
		return nil
	}
	wanted := saved.Object.DeepCopy()
	r.operator().unmark(wanted)
	return m.Ensure(ctx, wanted, client.FieldOwner(keeper))
}

func (m *Mover) adopt(ctx context.Context, r *Record) error {
	if _, err := m.ensureExtension(ctx, r); err != nil {
		return err
	}
	return m.RollOut(ctx, r.Extension.Name)
}

// sweep deletes in reverse rollout order: webhooks, bindings, and then roles.
func (m *Mover) sweep(ctx context.Context, r *Record) error {
	o := r.operator()
	isUnclaimed := func(live *object) bool { return live.GetLabels()[v1.OwnerNameLabel] == "" }
	// First, since OLMv0 keeps a Role for it.
	if err := m.Remove(ctx, o.condition(), isUnclaimed); err != nil {
		return err
	}
	var keepsCondition bool
	if err := m.Edit(ctx, o.condition(), func(live *object) {
		keepsCondition = true
		delete(asMap(live.Object["spec"]), "deployments")
		delete(asMap(live.Object["spec"]), "serviceAccounts")
	}); err != nil {
		return err
	}
	for _, saved := range slices.Backward(r.Objects) {
		if id := move.IdentityOf(saved.Object); saved.Handling == Superseded && (id.Name != o.csv || !keepsCondition) {
			if err := m.Remove(ctx, id, isUnclaimed); err != nil {
				return err
			}
		}
	}
	label := o.componentLabel()
	plans, err := kube.ListMetadata(ctx, m.Client, planType, client.InNamespace(o.namespace), client.HasLabels{label})
	unlabel := func(plan *object) { delete(asMap(field(plan, "metadata", "labels")), label) }
	for _, plan := range plans {
		err = errors.Join(err, m.Edit(ctx, move.IdentityOf(plan), unlabel))
	}
	if err != nil {
		return err
	}
	// Last, since OLMv0 brings it back while anything has its label.
	return m.Remove(ctx, identity(operatorType, "", o.name()), move.Always)
}

const comebackCure = "delete it with --cascade=orphan, and remove it from whatever made it"

func (m *Mover) finish(ctx context.Context, r *Record) error {
	var extension v1.ClusterExtension
	if err := m.Client.Get(ctx, client.ObjectKeyFromObject(r.Extension), &extension); err != nil {
		return err
	}
	if back, err := move.Get(ctx, m.Client, move.IdentityOf(r.Subscription)); err != nil {
		return err
	} else if back != nil {
		return fmt.Errorf("%s has come back; %s", move.IdentityOf(back), comebackCure)
	}
	return m.save(ctx, r, move.Moved, kube.OwnedBy(&extension)...)
}
