package rollout

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// covers reports whether a managedFields entry still holds every field of a manifest.
//
// That shows drift without the object's body or schema: the server takes a field
// away from its manager whenever someone else changes or removes it.
func covers(fields []byte, manifest *unstructured.Unstructured) bool {
	set := parseFields(fields)
	// An object's type and name belong to no manager.
	content := maps.Clone(manifest.Object)
	delete(content, "apiVersion")
	delete(content, "kind")
	content["metadata"] = map[string]any{"labels": nested(manifest, "labels"), "annotations": nested(manifest, "annotations")}
	return len(set) > 0 && set.covers(content)
}

func nested(manifest *unstructured.Unstructured, name string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(manifest.Object, "metadata", name)
	return value
}

// fieldSet is a node of the FieldsV1 format. Its keys are "f:" and a field's name,
// "k:" and a list item's key fields, "v:" and a list item's value, or "." for the node itself.
type fieldSet map[string]fieldSet

func (s fieldSet) covers(value any) bool {
	if len(s) == 0 {
		return true // A scalar, or an atomic value, is held whole.
	}
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			if child, held := s["f:"+name]; !isHollow(member) && (!held || !child.covers(member)) {
				return false
			}
		}
	case []any:
		for _, member := range value {
			if !s.coversItem(member) {
				return false
			}
		}
	}
	return true
}

func (s fieldSet) coversItem(item any) bool {
	for key, child := range s {
		if identifies(key, item) && child.covers(item) {
			return true
		}
	}
	return false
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
