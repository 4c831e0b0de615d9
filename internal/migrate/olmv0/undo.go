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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/revision"
)

// Undo gives an operator back to OLMv0, from any stage. It restores OLMv0's records instead of having it install anew,
// since an InstallPlan replaces the CRDs, and with them their conversion.
func (m *Mover) Undo(ctx context.Context, r *Record) error {
	if r.Stage == Leaving || r.Stage == Moved {
		if err := m.refuseOtherVersions(ctx, r); err != nil {
			return err
		}
		if err := m.save(ctx, r, Returning); err != nil {
			return err
		}
	}
	return m.take(ctx, r, []step{
		{Begun, "deleted the extension, which had changed nothing", m.deleteExtension},
		{Begun, "", m.resubscribe},
		{Begun, "", m.thaw},
		{Begun, "", m.dropVariables},
		{Begun, "", m.forget},

		{Returning, "deleted the extension, and left its objects", m.deleteExtension},
		{Returning, "", m.noteCertificates},
		{Returning, "", m.noteVariables},
		{Returning, "", m.reach(Restoring)},
		{Restoring, "", m.holdCSV},
		{Restoring, "restored the Subscription", m.resubscribe},
		{Restoring, "restored OLMv0's objects and marks", m.restore},
		{Restoring, "", m.reach(Returned)},
		{Returned, "", m.letGoOfCSV},
		{Returned, "OLMv0 manages the CSV " + r.CSV.GetName(), m.awaitCSV},
		{Returned, "", m.restoreCopies},
		{Returned, "deleted what Revisor had generated", m.sweepOwn},
		{Returned, "", m.dropVariables},
		{Returned, "", m.forget},
	})
}

// refuseOtherVersions also sees an upgrade that has begun and not succeeded, which may have changed the CRDs.
func (m *Mover) refuseOtherVersions(ctx context.Context, r *Record) error {
	var revisions v1.ClusterExtensionRevisionList
	if err := m.Client.List(ctx, &revisions, client.MatchingLabels(v1.OwnerLabels(r.Extension.Name))); err != nil {
		return err
	}
	if running := revision.NewHistory(revisions.Items).Running(); running != nil && revision.Version(running) != r.Version {
		return fmt.Errorf("it has begun to run %s, and OLMv0's records are of %s; go back with \"revisor rollback %s\" first", revision.Version(running), r.Version, r.Extension.Name)
	}
	return nil
}

func (m *Mover) deleteExtension(ctx context.Context, r *Record) error {
	id := identityOf(r.Extension)
	live, err := get(ctx, m.Client, id)
	if live == nil || r.Stage == Begun && !r.isOf(live) {
		return err
	}
	if err := m.freeDependents(ctx, r.Key().Namespace, live); err != nil {
		return err
	}
	if err := m.edit(ctx, id, func(extension *unstructured.Unstructured) error {
		return unstructured.SetNestedField(extension.Object, true, "spec", "uninstall", "orphan")
	}); err != nil {
		return err
	}
	if err := retry.RetryOnConflict(conflicts, func() error {
		extension, err := get(ctx, m.Client, id)
		if extension == nil || extension.GetDeletionTimestamp() != nil {
			return err
		}
		if orphan, _, _ := unstructured.NestedBool(extension.Object, "spec", "uninstall", "orphan"); !orphan {
			return fmt.Errorf("someone has cleared spec.uninstall.orphan of %s; stop whatever applies it", id)
		}
		return guard.RemoveRecord(ctx, m.Client, extension, client.Preconditions{
			UID: new(extension.GetUID()), ResourceVersion: new(extension.GetResourceVersion()),
		})
	}); err != nil {
		return err
	}
	return m.awaitEnd(ctx, id, "Revisor's controller")
}

// unreachable is a minKubeVersion that keeps a CSV Pending. A CSV cannot be created frozen,
// and one that OLMv0 installs before it has its Subscription loses its config.
const unreachable = "999.0.0"

func (m *Mover) holdCSV(ctx context.Context, r *Record) error {
	id := identityOf(r.CSV)
	if err := m.await(ctx, func() (string, error) {
		csv, err := get(ctx, m.Client, id)
		if csv != nil && csv.GetDeletionTimestamp() != nil {
			return "the end of the former CSV", nil
		}
		return "", err
	}); err != nil {
		return err
	}
	held := afresh(r.CSV)
	if err := unstructured.SetNestedField(held.Object, unreachable, "spec", "minKubeVersion"); err != nil {
		return err
	}
	if err := m.relink(ctx, held); err != nil {
		return err
	}
	if err := m.ensure(ctx, held); err != nil {
		return err
	}
	// A Subscription whose CSV OLMv0 has not seen would get an InstallPlan.
	return m.await(ctx, func() (string, error) {
		csv, err := get(ctx, m.Client, id)
		if csv == nil {
			return "", cmp.Or(err, fmt.Errorf("%s is gone again; is OLMv0 still installed?", id))
		} else if text(csv, "status", "phase") == "" {
			return "OLMv0 to see the CSV; is it running?", nil
		}
		return "", nil
	})
}

// afresh returns one of OLMv0's records as it can be created.
func afresh(saved *unstructured.Unstructured) *unstructured.Unstructured {
	object := saved.DeepCopy()
	object.Object = map[string]any{"apiVersion": saved.GetAPIVersion(), "kind": saved.GetKind(), "spec": object.Object["spec"]}
	object.SetNamespace(saved.GetNamespace())
	object.SetName(saved.GetName())
	object.SetLabels(saved.GetLabels())
	object.SetAnnotations(saved.GetAnnotations())
	object.SetOwnerReferences(saved.GetOwnerReferences())
	return object
}

// resubscribe notes the bundle image on the Subscription, for a later move: its InstallPlan may be gone.
func (m *Mover) resubscribe(ctx context.Context, r *Record) error {
	wanted, csv := afresh(r.Subscription), r.CSV.GetName()
	wanted.SetAnnotations(labels.Merge(wanted.GetAnnotations(), labels.Set{v1.BundleReferenceAnnotation: r.Image}))
	if err := m.relink(ctx, wanted); err != nil {
		return err
	}
	if err := m.ensure(ctx, wanted); err != nil {
		return err
	}
	return retry.RetryOnConflict(conflicts, func() error {
		s, err := get(ctx, m.Client, identityOf(r.Subscription))
		if s == nil || text(s, "status", "installedCSV") != "" {
			return err
		}
		s.Object["status"] = map[string]any{
			"installedCSV": csv, "currentCSV": csv, "state": string(v1alpha1.SubscriptionStateAtLatest), "lastUpdated": metav1.Now().ToUnstructured(),
		}
		return m.Client.Status().Update(ctx, s)
	})
}

func (m *Mover) thaw(ctx context.Context, r *Record) error {
	return m.editCSVStatus(ctx, r, func(csv *unstructured.Unstructured) error {
		if csv == nil || text(csv, "status", "reason") != string(frozen) || text(csv, "status", "phase") != string(v1alpha1.CSVPhaseSucceeded) {
			return nil
		}
		return setReason(csv, v1alpha1.CSVReasonInstallSuccessful, text(r.CSV, "status", "message"))
	})
}

func (m *Mover) letGoOfCSV(ctx context.Context, r *Record) error {
	if err := m.edit(ctx, identityOf(r.CSV), func(csv *unstructured.Unstructured) error {
		csv.Object["spec"] = r.CSV.DeepCopy().Object["spec"]
		return nil
	}); err != nil {
		return err
	}
	return m.thaw(ctx, r)
}

// awaitCSV allows for an upgrade that OLMv0 begins at once.
func (m *Mover) awaitCSV(ctx context.Context, r *Record) error {
	return m.await(ctx, func() (string, error) {
		s, err := get(ctx, m.Client, identityOf(r.Subscription))
		if s == nil {
			return "", cmp.Or(err, errors.New("the Subscription is gone again; restore it"))
		}
		name := text(s, "status", "installedCSV")
		csv, err := get(ctx, m.Client, identity(csvType, s.GetNamespace(), name))
		if csv == nil {
			return "OLMv0 to install the CSV " + name, err
		} else if phase := text(csv, "status", "phase"); phase != string(v1alpha1.CSVPhaseSucceeded) {
			return fmt.Sprintf("OLMv0: the CSV %s is %s: %s", name, phase, text(csv, "status", "message")), nil
		}
		return "", nil
	})
}

// restore brings back what was saved, in rollout order. What was left comes last, since its owners must be there.
// Copies wait for their owner, which OLMv0 makes.
func (m *Mover) restore(ctx context.Context, r *Record) error {
	var theirs, left []Saved
	for _, saved := range r.Objects {
		if saved.Handling == Left {
			left = append(left, saved)
		} else {
			theirs = append(theirs, saved)
		}
	}
	for _, saved := range slices.Concat(theirs, left) {
		if !r.operator().isCopy(saved.Object) {
			if err := m.restoreOne(ctx, r, saved); err != nil {
				return err
			}
		}
	}
	return nil
}

// restoreCopies leaves out the namespaces that the operator no longer watches, and all if OLMv0 has upgraded it.
func (m *Mover) restoreCopies(ctx context.Context, r *Record) error {
	o := r.operator()
	for _, saved := range r.Objects {
		if !o.isCopy(saved.Object) {
			continue
		}
		if err := m.await(ctx, func() (string, error) {
			csv, err := get(ctx, m.Client, identityOf(r.CSV))
			namespace := saved.Object.GetNamespace()
			if csv == nil || !slices.Contains(watched(csv), namespace) {
				return "", err
			}
			if copied, err := get(ctx, m.Client, identity(csvType, namespace, o.csv)); copied == nil {
				return "OLMv0 to copy the CSV to the namespace " + namespace, err
			}
			return "", m.restoreOne(ctx, r, saved)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mover) restoreOne(ctx context.Context, r *Record, saved Saved) error {
	wanted, id := saved.Object.DeepCopy(), identityOf(saved.Object)
	if err := m.relink(ctx, wanted); err != nil {
		return err
	}
	if err := m.replaceSecret(ctx, wanted); err != nil {
		return err
	}
	if _, hasContent := wanted.Object["data"]; hasContent || saved.Handling != Left && !holdsValues(wanted) {
		if err := m.ensure(ctx, wanted.DeepCopy(), client.FieldOwner(fieldManager)); err != nil {
			return err
		}
	}
	return m.edit(ctx, id, func(object *unstructured.Unstructured) error {
		stored := guard.StoredKeys(object, wanted)
		if saved.Handling == Adopted {
			revertAdoption(object, wanted)
		}
		disown(object, r.Extension.Name)
		renameManager(object, keeper, fieldManager)
		remark(object, wanted)
		restoreContent(object, wanted, stored)
		return nil
	}, client.FieldOwner(fieldManager))
}

// revertAdoption puts back, in memory, the saved fields that Revisor has changed or removed.
// What others have written since stays.
func revertAdoption(object, saved *unstructured.Unstructured) {
	former := withContent(saved, merge(saved, saved, object, func(d difference) bool {
		return d.live != nil && !d.isOnlyRevisors()
	}))
	object.SetLabels(labels.Merge(object.GetLabels(), former.GetLabels()))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), former.GetAnnotations()))
	if holdsValues(saved) || saved.GetKind() == conditionKind {
		return // The record has no more of the first, and the second is the operator's to write.
	}
	for field, value := range former.Object {
		if field != "metadata" {
			object.Object[field] = value
		}
	}
}

// restoreContent is for what OLMv0 would take as installed, or would not repair.
// stored are the keys of a Secret that others have added beside its certificate.
func restoreContent(object, saved *unstructured.Unstructured, stored []string) {
	switch object.GetKind() {
	case "Deployment": // Its label with the spec's hash is back, so the spec must be too.
		if spec := saved.Object["spec"]; spec != nil {
			object.Object["spec"] = spec
		}
	case "Secret":
		if data := maps.Clone(asMap(saved.Object["data"])); data != nil {
			for _, key := range stored {
				data[key] = asMap(object.Object["data"])[key]
			}
			object.Object["data"] = data
			object.SetAnnotations(labels.Merge(object.GetAnnotations(), saved.GetAnnotations()))
		}
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
		if webhooks := saved.Object["webhooks"]; webhooks != nil {
			object.Object["webhooks"] = webhooks
		}
	}
}

// sweepOwn deletes what only the extension had, now that OLMv0's like is there.
func (m *Mover) sweepOwn(ctx context.Context, r *Record) error {
	name := r.Extension.Name
	objects, err := listAll(ctx, m.Client, func(bool) [][]client.ListOption {
		return [][]client.ListOption{{client.MatchingLabels(v1.OwnerLabels(name))}}
	})
	if err != nil {
		return err
	}
	for _, object := range slices.Backward(objects) {
		id := identityOf(object)
		// Anyone can copy the labels.
		wrote := slices.ContainsFunc(object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == v1.FieldManager })
		wasTheirs := slices.ContainsFunc(r.Objects, func(s Saved) bool { return identityOf(s.Object) == id })
		if !wrote {
			continue
		}
		if !wasTheirs && !isShared(object, name) {
			err = m.remove(ctx, id, always)
		}
		if err == nil { // It is still there if the guard has kept it.
			err = m.edit(ctx, id, func(object *unstructured.Unstructured) error { disown(object, name); return nil })
		}
		if err != nil {
			return err
		}
	}
	for _, c := range r.Certificates { // The extension may not have come to adopt the copy.
		if c.Ours != c.Theirs {
			err = errors.Join(err, m.remove(ctx, secretID(r, c.Ours), always))
		}
	}
	return err
}

func (m *Mover) forget(ctx context.Context, r *Record) error {
	return guard.RemoveRecord(ctx, m.Client, &r.secret)
}

// Gone reports whether the record has been deleted, so that OLMv0 has the operator.
func (m *Mover) Gone(ctx context.Context, r *Record) bool {
	secret, err := get(ctx, m.Client, v1.ObjectIdentity{APIVersion: "v1", Kind: "Secret", Namespace: m.Namespace, Name: recordName(r)})
	return secret == nil && err == nil
}
