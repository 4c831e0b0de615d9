package diff

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/revisor-k8s/revisor/internal/secret"
)

// ImageChange is a container's image, or one that the operator is told to run through a RELATED_IMAGE variable.
type ImageChange struct {
	Where string `json:"where"`
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
}

func compareImages(from, to []*unstructured.Unstructured) []ImageChange {
	before, after := imagesOf(from), imagesOf(to)
	var changes []ImageChange
	for _, where := range keysOfBoth(before, after) {
		if before[where] != after[where] {
			changes = append(changes, ImageChange{where, secret.Redact(before[where]), secret.Redact(after[where])})
		}
	}
	return changes
}

func imagesOf(objects []*unstructured.Unstructured) map[string]string {
	images := map[string]string{}
	for _, object := range objects {
		for _, container := range containersOf(object) {
			where := object.GetName() + "/" + text(container["name"])
			images[where] = text(container["image"])
			for _, variable := range mapsAt(container, "env") {
				if name := text(variable["name"]); strings.HasPrefix(name, "RELATED_IMAGE") {
					images[where+" "+name] = text(variable["value"])
				}
			}
		}
	}
	return images
}

// Variables returns the environment of a workload's containers, and no copy of it.
func Variables(object *unstructured.Unstructured) (variables []map[string]any) {
	for _, container := range containersOf(object) {
		variables = append(variables, mapsAt(container, "env")...)
	}
	return variables
}

func containersOf(object *unstructured.Unstructured) []map[string]any {
	list := func(name string) []map[string]any { return mapsAt(object.Object, "spec", "template", "spec", name) }
	return slices.Concat(list("initContainers"), list("containers"))
}

func mapsAt(object map[string]any, path ...string) []map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	list, _ := value.([]any)
	var found []map[string]any
	for _, item := range list {
		if entry, ok := item.(map[string]any); ok {
			found = append(found, entry)
		}
	}
	return found
}

func text(value any) string {
	s, _ := value.(string)
	return s
}

func keysOfBoth[V any](a, b map[string]V) []string {
	return sets.List(sets.KeySet(a).Union(sets.KeySet(b)))
}
