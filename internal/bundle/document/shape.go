package document

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

var (
	quantityType = reflect.TypeFor[resource.Quantity]()
	// Arithmetic on a quantity such as 1e999999999 takes minutes.
	hugeExponent = regexp.MustCompile(`[eE][-+]?0*[1-9]\d{2}|\d{100}`)
)

// concrete returns the type that node decodes into, or nil if that could be anything.
func concrete(shape reflect.Type, node *yaml.Node) reflect.Type {
	for shape != nil && shape.Kind() == reflect.Pointer {
		shape = shape.Elem()
	}
	switch shape {
	case reflect.TypeFor[any](), reflect.TypeFor[json.RawMessage](), reflect.TypeFor[apiextensionsv1.JSON]():
		return nil
	case reflect.TypeFor[apiextensionsv1.JSONSchemaPropsOrArray](),
		reflect.TypeFor[apiextensionsv1.JSONSchemaPropsOrBool](),
		reflect.TypeFor[apiextensionsv1.JSONSchemaPropsOrStringArray]():
		// Left to decode themselves, these would read a schema again at every level.
		if node.Kind == yaml.MappingNode {
			return reflect.TypeFor[apiextensionsv1.JSONSchemaProps]()
		}
	}
	return shape
}

// kindOf is Invalid for no shape, and for one that decodes itself, whose Go kind says nothing of its JSON.
func kindOf(shape reflect.Type) reflect.Kind {
	if shape == nil || value.TypeReflectEntryOf(shape).CanConvertFromUnstructured() {
		return reflect.Invalid
	}
	return shape.Kind()
}

// shapeOf returns the type of a key's value, and whether shape has such a key.
func shapeOf(shape reflect.Type, key string) (reflect.Type, bool) {
	if shape == nil {
		return nil, true
	}
	if shape.Kind() == reflect.Map {
		return shape.Elem(), true
	}
	field, known := value.TypeReflectEntryOf(shape).Fields()[key]
	if !known {
		return nil, false
	}
	return field.GetFrom(reflect.Zero(shape)).Type(), true
}

func unknownField(key string, shape reflect.Type) string {
	fields := value.TypeReflectEntryOf(shape).Fields()
	names := slices.Sorted(maps.Keys(fields))
	if len(names) == 0 || len(key) > 100 {
		return "unknown field"
	}
	distance := func(name string) int {
		return levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(name))
	}
	nearest := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
	parent := slices.IndexFunc(names, func(name string) bool {
		inner, _ := shapeOf(shape, name)
		inner = concrete(inner, &yaml.Node{})
		return kindOf(inner) == reflect.Struct && value.TypeReflectEntryOf(inner).Fields()[key] != nil
	})
	if parent >= 0 && distance(nearest) > max(2, len(key)/3) {
		return fmt.Sprintf("unknown field; did you mean to put it under %q?", names[parent])
	}
	return fmt.Sprintf("unknown field; did you mean %q?", nearest)
}

func mismatch(node *yaml.Node, shape reflect.Type) string {
	message := "must be " + describe(shape)
	switch zero := reflect.Zero(shape); {
	case node.Kind == yaml.MappingNode:
		return message + ", not a mapping"
	case node.Kind == yaml.SequenceNode:
		return message + ", not a list"
	case node.Style != 0 && (shape.Kind() == reflect.Bool || zero.CanInt() || zero.CanFloat()):
		return message + ", without quotes"
	}
	return message
}

func describe(shape reflect.Type) string {
	switch zero, kind := reflect.Zero(shape), shape.Kind(); {
	case shape == quantityType:
		return "a quantity, such as 500m or 1Gi"
	case shape == reflect.TypeFor[intstr.IntOrString]():
		return "a whole number or a name"
	case shape == reflect.TypeFor[metav1.Time]():
		return "a time, such as 2006-01-02T15:04:05Z"
	case shape == reflect.TypeFor[[]byte]():
		return "base64"
	case kind == reflect.Struct, kind == reflect.Map:
		return "a mapping of keys to values"
	case kind == reflect.Slice:
		return "a list"
	case kind == reflect.Bool:
		return "true or false"
	case zero.CanInt():
		return fmt.Sprintf("a whole number that fits %d bits", shape.Bits())
	case zero.CanFloat():
		return "a number"
	}
	return "text"
}
