package render

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Canonical returns the form of the config that is hashed and stored, or nil for the
// empty config. ParseConfig reads it back.
//
// These bytes are part of every revision key and must never change. They are compact JSON
// with sorted keys, which leaves out every zero value but those behind a pointer. It is
// built here rather than by the types' omitempty tags, which Kubernetes releases change.
func (c Config) Canonical() []byte {
	root := canonicalFields(reflect.ValueOf(c))
	if c.DeploymentConfig != nil {
		deployment := root["deploymentConfig"].(map[string]any)
		if selector := c.DeploymentConfig.NodeSelector; selector != nil {
			deployment["nodeSelector"] = selector // {} clears
		}
		if len(deployment) == 0 {
			delete(root, "deploymentConfig")
		}
	}
	if len(root) == 0 {
		return nil
	}
	data, _ := json.Marshal(root) // strings, numbers, booleans, lists and maps always encode
	return data
}

func canonicalFields(value reflect.Value) map[string]any {
	fields := map[string]any{}
	for field, fieldValue := range value.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			maps.Copy(fields, canonicalFields(fieldValue))
		} else if canonical, present := canonicalValue(fieldValue); present {
			fields[name] = canonical
		}
	}
	return fields
}

// canonicalValue returns a value's JSON form, and whether it differs from an absent one.
func canonicalValue(value reflect.Value) (canonical any, present bool) {
	if value.Kind() == reflect.Pointer {
		if value.IsNil() {
			return nil, false
		}
		canonical, _ = canonicalValue(value.Elem())
		return canonical, true
	}
	switch typed := value.Interface().(type) {
	case resource.Quantity:
		return canonicalQuantity(typed), !typed.IsZero()
	case json.Marshaler:
		return typed, !value.IsZero()
	}
	switch value.Kind() {
	case reflect.Struct:
		fields := canonicalFields(value)
		return fields, len(fields) > 0
	case reflect.Map:
		entries := map[string]any{}
		for key, entry := range value.Seq2() {
			entries[key.String()], _ = canonicalValue(entry)
		}
		return entries, len(entries) > 0
	case reflect.Slice:
		items := make([]any, value.Len())
		for i := range items {
			items[i], _ = canonicalValue(value.Index(i))
		}
		return items, len(items) > 0
	default:
		return value.Interface(), !value.IsZero()
	}
}

// canonicalQuantity spells an amount in one way: the shorter of its decimal and binary forms.
func canonicalQuantity(quantity resource.Quantity) string {
	amount := *quantity.AsDec()
	decimal := resource.NewDecimalQuantity(amount, resource.DecimalSI).String()
	binary := resource.NewDecimalQuantity(amount, resource.BinarySI).String()
	spellings := []string{decimal, binary}
	if len(binary) < len(decimal) {
		spellings = []string{binary, decimal}
	}
	for _, spelling := range spellings {
		// Beyond the largest suffix, String loses the magnitude.
		if parsed, err := resource.ParseQuantity(spelling); err == nil && parsed.Cmp(quantity) == 0 {
			return spelling
		}
	}
	return resource.NewDecimalQuantity(amount, resource.DecimalExponent).String()
}
