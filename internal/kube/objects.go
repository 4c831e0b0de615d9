package kube

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Metadata returns an object to read only the metadata of a kind into.
func Metadata(kind schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	return object
}

// ListMetadata lists the metadata of a kind's objects.
func ListMetadata(ctx context.Context, reader client.Reader, kind schema.GroupVersionKind, options ...client.ListOption) ([]*metav1.PartialObjectMetadata, error) {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := reader.List(ctx, &list, options...); err != nil {
		return nil, fmt.Errorf("listing each %s: %w", kind.Kind, err)
	}
	objects := make([]*metav1.PartialObjectMetadata, len(list.Items))
	for i := range list.Items {
		objects[i] = &list.Items[i]
		objects[i].SetGroupVersionKind(kind)
	}
	return objects, nil
}

// Edit writes what change does to an object, if anything. It fails with a conflict if the object is out of date.
func Edit(ctx context.Context, c client.Writer, object client.Object, change func(), options ...client.PatchOption) error {
	before, _ := object.DeepCopyObject().(client.Object)
	if change(); equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	return c.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), options...)
}

// SetStatus makes next the status of an object, to which status points. It fails with a conflict if the object is out of date.
// Neither the request nor its reply holds the spec, which is most of a revision.
func SetStatus[Status any](ctx context.Context, c client.Client, object client.Object, status *Status, next Status) error {
	if equality.Semantic.DeepEqual(*status, next) {
		return nil
	}
	kind, err := c.GroupVersionKindFor(object)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(next)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},{"op":"add","path":"/status","value":%s}]`,
		object.GetResourceVersion(), encoded)
	reply := Metadata(kind)
	reply.Name = object.GetName()
	if err := c.Status().Patch(ctx, reply, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return fmt.Errorf("writing the status of %s %s: %w", kind.Kind, object.GetName(), err)
	}
	object.SetResourceVersion(reply.ResourceVersion)
	*status = next
	return nil
}
