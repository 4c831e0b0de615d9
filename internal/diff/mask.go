package diff

import (
	"encoding/json"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// maskedValue compares by its value, and shows only its mask.
type maskedValue secret.Found

func (m maskedValue) MarshalJSON() ([]byte, error) { return json.Marshal(m.Masked) }

// masked returns a copy of an object's content in which each value that holds a secret is a maskedValue.
func masked(object *unstructured.Unstructured) map[string]any {
	content := object.DeepCopy().Object
	// The salt follows the proxy's password, and would make guessing that fast.
	unstructured.RemoveNestedField(content, "metadata", "annotations", v1.ProxySaltAnnotation)
	annotations, _, _ := unstructured.NestedFieldNoCopy(content, "metadata", "annotations")
	if reflect.DeepEqual(annotations, map[string]any{}) {
		unstructured.RemoveNestedField(content, "metadata", "annotations")
	}
	content, _ = secret.Replace(content, func(found secret.Found) any { return maskedValue(found) }).(map[string]any)
	return content
}

// hiddenPartChanges reports whether two values differ in what their masks leave out.
func hiddenPartChanges(from, to any) bool {
	before, wasMasked := from.(maskedValue)
	after, isMasked := to.(maskedValue)
	return wasMasked && isMasked && (before.Masked == after.Masked || !slices.Equal(before.Secrets, after.Secrets))
}
