// Package managed reads and edits managedFields. It is pure.
//
// The API server takes a field away from its manager whenever someone else changes or removes it. So Revisor's entry
// shows drift without the object's body or schema.
package managed

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// Fields is Revisor's entry in an object's managedFields. It is nil for an object that Revisor has not written.
type Fields []byte

// Of returns Revisor's entry.
func Of(object metav1.Object) Fields {
	for _, entry := range object.GetManagedFields() {
		if isOurs(entry) {
			return entry.FieldsV1.GetRawBytes()
		}
	}
	return nil
}

func isOurs(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == v1.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply &&
		entry.Subresource == "" && entry.FieldsV1 != nil
}

func (f Fields) parse() *fieldpath.Set {
	set := &fieldpath.Set{}
	_ = set.FromJSON(bytes.NewReader(f)) // The API server wrote it. None at all is an empty set.
	return set
}

// Has reports whether a field, or anything in it, is ours. The parts of the path are those of fieldpath.MakePath.
func (f Fields) Has(parts ...any) bool { return holds(f.parse(), fieldpath.MakePathOrDie(parts...)...) }

func holds(set *fieldpath.Set, path ...fieldpath.PathElement) bool {
	return set.Has(path) || !below(set, path).Empty()
}

func below(set *fieldpath.Set, path fieldpath.Path) *fieldpath.Set {
	for _, element := range path {
		set = set.WithPrefix(element)
	}
	return set
}

// Covers reports whether every field of a manifest is still ours.
func (f Fields) Covers(manifest *unstructured.Unstructured) bool {
	return !f.parse().Empty() && len(f.Missing(manifest)) == 0
}

// Missing returns the paths in a manifest that are ours no longer.
func (f Fields) Missing(manifest *unstructured.Unstructured) []string {
	// An object's type and name belong to no manager.
	content := maps.Clone(manifest.Object)
	delete(content, "apiVersion")
	delete(content, "kind")
	metadata, _ := content["metadata"].(map[string]any)
	content["metadata"] = map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}
	return missing(f.parse(), "", content)
}

func missing(set *fieldpath.Set, path string, content any) (paths []string) {
	if set.Empty() {
		return nil // A scalar, or an atomic value, is held whole.
	}
	switch content := content.(type) {
	case map[string]any:
		for name, member := range content {
			field, at := fieldpath.FieldNameElement(name), strings.TrimPrefix(path+"."+name, ".")
			if holds(set, field) {
				paths = append(paths, missing(set.WithPrefix(field), at, member)...)
			} else if !isEmpty(member) {
				paths = append(paths, at)
			}
		}
	case []any:
		for _, item := range content {
			paths = append(paths, missingOfItem(set, path, item)...)
		}
	}
	return paths
}

func missingOfItem(list *fieldpath.Set, path string, item any) []string {
	if name := fieldOf(item, "name"); name != nil {
		path += fmt.Sprintf("[%v]", name)
	}
	paths := []string{path}
	for _, key := range keysOf(list, item) {
		paths = missing(list.WithPrefix(key), path, item)
		if len(paths) == 0 {
			break
		}
	}
	return paths
}

// keysOf returns the keys that may stand for an item of a list. There can be several, since an item may leave a key
// field to its default, as a port does its protocol.
func keysOf(list *fieldpath.Set, item any) []fieldpath.PathElement {
	keys := slices.AppendSeq(slices.Collect(list.Members.All()), list.Children.All())
	return slices.DeleteFunc(keys, func(key fieldpath.PathElement) bool { return !identifies(key, item) })
}

func identifies(key fieldpath.PathElement, item any) bool {
	if key.Value != nil {
		return value.Equals(*key.Value, value.NewValueInterface(item))
	}
	return key.Key != nil && !slices.ContainsFunc(*key.Key, func(field value.Field) bool {
		got := fieldOf(item, field.Name)
		return got != nil && !value.Equals(field.Value, value.NewValueInterface(got))
	})
}

func fieldOf(item any, name string) any {
	fields, _ := item.(map[string]any)
	return fields[name]
}

// isEmpty reports whether a value sets nothing, so that it may have left no mark in managedFields.
func isEmpty(content any) bool {
	switch content := content.(type) {
	case map[string]any:
		for _, member := range content {
			if !isEmpty(member) {
				return false
			}
		}
		return true
	case []any:
		return len(content) == 0
	}
	return content == nil
}

// PodAdditions says what others have put into a workload's pods, which no apply takes away and no revision shows.
func PodAdditions(workload metav1.Object) string {
	var lines []string
	pod := fieldpath.MakePathOrDie("spec", "template", "spec")
	for _, entry := range workload.GetManagedFields() {
		if entry.Subresource != "" || strings.HasPrefix(entry.Manager, v1.FieldManager) {
			continue
		}
		theirs := below(kube.FieldsOf(entry), pod)
		if theirs.Empty() {
			continue
		}
		if added := beyond(theirs, below(Of(workload).parse(), pod)); len(added) > 0 {
			lines = append(lines, fmt.Sprintf("%q has added %s", entry.Manager, guard.ListKeys(added)))
		}
	}
	return strings.Join(lines, "; ")
}

// beyond returns the paths that are theirs and not ours. An item of a list that is all theirs counts as one.
func beyond(theirs, ours *fieldpath.Set) (paths []string) {
	for path := range theirs.Leaves().All() {
		text := ""
		for i, element := range path {
			text += describe(element)
			if (element.FieldName == nil || i == len(path)-1) && !holds(ours, path[:i+1]...) {
				paths = append(paths, strings.TrimPrefix(text, "."))
				break
			}
		}
	}
	return slices.Compact(paths)
}

func describe(element fieldpath.PathElement) string {
	if element.Key != nil && len(*element.Key) == 1 {
		return fmt.Sprintf("[%v]", (*element.Key)[0].Value.Unstructured())
	}
	return element.String()
}
