// Package write gives an object its manifest, by the mildest means that works: apply, else rewrite, else replace.
//
// Bundles are written for an installer that uses Update. An apply cannot reach all that an update can: it leaves the
// defaults that nobody owns, which may not suit the new manifest, and it refuses a list that has a key twice. Such a
// manifest is rewritten: sent whole, with what others have added. If an immutable field changes, the object is deleted,
// and a later pass finds it absent and creates it. Each step can be taken twice. All state is in the cluster, but for
// others' labels and annotations between those two passes.
package write

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// Writer makes the engine's writes.
type Writer struct {
	Inventory *inventory.Inventory
	Guard     *guard.Guard
	// Complete, if set, may add to a manifest that is about to be applied.
	Complete func(context.Context, *unstructured.Unstructured) error
	// carried holds the managed.Additions of each replaced object, by carryKey, until its successor exists.
	carried sync.Map
}

// Request asks for one object to be as its manifest says.
type Request struct {
	Extension *v1.ClusterExtension
	API       *kube.API
	Manifest  *unstructured.Unstructured
	// Existing is the very object to update, or nil to create one.
	Existing *inventory.Object
	// Successor is what a replacement would create, if Manifest has been edited to suit Existing.
	Successor *unstructured.Unstructured
	// Prepare, if set, runs before an update, which its error prevents. finish, if not nil, runs after it.
	Prepare func(context.Context) (finish func(context.Context), err error)
	DryRun  bool
}

// Write returns the object as it is afterwards. It is Deleting if it has to be replaced, also after an error.
func (w *Writer) Write(ctx context.Context, r Request) (object *inventory.Object, err error) {
	if r.Existing == nil {
		return w.create(ctx, r)
	}
	restored := r.Existing.Fields == nil && r.Existing.Digest != ""
	if !r.DryRun {
		if r.Existing, err = w.takeOver(ctx, r); err != nil {
			return nil, err
		}
	}
	var finish func(context.Context)
	if r.Prepare != nil {
		if finish, err = r.Prepare(ctx); err != nil {
			return nil, err
		}
	}
	object, err = w.apply(ctx, r)
	if NeedsReplacement(err) {
		doomed := *r.Existing
		doomed.Deleting = true
		return &doomed, w.replace(ctx, r, err)
	}
	if err == nil && finish != nil {
		finish(ctx)
	}
	if err == nil && restored && !r.DryRun {
		return w.editOwnership(ctx, r, object, managed.BecomeSoleOwner)
	}
	return object, err
}

// takeOver makes an object's fields ours, where they are a former installer's or those of an unfinished rewrite.
func (w *Writer) takeOver(ctx context.Context, r Request) (object *inventory.Object, err error) {
	object = r.Existing
	if object.Rewritten {
		if object, err = w.editOwnership(ctx, r, object, managed.AbsorbRewrite); err != nil {
			return nil, err
		}
	}
	if !isForeign(object) && (object.Controller == nil || object.Owner == r.Extension.Name) {
		return object, nil
	}
	judged := r.Manifest.GetResourceVersion()
	object, err = w.editOwnership(ctx, r, object, func(current managed.Object) {
		// What was stored after the manifest was made to fit must lead to a conflict.
		current.SetResourceVersion(cmp.Or(judged, current.GetResourceVersion()))
		managed.Adopt(current, r.Manifest.Object)
	})
	if err == nil && judged != "" {
		r.Manifest.SetResourceVersion(object.ResourceVersion)
	}
	return object, err
}

func isForeign(object *inventory.Object) bool { return object.Digest == "" && object.Fields == nil }

func (w *Writer) editOwnership(
	ctx context.Context, r Request, object *inventory.Object, edit func(managed.Object),
) (*inventory.Object, error) {
	objects := w.Inventory.Metadata.Resource(object.API.Resource).Namespace(object.Namespace)
	current, err := objects.Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	current.SetGroupVersionKind(object.API.Kind)
	edit(current)
	write := kube.Write{Extension: r.Extension, Object: object.Identity()}
	return w.patch(ctx, write, object.API, types.MergePatchType, map[string]any{"metadata": map[string]any{
		"uid": object.UID, "resourceVersion": current.ResourceVersion,
		"managedFields": current.ManagedFields, "ownerReferences": current.OwnerReferences,
	}})
}

func (r Request) describe() kube.Write {
	write := kube.Write{
		Extension: r.Extension, Object: revision.IdentityOf(r.Manifest), Quotable: r.Manifest.Object,
		Content: r.Manifest.GetAnnotations()[v1.ManifestDigestAnnotation], DryRun: r.DryRun,
	}
	if r.Existing != nil {
		write.Rival = r.Existing.LastWriter
	}
	return write
}

// apply sends a server-side apply, and falls back on a rewrite.
func (w *Writer) apply(ctx context.Context, r Request) (*inventory.Object, error) {
	if w.Complete != nil && !r.DryRun {
		if err := w.Complete(ctx, r.Manifest); err != nil {
			return nil, err
		}
	}
	if err := staysHeadless(r); err != nil {
		return nil, err
	}
	var refused []string
	if !dropsServiceAccount(r) {
		object, err := w.sendApply(ctx, r)
		if hasUnmergeableList(err) {
			return w.rewrite(ctx, r, nil)
		}
		refused = invalidFields(err)
		// A Secret or a ConfigMap has no defaults that could clash, so a rewrite would only drop others' values.
		if r.Existing == nil || len(refused) == 0 || guard.HoldsValues(r.Existing.Kind) {
			return object, err
		}
	}
	object, err := w.rewrite(ctx, r, refused)
	if err != nil || r.DryRun {
		return object, err
	}
	// An update claims only the fields that it changes.
	r.Existing = object
	r.Manifest.SetResourceVersion("")
	if applied, err := w.sendApply(ctx, r); !hasUnmergeableList(err) {
		return applied, err
	}
	return object, nil
}

// dropsServiceAccount reports whether a manifest drops a field that the API server would fill in again from its
// deprecated twin.
func dropsServiceAccount(r Request) bool {
	return r.Existing != nil && r.Existing.IsWorkload() &&
		inventory.Text(r.Manifest.Object, "spec", "template", "spec", "serviceAccountName") == "" &&
		r.Existing.Fields.Has("spec", "template", "spec", "serviceAccountName")
}

// createOnly is a resource version that no object has. An apply that carries it creates an absent
// object, and conflicts with a present one, which the inventory may not know of.
const createOnly = "1"

func (w *Writer) sendApply(ctx context.Context, r Request) (*inventory.Object, error) {
	body := unstructured.Unstructured{Object: maps.Clone(r.Manifest.Object)}
	metadata, _ := body.Object["metadata"].(map[string]any)
	body.Object["metadata"] = maps.Clone(metadata)
	switch {
	case r.Existing == nil:
		body.SetResourceVersion(createOnly)
	case r.Existing.Owner != r.Extension.Name:
		body.SetResourceVersion(r.Existing.ResourceVersion)
	default:
		// A resource version would conflict with every status update.
		// A CRD has few, and must not change between the check of its stored objects and the write.
		body.SetUID(r.Existing.UID)
		if r.Existing.Kind == kube.CRD && !r.DryRun {
			body.SetResourceVersion(r.Existing.ResourceVersion)
		}
	}
	encoded, err := revision.Encode(&body)
	if err != nil {
		return nil, err
	}
	return w.patch(ctx, r.describe(), r.API, types.ApplyPatchType, json.RawMessage(encoded))
}

// rewrite writes a manifest whole, and then makes its fields ours as if it had been applied.
// refused is the paths at which not even others' fields may stay.
func (w *Writer) rewrite(ctx context.Context, r Request, refused []string) (object *inventory.Object, err error) {
	write := r.describe()
	write.Manager = managed.RewriteManager
	if r.Existing == nil {
		created, err := w.post(ctx, write, r.API, r.Manifest)
		if err != nil {
			return nil, err
		}
		object = inventory.Observe(r.API, created)
	} else {
		object, err = w.update(ctx, write, r, refused)
	}
	if err != nil || r.DryRun {
		return object, err
	}
	return w.editOwnership(ctx, r, object, managed.AbsorbRewrite)
}

// update has the form of a patch, which is the verb that an extension's account has.
func (w *Writer) update(ctx context.Context, write kube.Write, r Request, refused []string) (*inventory.Object, error) {
	current, err := w.Inventory.Body(ctx, r.Existing)
	if err != nil {
		return nil, err
	}
	if r.DryRun && isForeign(r.Existing) {
		// Else a former installer's field, such as a variable's value, would clash with the valueFrom that replaces it.
		managed.Adopt(current, nil)
	}
	version := current.GetResourceVersion()
	if r.Existing.Kind == kube.CRD && !r.DryRun {
		version = r.Existing.ResourceVersion // That is the one whose stored objects were checked.
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value,omitempty"`
	}
	wanted := managed.WithOthersFields(r.Manifest, current, refused)
	patch := []operation{
		{"replace", "/metadata/resourceVersion", version},
		{"add", "/metadata/labels", wanted.GetLabels()},
		{"add", "/metadata/annotations", wanted.GetAnnotations()},
	}
	untouched := []string{"apiVersion", "kind", "metadata", "status"}
	for name := range current.Object {
		if !slices.Contains(untouched, name) {
			patch = append(patch, operation{Op: "remove", Path: "/" + name})
		}
	}
	for name, value := range wanted.Object {
		if !slices.Contains(untouched, name) {
			patch = append(patch, operation{"add", "/" + name, value})
		}
	}
	return w.patch(ctx, write, r.API, types.JSONPatchType, patch)
}
