package olmv0

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/render"
)

// Move takes an operator from OLMv0, or goes on doing so. The CSV is gone before the extension's first write,
// so that the two never manage the operator at once. In between it runs as it is.
func (m *Mover) Move(ctx context.Context, r *Record) error {
	o := r.operator()
	return m.take(ctx, r, []step{
		{"", "saved OLMv0's records", m.reach(Begun)},
		{Begun, "", m.storeVariables},
		{Begun, "the controller can read the bundle", m.prepare},
		{Begun, "", m.holdNeighbours},
		{Begun, "", m.freeze},
		{Begun, "deleted the Subscription", m.unsubscribe},
		{Begun, "", m.reach(Leaving)},
		{Leaving, fmt.Sprintf("took OLMv0's marks off %d objects", len(r.Objects)), m.release},
		{Leaving, "deleted the CSV " + o.csv, m.deleteCSV},
		{Leaving, "", m.release}, // OLMv0 puts some back while it has the CSV.
		{Leaving, "", m.keepCondition},
		{Leaving, "", m.copyCertificates},
		{Leaving, "", m.adopt},
		{Leaving, "deleted what OLMv0 had generated", m.sweep},
		{Leaving, "", m.finish},
	})
}

// failurePatience is how long the controller may keep failing before a move is called off.
const failurePatience = 15 * time.Second

// prepare creates the catalog and the extension, paused. If the controller cannot render that, OLMv0 keeps the operator.
func (m *Mover) prepare(ctx context.Context, r *Record) error {
	if r.Catalog != nil {
		if err := m.ensure(ctx, r.Catalog.DeepCopy()); err != nil {
			return err
		}
	}
	extension, err := m.ensureExtension(ctx, r)
	if err != nil {
		return err
	}
	busy := time.Now()
	err = m.await(ctx, func() (string, error) {
		failure, waitsFor, err := m.rehearse(ctx, r, extension)
		if failure == "" {
			busy = time.Now()
		} else if time.Since(busy) > failurePatience {
			return "", errors.New("the controller cannot run it: " + failure)
		}
		return waitsFor, err
	})
	if err != nil && ctx.Err() == nil {
		return errors.Join(err, m.Undo(ctx, r))
	}
	return err
}

// rehearse says what a paused extension still lacks for its first revision, and whether that is a failure.
func (m *Mover) rehearse(ctx context.Context, r *Record, extension *v1.ClusterExtension) (failure, waitsFor string, _ error) {
	if r.Catalog != nil {
		var c v1.ClusterCatalog
		if err := m.Client.Get(ctx, client.ObjectKeyFromObject(r.Catalog), &c); err != nil {
			return "", "", err
		}
		if progress := condition.Of(c.Status.Conditions, v1.TypeProgressing); !meta.IsStatusConditionTrue(c.Status.Conditions, v1.TypeServing) {
			if progress.Reason == v1.ReasonRetrying || progress.Reason == v1.ReasonBlocked {
				failure = fmt.Sprintf("ClusterCatalog %s: %s", c.Name, progress.Message)
			}
			return failure, fmt.Sprintf("ClusterCatalog %s: %s", c.Name, cmp.Or(progress.Message, noAnswer)), nil
		}
	}
	var live v1.ClusterExtension
	if err := m.Client.Get(ctx, client.ObjectKeyFromObject(extension), &live); err != nil {
		return "", "", err
	}
	if pause := live.Status.Hold(v1.GatePause); pause != nil && len(pause.Withheld) > 0 || !live.Spec.Rollout.Paused {
		return "", "", nil
	}
	detail := condition.Of(live.Status.Conditions, v1.TypeProgressing).Message
	if live.Status.Hold(v1.GateRegistry) == nil {
		failure = detail
	}
	return failure, "the extension: " + cmp.Or(detail, noAnswer), nil
}

const noAnswer = "the controller has not answered yet; is it running?"

func (m *Mover) ensureExtension(ctx context.Context, r *Record) (*v1.ClusterExtension, error) {
	paused, live := r.Extension.DeepCopy(), &v1.ClusterExtension{}
	paused.Spec.Rollout.Paused = true
	if err := m.ensure(ctx, paused); err != nil {
		return nil, err
	}
	if err := m.Client.Get(ctx, client.ObjectKeyFromObject(paused), live); err != nil {
		return nil, err
	}
	if r.Stage == Begun && !r.isOf(live) {
		return nil, fmt.Errorf("someone else has created the extension %q meanwhile", live.Name)
	}
	return live, nil
}

func (r *Record) isOf(extension metav1.Object) bool {
	return extension.GetAnnotations()[MovedFromAnnotation] == r.Key().String()
}

func (m *Mover) holdNeighbours(ctx context.Context, r *Record) error {
	for _, name := range r.Held {
		if err := m.edit(ctx, identity(subscriptionType, r.Key().Namespace, name), func(s *unstructured.Unstructured) error {
			return unstructured.SetNestedField(s.Object, string(v1alpha1.ApprovalManual), "spec", "installPlanApproval")
		}); err != nil {
			return err
		}
	}
	return nil
}

// frozen is the reason for which OLMv0 neither checks nor reinstalls a CSV. Without it, OLMv0 would
// answer the end of the Subscription by rewriting the Deployment without its config.
const frozen = v1alpha1.CSVReasonComponentFailedNoRetry

func errChanged(id v1.ObjectIdentity) error {
	return fmt.Errorf("%s has changed since the move began; use --undo, and then move it anew", id)
}

func (m *Mover) freeze(ctx context.Context, r *Record) error {
	return m.editCSVStatus(ctx, r, func(csv *unstructured.Unstructured) error {
		if csv == nil || csv.GetUID() != r.CSV.GetUID() || csv.GetGeneration() != r.CSV.GetGeneration() {
			return errChanged(identityOf(r.CSV))
		}
		if phase := text(csv, "status", "phase"); phase != string(v1alpha1.CSVPhaseSucceeded) {
			return fmt.Errorf("the CSV is now %s; try again once it has succeeded", phase)
		}
		return setReason(csv, frozen, "Revisor is taking this operator over")
	})
}

func setReason(csv *unstructured.Unstructured, reason v1alpha1.ConditionReason, message string) error {
	return errors.Join(unstructured.SetNestedField(csv.Object, string(reason), "status", "reason"), unstructured.SetNestedField(csv.Object, message, "status", "message"))
}

// editCSVStatus gives change nil if there is no CSV.
func (m *Mover) editCSVStatus(ctx context.Context, r *Record, change func(*unstructured.Unstructured) error) error {
	return retry.RetryOnConflict(conflicts, func() error {
		csv, err := get(ctx, m.Client, identityOf(r.CSV))
		if err != nil {
			return err
		}
		changed := csv.DeepCopy()
		if err := change(changed); err != nil || csv == nil || text(csv, "status", "reason") == text(changed, "status", "reason") {
			return err
		}
		return m.Client.Status().Patch(ctx, changed, client.MergeFromWithOptions(csv, client.MergeFromWithOptimisticLock{}))
	})
}

func (m *Mover) unsubscribe(ctx context.Context, r *Record) error {
	namespace := r.Key().Namespace
	for _, name := range r.Offers {
		plan, err := get(ctx, m.Client, identity(planType, namespace, name))
		if err != nil {
			return err
		} else if plan != nil && isApproved(plan) {
			return errChanged(identityOf(plan))
		}
	}
	err := m.remove(ctx, identityOf(r.Subscription), func(s *unstructured.Unstructured) (bool, error) {
		same := func(field string) bool { return text(s, "status", field) == text(r.Subscription, "status", field) }
		if s.GetUID() != r.Subscription.GetUID() || s.GetGeneration() != r.Subscription.GetGeneration() || !same("installedCSV") || !same("currentCSV") {
			return false, errChanged(identityOf(s))
		}
		return true, nil
	})
	for _, name := range r.Offers {
		if err == nil {
			err = m.remove(ctx, identity(planType, namespace, name), always)
		}
	}
	// One that other Subscriptions own too is still theirs.
	ownerless := func(plan *unstructured.Unstructured) (bool, error) { return len(plan.GetOwnerReferences()) == 0, nil }
	for _, name := range r.Plans {
		if err == nil {
			err = m.remove(ctx, identity(planType, namespace, name), ownerless)
		}
	}
	return err
}

func isApproved(plan *unstructured.Unstructured) bool {
	approved, _, _ := unstructured.NestedBool(plan.Object, "spec", "approved")
	return approved
}

// keeper holds the fields of an OperatorCondition from which OLMv0 derives the operator's right to it, until Revisor has granted that.
const keeper = "revisor-migrate"

// release leaves nothing that the CSV's finalizer, the cleanup of its copies or the garbage collector would take along.
func (m *Mover) release(ctx context.Context, r *Record) error {
	o := r.operator()
	identities, err := o.findMarked(ctx, m.Client)
	if err != nil {
		return err
	}
	for _, saved := range r.Objects {
		identities = append(identities, identityOf(saved.Object))
	}
	csv, err := get(ctx, m.Client, identityOf(r.CSV))
	if err != nil {
		return err
	}
	for _, id := range distinct(identities) {
		if csv != nil && (id.Kind == crdKind || id.Kind == conditionKind) {
			continue // OLMv0 would put their marks back, and deletes neither by them.
		}
		if err := m.edit(ctx, id, func(object *unstructured.Unstructured) error {
			if owner := metav1.GetControllerOf(object); owner != nil && owner.Kind == conditionKind && !o.marks(object) {
				return nil // OLMv0 keeps it as it is for as long as that exists.
			}
			if o.unmark(object); id.Kind == conditionKind {
				renameManager(object, fieldManager, keeper)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// deleteCSV orphans what the operator itself has given to the CSV.
func (m *Mover) deleteCSV(ctx context.Context, r *Record) error {
	id := identityOf(r.CSV)
	// OLMv0 answers the end of a CSV that has a conversion webhook by turning conversion off.
	if err := m.edit(ctx, id, func(csv *unstructured.Unstructured) error {
		if text(csv, "status", "reason") != string(frozen) {
			return errChanged(id)
		}
		unstructured.RemoveNestedField(csv.Object, "spec", "webhookdefinitions")
		return nil
	}); err != nil {
		return err
	}
	if err := m.remove(ctx, id, always); err != nil {
		return err
	}
	// It has nothing left to do, and would hold the CSV for ever under an OLMv0 that is down.
	if err := m.edit(ctx, id, func(csv *unstructured.Unstructured) error {
		csv.SetFinalizers(slices.DeleteFunc(csv.GetFinalizers(), func(finalizer string) bool { return finalizer == cleanupFinalizer }))
		return nil
	}); err != nil {
		return err
	}
	return m.awaitEnd(ctx, id, "the garbage collector")
}

// keepCondition is for a race: OLMv0 may give an OperatorCondition back to a CSV that is about to go, and so to the garbage collector.
func (m *Mover) keepCondition(ctx context.Context, r *Record) error {
	for _, saved := range r.Objects {
		if saved.Handling == Adopted && saved.Object.GetKind() == conditionKind {
			object := saved.Object.DeepCopy()
			r.operator().unmark(object)
			return m.ensure(ctx, object, client.FieldOwner(keeper))
		}
	}
	return nil
}

func (m *Mover) adopt(ctx context.Context, r *Record) error {
	var extension *v1.ClusterExtension
	if err := retry.RetryOnConflict(conflicts, func() (err error) {
		if extension, err = m.ensureExtension(ctx, r); err != nil {
			return err
		}
		return kube.Edit(ctx, m.Client, extension, func() { extension.Spec.Rollout.Paused = false })
	}); err != nil {
		return err
	}
	if err := m.Follow(extension); err != nil {
		return err
	}
	if err := m.Client.Get(ctx, client.ObjectKeyFromObject(extension), extension); err != nil {
		return err
	}
	if extension.Status.Install == nil {
		return errors.New("the extension has not rolled out: " + condition.Of(extension.Status.Conditions, v1.TypeProgressing).Message)
	}
	return nil
}

// sweep deletes in reverse rollout order: webhooks, bindings, and then roles.
func (m *Mover) sweep(ctx context.Context, r *Record) error {
	o, conditionID := r.operator(), identity(render.OperatorConditionKind, r.CSV.GetNamespace(), r.CSV.GetName())
	unclaimed := func(object *unstructured.Unstructured) (bool, error) {
		return object.GetLabels()[v1.OwnerNameLabel] == "", nil
	}
	// First, since OLMv0 keeps a Role for it.
	if err := m.remove(ctx, conditionID, unclaimed); err != nil {
		return err
	}
	var keepsCondition bool
	if err := m.edit(ctx, conditionID, func(object *unstructured.Unstructured) error {
		keepsCondition = true
		unstructured.RemoveNestedField(object.Object, "spec", "deployments")
		unstructured.RemoveNestedField(object.Object, "spec", "serviceAccounts")
		return nil
	}); err != nil {
		return err
	}
	for _, saved := range slices.Backward(r.Objects) {
		if id := identityOf(saved.Object); saved.Handling == Superseded && (id.Name != o.csv || !keepsCondition) {
			if err := m.remove(ctx, id, unclaimed); err != nil {
				return err
			}
		}
	}
	plans, err := kube.ListMetadata(ctx, m.Client, planType, client.InNamespace(o.namespace), client.HasLabels{o.componentLabel()})
	for _, plan := range plans {
		err = errors.Join(err, m.edit(ctx, identityOf(plan), func(plan *unstructured.Unstructured) error {
			set := labels.Set(plan.GetLabels())
			delete(set, o.componentLabel())
			plan.SetLabels(set)
			return nil
		}))
	}
	if err != nil {
		return err
	}
	// Last, since OLMv0 brings it back while anything has its label.
	return m.remove(ctx, identity(operatorType, "", o.name()), always)
}

func (m *Mover) finish(ctx context.Context, r *Record) error {
	var extension v1.ClusterExtension
	if err := m.Client.Get(ctx, client.ObjectKeyFromObject(r.Extension), &extension); err != nil {
		return err
	}
	if back, err := get(ctx, m.Client, identityOf(r.Subscription)); err != nil {
		return err
	} else if back != nil {
		return fmt.Errorf("%s has come back; delete it with --cascade=orphan, and remove it from whatever made it", identityOf(back))
	}
	return m.save(ctx, r, Moved, kube.OwnedBy(&extension)...)
}
