package rollout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// covers reports whether a managedFields entry still holds every field of a manifest.
//
// That shows drift without the object's body or schema: the server takes a field
// away from its manager whenever someone else changes or removes it.
func covers(fields []byte, manifest *unstructured.Unstructured) bool {
	set := parseFields(fields)
	return len(set) > 0 && len(set.lacks("", managedPart(manifest))) == 0
}

// managedPart leaves out an object's type and name, which belong to no manager.
func managedPart(manifest *unstructured.Unstructured) map[string]any {
	content := maps.Clone(manifest.Object)
	delete(content, "apiVersion")
	delete(content, "kind")
	content["metadata"] = map[string]any{"labels": nested(manifest, "labels"), "annotations": nested(manifest, "annotations")}
	return content
}

// driftOf says what a repair puts right. existing is nil for an object that has gone.
func driftOf(existing *live, manifest *unstructured.Unstructured) string {
	if existing == nil {
		return "it was deleted"
	}
	paths := parseFields(existing.fields).lacks("", managedPart(manifest))
	if len(paths) == 0 {
		return "another manifest had been applied"
	}
	if existing.lastWriter == "" {
		return listPaths(paths) + " had been removed"
	}
	return fmt.Sprintf("%s had been changed, last by %q", listPaths(paths), existing.lastWriter)
}

func listPaths(paths []string) string {
	const shown = 5
	slices.Sort(paths)
	for i, path := range paths {
		paths[i] = strings.TrimPrefix(path, ".")
	}
	if len(paths) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(paths[:shown], ", "), len(paths)-shown)
	}
	return strings.Join(paths, ", ")
}

// additionsTo says what others have put into a workload's pods, which no apply takes away and no revision shows.
func additionsTo(object metav1.Object) string {
	var lines []string
	path, entries := []string{"spec", "template", "spec"}, object.GetManagedFields()
	ours := sync.OnceValue(func() fieldSet { return ourFields(entries).at(path...) }) // Most workloads have no other writer.
	for _, entry := range entries {
		if entry.FieldsV1 == nil || entry.Subresource != "" || strings.HasPrefix(entry.Manager, v1.FieldManager) {
			continue
		}
		if added := parseFields(entry.FieldsV1.GetRawBytes()).at(path...).beyond("", ours()); len(added) > 0 {
			lines = append(lines, fmt.Sprintf("%q has added %s", entry.Manager, listPaths(added)))
		}
	}
	return strings.Join(lines, "; ")
}

func nested(manifest *unstructured.Unstructured, name string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(manifest.Object, "metadata", name)
	return value
}

// fieldSet is a node of the FieldsV1 format. Its keys are "f:" and a field's name,
// "k:" and a list item's key fields, "v:" and a list item's value, or "." for the node itself.
type fieldSet map[string]fieldSet

// lacks returns the paths in a value that the set does not hold.
func (s fieldSet) lacks(path string, value any) (paths []string) {
	if len(s) == 0 {
		return nil // A scalar, or an atomic value, is held whole.
	}
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			if child, held := s["f:"+name]; held {
				paths = append(paths, child.lacks(path+"."+name, member)...)
			} else if !isHollow(member) {
				paths = append(paths, path+"."+name)
			}
		}
	case []any:
		for _, item := range value {
			paths = append(paths, s.lacksOfItem(path, item)...)
		}
	}
	return paths
}

// lacksOfItem tries every key that fits, since an item may leave a key field to its default.
func (s fieldSet) lacksOfItem(path string, item any) []string {
	if entry, _ := item.(map[string]any); entry["name"] != nil {
		path += fmt.Sprintf("[%v]", entry["name"])
	}
	paths := []string{path}
	for key, child := range s {
		if identifies(key, item) {
			if paths = child.lacks(path, item); len(paths) == 0 {
				break
			}
		}
	}
	return paths
}

// beyond returns the paths that the set holds and another does not, down to the items of a list.
func (s fieldSet) beyond(path string, other fieldSet) (paths []string) {
	for key, child := range s {
		form, name, _ := strings.Cut(key, ":")
		at := path + "." + name
		if form != "f" {
			var keys map[string]any
			_ = kjson.Unmarshal([]byte(name), &keys) // The item of a set is no object, and is shown as it is.
			at = fmt.Sprintf("%s[%v]", path, cmp.Or[any](keys["name"], keys["mountPath"], name))
		}
		switch _, held := other[key]; {
		case key == ".":
		case !held && (form != "f" || len(child) == 0):
			paths = append(paths, at)
		default:
			paths = append(paths, child.beyond(at, other[key])...)
		}
	}
	return paths
}

// identifies reports whether a key of a fieldSet stands for an item of a list.
func identifies(key string, item any) bool {
	form, encoded, _ := strings.Cut(key, ":")
	var identifier any
	if kjson.Unmarshal([]byte(encoded), &identifier) != nil {
		return false
	}
	object, _ := item.(map[string]any)
	keyFields, _ := identifier.(map[string]any)
	return form == "v" && reflect.DeepEqual(identifier, item) || form == "k" && hasKeyFields(object, keyFields)
}

// hasKeyFields accepts a key field that the item leaves to its default, as a port does its protocol.
func hasKeyFields(item, keyFields map[string]any) bool {
	for name, want := range keyFields {
		if got, set := item[name]; set && !reflect.DeepEqual(got, want) {
			return false
		}
	}
	return true
}

// isHollow reports whether a value sets nothing, so that it may have left no mark in managedFields.
func isHollow(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, member := range value {
			if !isHollow(member) {
				return false
			}
		}
		return true
	case []any:
		return len(value) == 0
	default:
		return value == nil
	}
}

// yieldReplicas removes spec.replicas from a manifest once an autoscaler has taken the field. Any other scaling is drift.
func (e *Engine) yieldReplicas(ctx context.Context, object *live, manifest *unstructured.Unstructured) error {
	if _, scalable, _ := unstructured.NestedFieldNoCopy(manifest.Object, "spec", "replicas"); !scalable {
		return nil
	}
	// While the field is still ours, dropping it would reset it to 1.
	if parseFields(object.fields).at("spec", "replicas") != nil {
		return nil
	}
	autoscalers, err := e.clients.typed.AutoscalingV2().HorizontalPodAutoscalers(object.id.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("looking for its autoscaler: %w", err)
	}
	if slices.ContainsFunc(autoscalers.Items, func(autoscaler autoscalingv2.HorizontalPodAutoscaler) bool {
		target := autoscaler.Spec.ScaleTargetRef
		return target.Kind == object.id.kind.Kind && target.Name == object.id.name
	}) {
		unstructured.RemoveNestedField(manifest.Object, "spec", "replicas")
	}
	return nil
}
