package document

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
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
	case nil, reflect.TypeFor[any]():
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

func decodesItself(shape reflect.Type) bool {
	return shape.PkgPath() != "" && reflect.PointerTo(shape).Implements(reflect.TypeFor[json.Unmarshaler]())
}

func nodeKind(shape reflect.Type) yaml.Kind {
	switch kind := shape.Kind(); {
	case kind == reflect.Struct, kind == reflect.Map:
		return yaml.MappingNode
	case kind == reflect.Slice && shape.Elem().Kind() != reflect.Uint8:
		return yaml.SequenceNode
	default:
		return yaml.ScalarNode
	}
}

func describe(shape reflect.Type) string {
	switch zero := reflect.Zero(shape); {
	case shape == quantityType:
		return "a quantity, such as 500m or 1Gi"
	case shape == reflect.TypeFor[intstr.IntOrString]():
		return "a whole number or a name"
	case shape == reflect.TypeFor[metav1.Time]():
		return "a time, such as 2006-01-02T15:04:05Z"
	case nodeKind(shape) == yaml.MappingNode:
		return "a mapping of keys to values"
	case nodeKind(shape) == yaml.SequenceNode:
		return "a list"
	case shape.Kind() == reflect.Slice:
		return "base64"
	case shape.Kind() == reflect.Bool:
		return "true or false"
	case zero.CanInt():
		return fmt.Sprintf("a whole number that fits %d bits", shape.Bits())
	case zero.CanFloat():
		return "a number"
	default:
		return "text"
	}
}

// shapeOf returns the type of a key's value, and whether shape has such a key.
func shapeOf(shape reflect.Type, key string) (reflect.Type, bool) {
	switch {
	case shape == nil:
		return nil, true
	case shape.Kind() == reflect.Map:
		return shape.Elem(), true
	default:
		field, known := fieldsOf(shape)[key]
		return field, known
	}
}

var fieldCache sync.Map // reflect.Type → map[string]reflect.Type

// fieldsOf returns a struct's fields by their JSON names.
func fieldsOf(shape reflect.Type) map[string]reflect.Type {
	if cached, ok := fieldCache.Load(shape); ok {
		return cached.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for field := range shape.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct: // A Quantity embeds a string.
			maps.Copy(fields, fieldsOf(field.Type))
		case name != "" && name != "-":
			fields[name] = field.Type
		}
	}
	fieldCache.Store(shape, fields)
	return fields
}

func unknownField(key string, shape reflect.Type) string {
	fields := fieldsOf(shape)
	names := slices.Sorted(maps.Keys(fields))
	if len(names) == 0 || len(key) > 100 {
		return "unknown field"
	}
	distance := func(name string) int { return levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(name)) }
	nearest := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) > max(2, len(key)/3) {
		for _, name := range names {
			if inner := concrete(fields[name], &yaml.Node{}); inner != nil && inner.Kind() == reflect.Struct && fieldsOf(inner)[key] != nil {
				return fmt.Sprintf("unknown field; did you mean to put it under %q?", name)
			}
		}
	}
	return fmt.Sprintf("unknown field; did you mean %q?", nearest)
}
