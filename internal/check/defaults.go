package check

import (
	"encoding/json"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
)

// appliedPaths returns the fields that an applied manifest sets in an object, as ".spec.ports.name".
// Any other write tells nothing, since the API server counts the defaults that it fills in as that writer's.
func appliedPaths(object map[string]any) sets.Set[string] {
	paths := sets.New[string]()
	var walk func(path string, value any)
	walk = func(path string, value any) {
		paths.Insert(path)
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				walk(path, item)
			}
		case map[string]any:
			for key, child := range value {
				if strings.HasPrefix(key, "k:") { // This is how managedFields names an item of a list.
					walk(path, child)
				} else {
					walk(path+"."+strings.TrimPrefix(key, "f:"), child)
				}
			}
		}
	}
	read := func(encoded []byte) {
		var tree any
		_ = json.Unmarshal(encoded, &tree) // Most objects have no such record.
		walk("", tree)
	}
	stored := &unstructured.Unstructured{Object: object}
	read([]byte(stored.GetAnnotations()[corev1.LastAppliedConfigAnnotation]))
	for _, entry := range stored.GetManagedFields() {
		if entry.Operation == metav1.ManagedFieldsOperationApply && entry.FieldsV1 != nil {
			read(entry.FieldsV1.GetRawBytes())
		}
	}
	return paths
}

// withoutDefaults returns an object without each field that defaulting would put back as it is, but for the chosen.
func withoutDefaults(object map[string]any, s *structuralschema.Structural, chosen sets.Set[string]) map[string]any {
	var drop func(path string, value any, s *structuralschema.Structural)
	drop = func(path string, value any, s *structuralschema.Structural) {
		if s == nil {
			return
		}
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				drop(path, item, s.Items)
			}
		case map[string]any:
			for name, child := range value {
				schema, isNamed := s.Properties[name]
				defaulted := runtime.DeepCopyJSONValue(schema.Default.Object)
				defaulting.Default(defaulted, &schema)
				switch path := path + "." + name; {
				case !isNamed && s.AdditionalProperties != nil:
					drop(path, child, s.AdditionalProperties.Structural)
				case defaulted != nil && reflect.DeepEqual(child, defaulted) && !chosen.Has(path):
					delete(value, name)
				default:
					drop(path, child, &schema)
				}
			}
		}
	}
	object = runtime.DeepCopyJSON(object)
	drop("", object, s)
	return object
}
