package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Metadata returns an object to read only the metadata of a kind into.
func Metadata(kind schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	return object
}

// IdentityOf names an object of a kind.
func IdentityOf(kind schema.GroupVersionKind, object metav1.Object) v1.ObjectIdentity {
	return v1.ObjectIdentity{
		APIVersion: kind.GroupVersion().String(), Kind: kind.Kind,
		Namespace: object.GetNamespace(), Name: object.GetName(),
	}
}

// As converts an object to its Go type.
func As[T any](object *unstructured.Unstructured) (typed T, err error) {
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed)
	return typed, err
}

// Annotate sets one annotation.
func Annotate(object metav1.Object, key, value string) {
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{key: value}))
}

// Entries returns the objects in a nested list, to read or to edit.
func Entries(object map[string]any, path ...string) (entries []map[string]any) {
	field, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	list, _ := field.([]any)
	for _, item := range list {
		if entry, ok := item.(map[string]any); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}

// IsWrittenByUs reports whether the rollout has written an object. Anyone can copy labels, but not a field manager.
func IsWrittenByUs(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == v1.FieldManager
	})
}

// FieldsOf returns the fields that an entry of managedFields holds.
func FieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := &fieldpath.Set{}
	if entry.FieldsV1 == nil || set.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
		return &fieldpath.Set{} // Its fields then count as nobody's, which the guard keeps.
	}
	return set
}

// Getter returns a function that fills in an object which has its kind and name.
func Getter(reader client.Reader) func(context.Context, *unstructured.Unstructured) error {
	return func(ctx context.Context, object *unstructured.Unstructured) error {
		return reader.Get(ctx, client.ObjectKeyFromObject(object), object)
	}
}

// ListMetadata lists the metadata of a kind's objects.
func ListMetadata(
	ctx context.Context, reader client.Reader, kind schema.GroupVersionKind, options ...client.ListOption,
) ([]*metav1.PartialObjectMetadata, error) {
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
func Edit(
	ctx context.Context, c client.Writer, object client.Object, change func(), options ...client.PatchOption,
) error {
	before, _ := object.DeepCopyObject().(client.Object)
	change()
	if equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	return c.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), options...)
}

// SetStatus makes next the status of an object, to which status points. It fails with a conflict if the object is out
// of date. Neither the request nor its reply holds the spec, which is most of a revision. Its messages are redacted.
func SetStatus[Status any](
	ctx context.Context, c client.Client, object client.Object, status *Status, next Status,
) error {
	if equality.Semantic.DeepEqual(*status, next) {
		return nil
	}
	kind, err := c.GroupVersionKindFor(object)
	if err != nil {
		return err
	}
	next, encoded, err := redacted(next)
	if err != nil || equality.Semantic.DeepEqual(*status, next) {
		return err
	}
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},`+
		`{"op":"add","path":"/status","value":%s}]`, object.GetResourceVersion(), encoded)
	reply := Metadata(kind)
	reply.Name = object.GetName()
	if err := c.Status().Patch(ctx, reply, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return fmt.Errorf("writing the status of %s %s: %w", kind.Kind, object.GetName(), err)
	}
	object.SetResourceVersion(reply.ResourceVersion)
	*status = next
	return nil
}

// Watch calls changed for each event of the objects that a field selector picks, until ctx ends. It returns a channel
// that closes once the watch is open. It is for single objects, which a manager's cache could hold only with all of
// their kind.
func Watch(
	ctx context.Context, c metadata.Interface, resource schema.GroupVersionResource, namespace, selector string,
	changed func(),
) <-chan struct{} {
	options := metav1.ListOptions{FieldSelector: selector}
	return WatchEach(ctx, c, resource, namespace, options, func(metav1.Object) { changed() })
}

// WatchEach is Watch for both kinds of selector, and tells which object has changed.
func WatchEach(
	ctx context.Context, c metadata.Interface, resource schema.GroupVersionResource, namespace string,
	selectors metav1.ListOptions, changed func(metav1.Object),
) <-chan struct{} {
	narrow := func(options *metav1.ListOptions) {
		options.FieldSelector, options.LabelSelector = selectors.FieldSelector, selectors.LabelSelector
	}
	notify := func(object any) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if object, ok := object.(metav1.Object); ok {
			changed(object)
		}
	}
	informer := metadatainformer.NewFilteredMetadataInformer(c, resource, namespace, 0, nil, narrow).Informer()
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{ // This fails only on an informer that has stopped.
		AddFunc: notify, UpdateFunc: func(_, object any) { notify(object) }, DeleteFunc: notify,
	})
	go informer.RunWithContext(ctx)
	return informer.HasSyncedChecker().Done()
}

// OwnedBy returns the owner references of an extension's revision or release.
func OwnedBy(extension *v1.ClusterExtension) []metav1.OwnerReference {
	kind := v1.GroupVersion.WithKind(v1.ClusterExtensionKind)
	return []metav1.OwnerReference{*metav1.NewControllerRef(extension, kind)}
}

// Adopt makes an extension the owner of its record, in memory, unless the extension is being deleted:
// after --cascade=orphan, a lost owner is the only lasting sign of the user's wish.
func Adopt(ctx context.Context, reader client.Reader, extension *v1.ClusterExtension, record metav1.Object) error {
	var current v1.ClusterExtension
	err := reader.Get(ctx, client.ObjectKeyFromObject(extension), &current)
	if err == nil && (current.UID != extension.UID || current.DeletionTimestamp != nil) {
		extensions := v1.GroupVersion.WithResource("clusterextensions").GroupResource()
		return apierrors.NewConflict(extensions, extension.Name, errors.New("it is being deleted"))
	}
	record.SetOwnerReferences(OwnedBy(extension))
	return err
}
