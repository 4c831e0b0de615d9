package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// replace deletes an object that has refused its manifest, if that is safe, and the manifest could then be created.
// What must serve meanwhile is first claimed for the extension.
func (w *Writer) replace(ctx context.Context, r Request, refusal error) error {
	if !revision.MayReplace(r.Existing.Kind) {
		return refusal
	}
	r.Manifest = cmp.Or(r.Successor, r.Manifest)
	current, err := w.Inventory.Body(ctx, r.Existing)
	if err != nil {
		return err
	}
	if err := w.trySuccessor(ctx, r, current); err != nil {
		return err
	}
	theirs, err := w.additionsTo(ctx, r, current)
	if err != nil {
		return err
	}
	if len(theirs.Spec) > 0 {
		return KeptError{refusal, "it is not replaced, since that would lose what others have set: " +
			guard.ListKeys(theirs.Spec) + "; put that in spec.config, or remove it from the object"}
	}
	err = w.Judge(ctx, r.Existing, r.Manifest)
	if errors.As(err, new(DataError)) {
		why := err.Error()
		if guard.HoldsValues(r.Existing.Kind) {
			why += "; to keep it, pause the extension, create the object anew as the revision has it but with those " +
				"values, and resume"
		}
		return KeptError{refusal, why}
	}
	if err == nil && r.Existing.Kind == kube.Deployment {
		err = w.RetainPods(ctx, kube.Write{Extension: r.Extension, DryRun: r.DryRun}, r.Existing)
	}
	if err != nil || r.DryRun {
		return err
	}
	if r.Existing.Kind.Group == kube.ClusterRole.Group {
		// An account that is limited to the bundle's names does without.
		if err := w.copyBinding(ctx, r, current); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	w.carried.Store(r.carryKey(), theirs)
	return w.Remove(ctx, r.Extension, r.Existing, r.Manifest)
}

// DataError is the guard's reason not to replace an object.
type DataError string

func (d DataError) Error() string { return "it is not replaced, since " + string(d) + "; back that up" }

func dataErrorOf(verdict guard.Verdict, err error) error {
	if err == nil && verdict.Keeps() {
		return DataError(verdict.Why)
	}
	return err
}

// Judge returns an error for an object that holds data which its successor, if it has one, lacks.
func (w *Writer) Judge(ctx context.Context, object *inventory.Object, successor *unstructured.Unstructured) error {
	return dataErrorOf(w.Guard.Begin(guard.Scope{Cause: guard.Replacement}).Judge(ctx, object.ForGuard(successor)))
}

// Remove deletes an object to make way for another, unless Judge would refuse.
func (w *Writer) Remove(
	ctx context.Context, extension *v1.ClusterExtension, object *inventory.Object, successor *unstructured.Unstructured,
) error {
	removal := w.Guard.Begin(guard.Scope{Cause: guard.Replacement})
	target := object.ForGuard(successor)
	// While a certificate's Secret is absent or its Certificate lingers, the former provider may issue one that no
	// caller trusts.
	target.AtOnce = successor == nil && (object.Kind == kube.Secret || object.Kind == kube.Certificate)
	err := dataErrorOf(removal.Remove(ctx, extension, target))
	if err == nil {
		w.Inventory.LearnDeleting(object)
	}
	return err
}

// RetainPods claims a Deployment's ReplicaSets, which then stand in for it.
func (w *Writer) RetainPods(ctx context.Context, write kube.Write, deployment *inventory.Object) error {
	write.OrOwnRights = true
	pager := w.Inventory.Pager.In(deployment.Namespace)
	_, err := pager.EachMetadata(ctx, kube.ReplicaSets.Resource, func(item *metav1.PartialObjectMetadata) error {
		set := inventory.Observe(kube.ReplicaSets, item)
		claimed := w.Inventory.Get(set.ID) != nil && set.Marks[v1.ReplacedDeploymentAnnotation] == deployment.Name
		if claimed || set.Controller == nil || set.Controller.UID != deployment.UID {
			return nil
		}
		return w.Claim(ctx, write, set, map[string]string{v1.ReplacedDeploymentAnnotation: deployment.Name})
	})
	return err
}

// copyBinding keeps a binding's subjects from ever being without their rights.
func (w *Writer) copyBinding(ctx context.Context, r Request, binding *unstructured.Unstructured) error {
	delete(binding.Object, "metadata")
	binding.SetNamespace(r.Existing.Namespace)
	binding.SetName(fmt.Sprintf("%.200s-replaced-%.8s", r.Existing.Name, r.Existing.UID))
	binding.SetLabels(v1.OwnerLabels(r.Extension.Name))
	object, err := w.apply(ctx, Request{Extension: r.Extension, API: r.Existing.API, Manifest: binding})
	if err == nil {
		w.Inventory.Learn(object)
	} else if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err) // A role that is gone grants nothing.
}

// carriedManager holds others' labels and annotations on a successor, so that no later apply of ours removes them.
const carriedManager = "carried-by-revisor"

// carryKey is one extension's object.
type carryKey struct {
	extension types.UID
	object    inventory.ID
}

func (r Request) carryKey() carryKey {
	return carryKey{r.Extension.UID, inventory.IDOf(revision.IdentityOf(r.Manifest))}
}

// create gives a new object the labels and annotations that others had set on the one that it replaces.
// They are there from the start, since one may say that a load balancer is to be private.
func (w *Writer) create(ctx context.Context, r Request) (*inventory.Object, error) {
	stored, _ := w.carried.Load(r.carryKey())
	theirs, _ := stored.(managed.Additions)
	if r.DryRun || len(theirs.Labels)+len(theirs.Annotations) == 0 {
		return w.apply(ctx, r)
	}
	r.Manifest = r.Manifest.DeepCopy()
	r.Manifest.SetLabels(labels.Merge(theirs.Labels, r.Manifest.GetLabels()))
	r.Manifest.SetAnnotations(labels.Merge(theirs.Annotations, r.Manifest.GetAnnotations()))
	object, err := w.apply(ctx, r)
	if err != nil {
		return nil, err
	}
	w.carried.Delete(r.carryKey())
	marks := kube.Metadata(r.API.Kind)
	marks.Namespace, marks.Name, marks.UID = object.Namespace, object.Name, object.UID
	marks.Labels, marks.Annotations = theirs.Labels, theirs.Annotations
	write := kube.Write{Extension: r.Extension, Object: object.Identity(), Manager: carriedManager}
	return w.patch(ctx, write, r.API, types.ApplyPatchType, marks)
}
