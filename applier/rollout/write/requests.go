package write

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// post returns a conflict if the object exists, as an apply would.
func (w *Writer) post(
	ctx context.Context, write kube.Write, api *kube.API, manifest *unstructured.Unstructured,
) (created *unstructured.Unstructured, _ error) {
	manifest = manifest.DeepCopy()
	manifest.SetResourceVersion("")
	objects := w.Inventory.Dynamic.Resource(api.Resource).Namespace(manifest.GetNamespace())
	err := w.Inventory.Writer.Do(ctx, write, func(ctx context.Context) (err error) {
		options := metav1.CreateOptions{FieldManager: write.Manager, DryRun: write.DryRunOption()}
		created, err = objects.Create(ctx, manifest, options)
		return err
	})
	if apierrors.IsAlreadyExists(err) {
		err = apierrors.NewConflict(api.Resource.GroupResource(), write.Object.Name, err)
	}
	return created, err
}

func (w *Writer) patch(
	ctx context.Context, write kube.Write, api *kube.API, how types.PatchType, patch any,
) (_ *inventory.Object, err error) {
	var reply metav1.Object
	c, namespace := w.Inventory.Clients, write.Object.Namespace
	if inventory.NeedsBody(api) && !write.DryRun {
		reply, err = kube.Patch(ctx, c.Writer, write, c.Dynamic.Resource(api.Resource).Namespace(namespace), how, patch)
	} else {
		reply, err = kube.Patch(ctx, c.Writer, write, c.Metadata.Resource(api.Resource).Namespace(namespace), how, patch)
	}
	if err != nil {
		return nil, err
	}
	return inventory.Observe(api, reply), nil
}

// Patch is for a write that is no manifest's. It sends the patch as JSON, and the inventory learns the reply.
func (w *Writer) Patch(ctx context.Context, write kube.Write, api *kube.API, how types.PatchType, patch any) error {
	object, err := w.patch(ctx, write, api, how, patch)
	if err == nil && !write.DryRun {
		w.Inventory.Learn(object)
	}
	return err
}

// Edit sends the difference between two states of an object, which must still be in the first.
func (w *Writer) Edit(ctx context.Context, write kube.Write, api *kube.API, before, after client.Object) error {
	patch, err := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}).Data(after)
	if err != nil {
		return err
	}
	return w.Patch(ctx, write, api, types.MergePatchType, json.RawMessage(patch))
}

// Mark edits the metadata of an object that is still as it was seen. A nil annotation is removed.
func (w *Writer) Mark(
	ctx context.Context, write kube.Write, object *inventory.Object, labels map[string]string, key string, value *string,
) error {
	metadata := map[string]any{"resourceVersion": object.ResourceVersion, "annotations": map[string]*string{key: value}}
	if labels != nil {
		metadata["labels"] = labels
	}
	write.Object = object.Identity()
	return w.Patch(ctx, write, object.API, types.MergePatchType, map[string]any{"metadata": metadata})
}

// Claim makes an object one of the extension's. No revision lists it, so it is pruned when the rollout is complete.
func (w *Writer) Claim(ctx context.Context, write kube.Write, object *inventory.Object, marks map[string]string) error {
	claim := kube.Metadata(object.API.Kind)
	claim.Namespace, claim.Name, claim.UID = object.Namespace, object.Name, object.UID
	claim.Labels, claim.Annotations = v1.OwnerLabels(write.Extension.Name), marks
	write.Object = object.Identity()
	return w.Patch(ctx, write, object.API, types.ApplyPatchType, claim)
}
