package managed

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// usersTools may have installed an operator, but people also store their own values with them.
var usersTools = []string{
	"kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "before-first-apply", "helm",
}

// toolMarks begin the labels and annotations that those tools write for their own use.
var toolMarks = []string{
	corev1.LastAppliedConfigAnnotation, "meta.helm.sh/", "helm.sh/", "app.kubernetes.io/managed-by",
}

// Object is an API object, or its metadata.
type Object interface {
	metav1.Object
	runtime.Object
}

// Adopt edits an object's metadata so that the fields of its former installers are Revisor's, and it has no controller.
// Otherwise a field that a later manifest drops would stay, held by a manager who is gone. Keys, labels and annotations
// that a user may have written stay theirs, unless the manifest, which may be nil, is about to write them.
// A second call changes nothing.
func Adopt(object Object, manifest map[string]any) {
	object.SetOwnerReferences(slices.DeleteFunc(object.GetOwnerReferences(), isInstaller))
	sections := []string{"metadata/labels", "metadata/annotations"}
	if guard.HoldsValues(object.GetObjectKind().GroupVersionKind().GroupKind()) {
		sections = append(sections, guard.ValueSections...)
	}
	// No manifest has a certificate, so the next apply would wipe one that was ours.
	issuer, _ := webhook.IssuerOf(object)
	absorb(object, func(entry metav1.ManagedFieldsEntry) bool {
		installs := slices.Contains(usersTools, entry.Manager) || slices.Contains(guard.BundleInstallers, entry.Manager)
		return installs && entry.Subresource == "" && issuer == ""
	}, func(manager string, path fieldpath.Path) bool {
		return slices.Contains(usersTools, manager) && isUsersOwn(path, sections, manifest)
	})
}

// isInstaller reports whether an owner's deletion must no longer take an adopted object along.
func isInstaller(owner metav1.OwnerReference) bool {
	return ptr.Deref(owner.Controller, false) || owner.Kind == "ClusterServiceVersion" ||
		owner.APIVersion == v1.GroupVersion.String()
}

// isUsersOwn reports whether a path is a key in one of the sections, which neither the manifest nor a tool itself has.
func isUsersOwn(path fieldpath.Path, sections []string, manifest map[string]any) bool {
	var names []string
	for _, element := range path {
		names = append(names, ptr.Deref(element.FieldName, ""))
	}
	section, key := strings.Join(names[:len(names)-1], "/"), names[len(names)-1]
	if section == "stringData" {
		names[0] = "data" // That is where a revision has the key.
	}
	_, wanted, _ := unstructured.NestedFieldNoCopy(manifest, names...)
	return !wanted && slices.Contains(sections, section) &&
		!slices.ContainsFunc(toolMarks, func(mark string) bool { return strings.HasPrefix(key, mark) })
}

// absorb merges some entries of an object's managedFields into ours, but for the paths that are spared.
func absorb(object Object, absorbed func(metav1.ManagedFieldsEntry) bool, spared func(string, fieldpath.Path) bool) {
	var kept []metav1.ManagedFieldsEntry
	taken := fieldpath.NewSet()
	for _, entry := range object.GetManagedFields() {
		if isOurs(entry) {
			continue
		}
		if !absorbed(entry) {
			kept = append(kept, entry)
			continue
		}
		fields, theirs := kube.FieldsOf(entry), fieldpath.NewSet()
		for path := range fields.All() {
			if spared(entry.Manager, path) {
				theirs.Insert(path.Copy())
			}
		}
		if !theirs.Empty() {
			kept = append(kept, withFields(entry, theirs))
		}
		taken = taken.Union(fields.Difference(theirs))
	}
	if taken.Empty() && Of(object) != nil {
		return
	}
	// The server drops an entry without fields, and the owner labels are about to be ours in any case.
	taken.Insert(fieldpath.MakePathOrDie("metadata", "labels", v1.OwnerKindLabel))
	taken.Insert(fieldpath.MakePathOrDie("metadata", "labels", v1.OwnerNameLabel))
	// Finalizers and other owners are not the installer's to give away.
	ours := taken.Union(Of(object).parse()).RecursiveDifference(fieldpath.NewSet(
		fieldpath.MakePathOrDie("metadata", "finalizers"), fieldpath.MakePathOrDie("metadata", "ownerReferences")))
	object.SetManagedFields(append(kept, appliedBy(v1.FieldManager, object, ours)))
}

// Transfer edits an object's metadata so that one manager holds the fields of some others, as if it had applied them.
// It changes nothing if no other holds any.
func Transfer(object Object, from []string, to string) {
	var kept []metav1.ManagedFieldsEntry
	var hasOthers bool
	taken := fieldpath.NewSet()
	for _, entry := range object.GetManagedFields() {
		if entry.Subresource != "" || entry.Manager != to && !slices.Contains(from, entry.Manager) {
			kept = append(kept, entry)
			continue
		}
		taken, hasOthers = taken.Union(kube.FieldsOf(entry)), hasOthers || entry.Manager != to
	}
	if hasOthers {
		object.SetManagedFields(append(kept, appliedBy(to, object, taken)))
	}
}

func appliedBy(manager string, object Object, fields *fieldpath.Set) metav1.ManagedFieldsEntry {
	return withFields(metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply, FieldsType: "FieldsV1",
		APIVersion: object.GetObjectKind().GroupVersionKind().GroupVersion().String(), Time: new(metav1.Now()),
	}, fields)
}

// RewriteManager holds the fields of an object that has been written whole, until AbsorbRewrite.
const RewriteManager = v1.FieldManager + "-rewrite"

func isRewrite(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == RewriteManager }

// IsRewritten reports whether an object still needs AbsorbRewrite.
func IsRewritten(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), isRewrite)
}

// AbsorbRewrite makes the fields of a rewrite ours, so that their drift shows, and a later manifest can drop them.
func AbsorbRewrite(object Object) {
	absorb(object, isRewrite, func(string, fieldpath.Path) bool { return false })
}

// BecomeSoleOwner takes our fields from the tool that restored an object from a backup.
// That tool also holds what others had set, such as the time of a rollout restart, which must stay.
func BecomeSoleOwner(object Object) {
	ours, entries := Of(object).parse(), object.GetManagedFields()
	for i, entry := range entries {
		if !isOurs(entry) && entry.Subresource == "" {
			entries[i] = withFields(entry, kube.FieldsOf(entry).Difference(ours))
		}
	}
	object.SetManagedFields(entries)
}

func withFields(entry metav1.ManagedFieldsEntry, set *fieldpath.Set) metav1.ManagedFieldsEntry {
	raw, _ := set.ToJSON() // It was read from JSON, and is written to memory.
	entry.FieldsV1 = metav1.NewFieldsV1(string(raw))
	return entry
}
