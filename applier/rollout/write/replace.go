package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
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
	if err == nil && r.Existing.Kind == inventory.Deployment {
		err = w.RetainPods(ctx, kube.Write{Extension: r.Extension, DryRun: r.DryRun}, r.Existing)
	}
	if err != nil || r.DryRun {
		return err
	}
	if r.Existing.Kind.Group == inventory.ClusterRole.Group {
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
	target.AtOnce = successor == nil && (object.Kind == inventory.Secret || object.Kind == inventory.Certificate)
	err := dataErrorOf(removal.Remove(ctx, extension, target))
	if err == nil {
		w.Inventory.LearnDeleting(object)
	}
	return err
}

// RetainPods claims a Deployment's ReplicaSets, which then stand in for it.
func (w *Writer) RetainPods(ctx context.Context, write kube.Write, deployment *inventory.Object) error {
	sets := w.Inventory.Metadata.Resource(inventory.ReplicaSets.Resource).Namespace(deployment.Namespace)
	list, err := sets.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, item := range list.Items {
		set := inventory.Observe(inventory.ReplicaSets, &item)
		claimed := w.Inventory.Get(set.ID) != nil && set.Marks[v1.ReplacedDeploymentAnnotation] == deployment.Name
		if claimed || set.Controller == nil || set.Controller.UID != deployment.UID {
			continue
		}
		if err := guard.PreferAccount(write.Extension, func(as *v1.ClusterExtension) error {
			marks := map[string]string{v1.ReplacedDeploymentAnnotation: deployment.Name}
			return w.Claim(ctx, kube.Write{Extension: as, DryRun: write.DryRun}, set, marks)
		}); err != nil {
			return err
		}
	}
	return nil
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
