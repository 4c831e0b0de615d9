package olmv0

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/migrate/edits"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
	"github.com/revisor-k8s/revisor/revision"
)

// Undo gives an operator back to OLMv0, from any stage. It restores OLMv0's records instead of having it install
// anew, since an InstallPlan replaces the CRDs, and with them their conversion.
func (m *Mover) Undo(ctx context.Context, r *Record) error {
	if r.Stage == move.Leaving || r.Stage == move.Moved {
		if err := m.refuseOtherVersions(ctx, r); err != nil {
			return err
		}
		if err := each(r.holders, func(holder *Record) error { return m.saveHolds(ctx, holder) }); err != nil {
			return err
		}
		if err := m.save(ctx, r, move.Returning); err != nil {
			return err
		}
	}
	return m.take(ctx, r, []step{
		{move.Begun, "deleted the extension, which had changed nothing", m.deleteExtension},
		{move.Begun, "", m.resubscribe},
		{move.Begun, "", m.thaw},
		{move.Begun, "", m.liftRestraints},
		{move.Begun, "", m.dropVariables},
		{move.Begun, "", m.forget},

		{move.Returning, "deleted the extension, and left its objects", m.deleteExtension},
		{move.Returning, "", m.noteCertificates},
		{move.Returning, "", m.noteVariables},
		{move.Returning, "", m.reach(move.Restoring)},
		{move.Restoring, "", m.holdCSV},
		{move.Restoring, "restored the Subscription", m.resubscribe},
		{move.Restoring, "restored OLMv0's objects and marks", m.restore},
		{move.Restoring, "", m.reach(move.Returned)},
		{move.Returned, "", m.letGoOfCSV},
		{move.Returned, "", m.thaw},
		{move.Returned, "OLMv0 manages the CSV " + r.CSV.GetName(), m.awaitCSV},
		{move.Returned, "", m.liftRestraints},
		{move.Returned, "", m.restoreCopies},
		{move.Returned, "deleted what Revisor had generated", m.sweepOwn},
		{move.Returned, "", m.dropVariables},
		{move.Returned, "", m.forget},
	})
}

// refuseOtherVersions also sees an upgrade that has begun and not succeeded, which may have changed the CRDs.
func (m *Mover) refuseOtherVersions(ctx context.Context, r *Record) error {
	var revisions v1.ClusterExtensionRevisionList
	if err := m.Client.List(ctx, &revisions, client.MatchingLabels(v1.OwnerLabels(r.Extension.Name))); err != nil {
		return err
	}
	running := revision.NewHistory(revisions.Items).Running()
	if running != nil && revision.Version(running) != r.Version {
		return fmt.Errorf(`it has begun to run %s, and OLMv0's records are of %s; go back with "revisor rollback %s" first`,
			revision.Version(running), r.Version, r.Extension.Name)
	}
	return nil
}

func (m *Mover) deleteExtension(ctx context.Context, r *Record) error {
	id := move.IdentityOf(r.Extension)
	live, err := move.Get(ctx, m.Client, id)
	if live == nil || r.Stage == move.Begun && !r.isOf(live) {
		return err
	}
	if err := m.freeDependents(ctx, r.Key().Namespace, live); err != nil {
		return err
	}
	return m.Orphan(ctx, id)
}

// unreachable is a minKubeVersion that keeps a CSV Pending. A CSV cannot be created frozen,
// and one that OLMv0 installs before it has its Subscription loses its config.
const unreachable = "999.0.0"

func (m *Mover) holdCSV(ctx context.Context, r *Record) error {
	id, held := move.IdentityOf(r.CSV), r.CSV.DeepCopy()
	if err := m.AwaitEnd(ctx, id, "its finalizers", move.IsDeleted); err != nil {
		return err
	}
	set(held, unreachable, "spec", "minKubeVersion")
	if err := m.recreate(ctx, held); err != nil {
		return err
	}
	// A Subscription whose CSV OLMv0 has not seen would get an InstallPlan.
	return m.Await(ctx, func() (string, error) {
		csv, err := move.Get(ctx, m.Client, id)
		if csv == nil {
			return "", cmp.Or(err, fmt.Errorf("%s is gone again; is OLMv0 still installed?", id))
		} else if phaseOf(csv) == "" {
			return "OLMv0 to see the CSV; is it running?", nil
		}
		return "", nil
	})
}

// recreate makes one of OLMv0's records from its saved form, unless that is there.
func (m *Mover) recreate(ctx context.Context, saved *object) error {
	wanted := headOf(saved)
	wanted.Object["spec"] = saved.Object["spec"]
	if err := m.relink(ctx, wanted); err != nil {
		return err
	}
	return m.Ensure(ctx, wanted)
}

// resubscribe notes the bundle image on the Subscription, for a later move: its InstallPlan may be gone.
func (m *Mover) resubscribe(ctx context.Context, r *Record) error {
	wanted, csv := r.Subscription.DeepCopy(), r.CSV.GetName()
	set(wanted, r.Image, "metadata", "annotations", v1.BundleReferenceAnnotation)
	dropGeneratedBy(wanted)
	if err := m.recreate(ctx, wanted); err != nil {
		return err
	}
	return m.WithLive(ctx, move.IdentityOf(wanted), func(s *object) error {
		if text(s, "status", "installedCSV") != "" {
			return nil
		}
		s.Object["status"] = map[string]any{
			"installedCSV": csv, "currentCSV": csv,
			"state": string(v1alpha1.SubscriptionStateAtLatest), "lastUpdated": metav1.Now().ToUnstructured(),
		}
		return m.Client.Status().Update(ctx, s)
	})
}

func (m *Mover) thaw(ctx context.Context, r *Record) error {
	return m.WithLive(ctx, move.IdentityOf(r.CSV), func(csv *object) error {
		if !isFrozen(csv) || phaseOf(csv) != v1alpha1.CSVPhaseSucceeded {
			return nil
		}
		return m.setReason(ctx, csv, v1alpha1.CSVReasonInstallSuccessful, text(r.CSV, "status", "message"))
	})
}

func (m *Mover) letGoOfCSV(ctx context.Context, r *Record) error {
	return m.Edit(ctx, move.IdentityOf(r.CSV), func(csv *object) { set(csv, r.CSV.Object["spec"], "spec") })
}

// awaitCSV allows for an upgrade that OLMv0 begins at once.
func (m *Mover) awaitCSV(ctx context.Context, r *Record) error {
	return m.Await(ctx, func() (string, error) {
		s, err := move.Get(ctx, m.Client, move.IdentityOf(r.Subscription))
		if s == nil {
			return "", cmp.Or(err, errors.New("the Subscription is gone again; restore it"))
		}
		name := text(s, "status", "installedCSV")
		csv, err := move.Get(ctx, m.Client, r.beside(csvType, name))
		if csv == nil {
			return "OLMv0 to install the CSV " + name, err
		} else if phase := phaseOf(csv); phase != v1alpha1.CSVPhaseSucceeded {
			return fmt.Sprintf("OLMv0: the CSV %s is %s: %s", name, phase, text(csv, "status", "message")), nil
		}
		return "", nil
	})
}

// restore brings back what was saved, in rollout order. What was left comes last, since its owners must be there.
// Copies wait for their owner, which OLMv0 makes.
func (m *Mover) restore(ctx context.Context, r *Record) error {
	originals := where(r.Objects, func(saved Saved) bool { return !r.operator().isCopy(saved.Object) })
	theirs := where(originals, func(saved Saved) bool { return saved.Handling != Left })
	left := where(originals, func(saved Saved) bool { return saved.Handling == Left })
	return each(append(theirs, left...), func(saved Saved) error { return m.restoreOne(ctx, r, saved) })
}

// restoreCopies leaves out the namespaces that the operator no longer watches, and all if OLMv0 has upgraded it.
func (m *Mover) restoreCopies(ctx context.Context, r *Record) error {
	o := r.operator()
	copies := where(r.Objects, func(saved Saved) bool { return o.isCopy(saved.Object) })
	return each(copies, func(saved Saved) error {
		return m.Await(ctx, func() (string, error) {
			csv, err := move.Get(ctx, m.Client, move.IdentityOf(r.CSV))
			namespace := saved.Object.GetNamespace()
			if csv == nil || !slices.Contains(watched(csv), namespace) {
				return "", err
			}
			if copied, err := move.Get(ctx, m.Client, identity(csvType, namespace, o.csv)); copied == nil {
				return "OLMv0 to copy the CSV to the namespace " + namespace, err
			}
			return "", m.restoreOne(ctx, r, saved)
		})
	})
}

func (m *Mover) restoreOne(ctx context.Context, r *Record, saved Saved) error {
	wanted, id := saved.Object.DeepCopy(), move.IdentityOf(saved.Object)
	if err := m.relink(ctx, wanted); err != nil {
		return err
	}
	if err := m.replaceSecret(ctx, wanted); err != nil {
		return err
	}
	if _, hasContent := wanted.Object["data"]; hasContent || saved.Handling != Left && !holdsValues(wanted) {
		if err := m.Ensure(ctx, wanted.DeepCopy(), client.FieldOwner(fieldManager)); err != nil {
			return err
		}
	}
	return m.Edit(ctx, id, func(live *object) {
		stored := guard.StoredKeys(live, wanted)
		if saved.Handling == Adopted {
			revertAdoption(live, wanted)
		}
		disown(live, r.Extension.Name)
		renameManager(live, keeper, fieldManager)
		remark(live, wanted)
		restoreContent(live, wanted, stored)
	}, client.FieldOwner(fieldManager))
}

// revertAdoption puts back, in memory, the saved fields that Revisor has changed or removed.
// What others have written since stays.
func revertAdoption(live, saved *object) {
	isOthers := func(d edits.Difference) bool { return d.Live != nil && !d.IsOnlyRevisors() }
	former := &object{Object: installer.Merge(saved, saved, live, isOthers)}
	live.SetLabels(labels.Merge(live.GetLabels(), former.GetLabels()))
	live.SetAnnotations(labels.Merge(live.GetAnnotations(), former.GetAnnotations()))
	if holdsValues(saved) || saved.GetKind() == conditionKind {
		return // The record has no more of the first, and the second is the operator's to write.
	}
	delete(former.Object, "metadata")
	maps.Copy(live.Object, former.Object)
}

// restoreContent is for what OLMv0 would take as installed, or would not repair.
// stored are the keys of a Secret that others have added beside its certificate.
func restoreContent(live, saved *object, stored []string) {
	switch content := saved.Object; {
	case live.GetKind() == "Deployment" && content["spec"] != nil:
		live.Object["spec"] = content["spec"] // Its label with the spec's hash is back, so the spec must be too.
	case live.GetKind() == "Secret" && content["data"] != nil:
		data := maps.Clone(asMap(content["data"]))
		for _, key := range stored {
			data[key] = field(live, "data", key)
		}
		live.Object["data"] = data
		live.SetAnnotations(labels.Merge(live.GetAnnotations(), saved.GetAnnotations()))
	case content["webhooks"] != nil:
		live.Object["webhooks"] = content["webhooks"]
	}
}

// sweepOwn deletes what only the extension had, now that OLMv0's like is there.
func (m *Mover) sweepOwn(ctx context.Context, r *Record) error {
	name := r.Extension.Name
	labelled, err := listAll(ctx, m.Client, client.MatchingLabels(v1.OwnerLabels(name)))
	if err != nil {
		return err
	}
	for _, own := range slices.Backward(labelled) {
		id := move.IdentityOf(own)
		if !kube.IsWrittenByUs(own) {
			continue
		}
		if find(r.Objects, id) == nil && !isShared(own, name) {
			err = m.Remove(ctx, id, move.Always)
		}
		if err == nil { // It is still there if the guard has kept it.
			err = m.Edit(ctx, id, func(live *object) { disown(live, name) })
		}
		if err != nil {
			return err
		}
	}
	for _, c := range r.Certificates { // The extension may not have come to adopt the copy.
		if c.Ours != c.Theirs {
			err = errors.Join(err, m.Remove(ctx, r.beside(secretType, c.Ours), move.Always))
		}
	}
	return err
}

func (m *Mover) forget(ctx context.Context, r *Record) error {
	return guard.RemoveRecord(ctx, m.Client, &r.secret)
}

// Gone reports whether the record has been deleted, so that OLMv0 has the operator.
func (m *Mover) Gone(ctx context.Context, r *Record) bool {
	secret, err := move.Get(ctx, m.Client, identity(secretType, m.Namespace, recordName(r)))
	return secret == nil && err == nil
}
