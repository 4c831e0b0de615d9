package revision

import (
	"fmt"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// AsCRD reads a manifest as a CustomResourceDefinition, and leaves the manifest as it is.
//
// The result is that of apimachinery's converter, which alone takes time quadratic in the depth of a
// schema: it goes through JSON again at each "items". So it is given one node of a schema at a time.
func AsCRD(manifest *unstructured.Unstructured) (*apiextensionsv1.CustomResourceDefinition, error) {
	outline := maps.Clone(manifest.Object)
	spec := cloneMember(outline, "spec")
	versions, _ := spec["versions"].([]any)
	schemas := make([]map[string]any, len(versions))
	if versions = slices.Clone(versions); versions != nil {
		spec["versions"] = versions
	}
	for i, item := range versions {
		if version, ok := item.(map[string]any); ok {
			version = maps.Clone(version)
			versions[i], schemas[i] = version, take[map[string]any](cloneMember(version, "schema"), "openAPIV3Schema")
		}
	}

	crd := &apiextensionsv1.CustomResourceDefinition{}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(outline, crd)
	for i, schema := range schemas {
		if err == nil && schema != nil {
			crd.Spec.Versions[i].Schema.OpenAPIV3Schema = &apiextensionsv1.JSONSchemaProps{}
			err = readSchema(schema, crd.Spec.Versions[i].Schema.OpenAPIV3Schema)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the manifest is not a valid CRD: %w", err)
	}
	return crd, nil
}

func readSchema(node map[string]any, schema *apiextensionsv1.JSONSchemaProps) error {
	rest := maps.Clone(node)
	valueType, description := take[string](rest, "type"), take[string](rest, "description")
	properties, items, values := take[map[string]any](rest, "properties"), take[map[string]any](rest, "items"), take[map[string]any](rest, "additionalProperties")
	if len(rest) > 0 {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(rest, schema); err != nil {
			return err
		}
	}
	schema.Type, schema.Description = valueType, description

	if properties != nil {
		schema.Properties = make(map[string]apiextensionsv1.JSONSchemaProps, len(properties))
		child := &apiextensionsv1.JSONSchemaProps{}
		for name, member := range properties {
			property, ok := member.(map[string]any)
			if !ok && member != nil {
				return fmt.Errorf("the property %q is not a schema", name)
			}
			*child = apiextensionsv1.JSONSchemaProps{}
			if err := readSchema(property, child); err != nil {
				return err
			}
			schema.Properties[name] = *child
		}
	}
	if items != nil {
		schema.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &apiextensionsv1.JSONSchemaProps{}}
		if err := readSchema(items, schema.Items.Schema); err != nil {
			return err
		}
	}
	if values == nil {
		return nil
	}
	schema.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &apiextensionsv1.JSONSchemaProps{}}
	return readSchema(values, schema.AdditionalProperties.Schema)
}

// take removes and returns an object's member, if it is a T.
func take[T any](object map[string]any, name string) T {
	member, ok := object[name].(T)
	if ok {
		delete(object, name)
	}
	return member
}

// cloneMember replaces an object's member with a copy that may be changed. It is nil if the member is no object.
func cloneMember(object map[string]any, name string) map[string]any {
	member, ok := object[name].(map[string]any)
	if ok {
		member = maps.Clone(member)
		object[name] = member
	}
	return member
}
