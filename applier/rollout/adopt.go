package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// usersTools are the field managers with which an operator may have been installed, and with which people store their own values too.
var usersTools = []string{"kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "before-first-apply", "helm"}

// toolMarks begin the labels and annotations that those tools write for their own use.
var toolMarks = []string{corev1.LastAppliedConfigAnnotation, "meta.helm.sh/", "helm.sh/", "app.kubernetes.io/managed-by"}

// takeOver has the API server store what Inherit does, for an object that is about to get a manifest.
func (e *Engine) takeOver(ctx context.Context, extension *v1.ClusterExtension, object *live, manifest *unstructured.Unstructured) (*live, error) {
	judged := manifest.GetResourceVersion()
	taken, err := e.editOwnership(ctx, extension, object, func(current *metav1.PartialObjectMetadata) error {
		current.SetGroupVersionKind(object.kind.gvk)
		// What was stored after the manifest was made to fit must lead to a conflict.
		current.ResourceVersion = cmp.Or(judged, current.ResourceVersion)
		return inherit(current, manifest.Object)
	})
	if err == nil && judged != "" {
		manifest.SetResourceVersion(taken.resourceVersion)
	}
	return taken, err
}

// Inherit edits an object's metadata, in memory, so that the fields of its former installers are Revisor's and it has no
// controller. Otherwise a field that a later manifest drops would stay, held by a manager who is gone.
// Keys, labels and annotations that a user may have written stay theirs. A second call changes nothing.
func Inherit(object *metav1.PartialObjectMetadata) error { return inherit(object, nil) }

// inherit also takes those of a user's keys, labels and annotations that a manifest is about to write.
func inherit(object *metav1.PartialObjectMetadata, manifest map[string]any) error {
	object.OwnerReferences = slices.DeleteFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Controller != nil && *owner.Controller || isInstaller(owner)
	})
	if issuer, _ := webhook.IssuerOf(object); issuer != "" {
		// No manifest has a certificate, so the next apply would wipe one that was ours.
		return absorb(object, func(metav1.ManagedFieldsEntry) bool { return false }, nil)
	}
	sections := [][]string{{"metadata", "labels"}, {"metadata", "annotations"}}
	if guard.HoldsValues(object.GroupVersionKind().GroupKind()) {
		for _, section := range guard.ValueSections {
			sections = append(sections, []string{section})
		}
	}
	return absorb(object, isInstallers, func(entry metav1.ManagedFieldsEntry, fields *fieldpath.Set) *fieldpath.Set {
		theirs := fieldpath.NewSet()
		for path := range fields.All() {
			if slices.Contains(usersTools, entry.Manager) && isUsersOwn(path, sections, manifest) {
				theirs.Insert(path.Copy())
			}
		}
		return theirs
	})
}

// isUsersOwn reports whether a path is that of a key in one of the sections, which neither the manifest nor a tool itself has.
func isUsersOwn(path fieldpath.Path, sections [][]string, manifest map[string]any) bool {
	var names []string
	for _, element := range path {
		names = append(names, ptr.Deref(element.FieldName, ""))
	}
	section, key := names[:len(names)-1], names[len(names)-1]
	_, wanted, _ := unstructured.NestedFieldNoCopy(manifest, names...)
	return !wanted && slices.ContainsFunc(sections, func(other []string) bool { return slices.Equal(other, section) }) &&
		!slices.ContainsFunc(toolMarks, func(mark string) bool { return strings.HasPrefix(key, mark) })
}

// absorb merges some entries of an object's managedFields into ours. spared, if set, picks the fields that an entry keeps.
func absorb(
	object *metav1.PartialObjectMetadata, absorbed func(metav1.ManagedFieldsEntry) bool,
	spared func(metav1.ManagedFieldsEntry, *fieldpath.Set) *fieldpath.Set,
) error {
	changed := !slices.ContainsFunc(object.ManagedFields, isOurs)
	// The server drops an entry without fields, and the owner labels are about to be ours in any case.
	ours := fieldpath.NewSet(
		fieldpath.MakePathOrDie("metadata", "labels", v1.OwnerKindLabel), fieldpath.MakePathOrDie("metadata", "labels", v1.OwnerNameLabel))
	var kept []metav1.ManagedFieldsEntry
	for _, entry := range object.ManagedFields {
		if !isOurs(entry) && !absorbed(entry) {
			kept = append(kept, entry)
			continue
		}
		set, err := decodeFields(entry)
		if err != nil {
			return err
		}
		if spared != nil {
			if theirs := spared(entry, set); !theirs.Empty() {
				if err := encodeFields(&entry, theirs); err != nil {
					return err
				}
				kept, set = append(kept, entry), set.Difference(theirs)
			}
		}
		changed = changed || !isOurs(entry) && !set.Empty()
		ours = ours.Union(set)
	}
	if !changed {
		return nil
	}
	// Finalizers and other owners are not the installer's to give away.
	ours = ours.RecursiveDifference(fieldpath.NewSet(
		fieldpath.MakePathOrDie("metadata", "finalizers"), fieldpath.MakePathOrDie("metadata", "ownerReferences")))
	entry := metav1.ManagedFieldsEntry{
		Manager: v1.FieldManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: object.APIVersion,
		Time: new(metav1.Now()), FieldsType: "FieldsV1",
	}
	if err := encodeFields(&entry, ours); err != nil {
		return err
	}
	object.ManagedFields = append(kept, entry) //nolint:gocritic // kept is a new slice.
	return nil
}

func isInstallers(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && (slices.Contains(usersTools, entry.Manager) || slices.Contains(guard.BundleInstallers, entry.Manager))
}

// isInstaller reports whether an owner is one of OLM's objects, whose deletion must no longer take this object along.
func isInstaller(owner metav1.OwnerReference) bool {
	return owner.Kind == "ClusterServiceVersion" || owner.APIVersion == v1.GroupVersion.String()
}

// becomeSoleOwner takes our fields from the tool that restored an object from a backup. That
// tool also holds what others had set, such as the time of a rollout restart, which must stay.
func (e *Engine) becomeSoleOwner(ctx context.Context, extension *v1.ClusterExtension, object *live) (*live, error) {
	return e.editOwnership(ctx, extension, object, func(current *metav1.PartialObjectMetadata) error {
		at := slices.IndexFunc(current.ManagedFields, isOurs)
		if at < 0 {
			return nil
		}
		ours, err := decodeFields(current.ManagedFields[at])
		if err != nil {
			return err
		}
		for i := range current.ManagedFields {
			entry := &current.ManagedFields[i]
			if i == at || entry.Subresource != "" {
				continue
			}
			theirs, err := decodeFields(*entry)
			if err != nil {
				return err
			}
			if err := encodeFields(entry, theirs.Difference(ours)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (e *Engine) editOwnership(
	ctx context.Context, extension *v1.ClusterExtension, object *live, edit func(*metav1.PartialObjectMetadata) error,
) (*live, error) {
	current, err := e.clients.metadata.Resource(object.kind.resource).Namespace(object.id.namespace).Get(ctx, object.id.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if err := edit(current); err != nil {
		return nil, fmt.Errorf("reading its managedFields: %w", err)
	}
	type ownership struct {
		UID             types.UID                   `json:"uid"`
		ResourceVersion string                      `json:"resourceVersion"`
		ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields"`
		OwnerReferences []metav1.OwnerReference     `json:"ownerReferences"`
	}
	body, err := json.Marshal(map[string]ownership{"metadata": {object.uid, current.ResourceVersion, current.ManagedFields, current.OwnerReferences}})
	if err != nil {
		return nil, err
	}
	return e.patch(ctx, kube.Write{Extension: extension, Object: object.identity()}, object.kind, types.MergePatchType, body)
}

func decodeFields(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	set := &fieldpath.Set{}
	if entry.FieldsV1 == nil {
		return set, nil
	}
	return set, set.FromJSON(entry.FieldsV1.GetRawReader())
}

func encodeFields(entry *metav1.ManagedFieldsEntry, set *fieldpath.Set) error {
	raw, err := set.ToJSON()
	entry.FieldsV1 = metav1.NewFieldsV1(string(raw))
	return err
}
