package storage

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
)

type structural = structuralschema.Structural

// anything is the schema of a value whose fields are all kept.
var anything = &structural{Extensions: structuralschema.Extensions{XPreserveUnknownFields: true}}

// isMeta reports whether a top-level field is one that no schema prunes.
func isMeta(name string) bool { return name == "apiVersion" || name == "kind" || name == "metadata" }

func contentOf(object map[string]any) map[string]any {
	content := maps.Clone(object)
	maps.DeleteFunc(content, func(name string, _ any) bool { return isMeta(name) })
	return content
}

// fieldOf returns the schema of a field, or nil if that is pruned.
func fieldOf(s *structural, name string) *structural {
	if property, ok := s.Properties[name]; ok {
		return &property
	}
	if s.XEmbeddedResource && isMeta(name) {
		return anything
	}
	return otherFieldsOf(s)
}

// otherFieldsOf returns the schema of the fields that are no properties, or nil if they are pruned.
func otherFieldsOf(s *structural) *structural {
	switch {
	case s.AdditionalProperties != nil && s.AdditionalProperties.Structural != nil:
		return s.AdditionalProperties.Structural
	case s.XPreserveUnknownFields:
		return anything
	case s.AdditionalProperties != nil:
		return &structural{}
	}
	return nil
}

func itemsOf(s *structural) *structural {
	switch {
	case s.Items != nil:
		return s.Items
	case s.XPreserveUnknownFields:
		return anything
	}
	return &structural{}
}

// mayPrune reports whether a value that fits one schema can have a field that the other prunes. nil prunes the value.
func mayPrune(from, to *structural) bool {
	switch {
	case from == nil, to == anything:
		return false
	case to == nil, from.XEmbeddedResource && !to.XEmbeddedResource && !to.XPreserveUnknownFields:
		return true
	}
	for name := range sets.KeySet(from.Properties).Union(sets.KeySet(to.Properties)) {
		if mayPrune(fieldOf(from, name), fieldOf(to, name)) {
			return true
		}
	}
	isScalar := to.XIntOrString || to.Type != "" && to.Type != "object" && to.Type != "array"
	switch {
	case from == anything && isScalar:
		return false // An object in its place would not be valid, which is not for a migration to judge.
	case from.Items != nil || from == anything && to.Items != nil:
		return mayPrune(itemsOf(from), itemsOf(to))
	}
	return mayPrune(otherFieldsOf(from), otherFieldsOf(to))
}

// prunedFields returns the fields that an object loses if it is stored under another schema as it is.
func prunedFields(object map[string]any, from, to *structural) []string {
	before := contentOf(object)
	after := runtime.DeepCopyJSON(before)
	pruning.Prune(after, to, true)
	return missingFields("", before, after, from)
}

// missingFields returns the paths of the values that after lacks. It spares a default, which nobody need have chosen.
func missingFields(path string, before, after any, s *structural) (missing []string) {
	s = cmp.Or(s, anything)
	if before == nil || after == nil && reflect.DeepEqual(before, s.Default.Object) {
		return nil
	}
	switch before := before.(type) {
	case map[string]any:
		fields, _ := after.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(before)) {
			missing = append(missing, missingFields(join(path, name), before[name], fields[name], fieldOf(s, name))...)
		}
		if len(before) > 0 {
			return missing
		}
	case []any:
		if items, _ := after.([]any); len(items) >= len(before) && after != nil {
			for i, item := range before {
				missing = append(missing, missingFields(fmt.Sprintf("%s[%d]", path, i), item, items[i], itemsOf(s))...)
			}
			return missing
		}
		return []string{path}
	}
	if after == nil {
		return []string{path}
	}
	return nil
}

func join(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

// withoutEmpty returns a copy of a value that has nil for false, 0, "", an empty list, and an object with nothing else.
func withoutEmpty(value any) any {
	switch value := value.(type) {
	case map[string]any:
		fields := map[string]any{}
		for name, field := range value {
			field = withoutEmpty(field)
			if field != nil {
				fields[name] = field
			}
		}
		if len(fields) > 0 {
			return fields
		}
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = withoutEmpty(item)
		}
		if len(items) > 0 {
			return items
		}
	default:
		if value != nil && !reflect.ValueOf(value).IsZero() {
			return value
		}
	}
	return nil
}

// hiddenFields returns the fields that an object may hold at a version that is not served, and would lose. They
// cannot be read, but managedFields still list what each client has set.
func hiddenFields(object *unstructured.Unstructured, from, to *structural) (hidden []string) {
	unknown := []string{"fields that cannot be read"}
	entries := object.GetManagedFields()
	if len(entries) == 0 {
		return unknown
	}
	for _, entry := range entries {
		if entry.APIVersion == object.GetAPIVersion() {
			continue // All that was written at the storage version fits it.
		}
		var owned map[string]any
		if entry.FieldsV1 == nil || utiljson.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil {
			return unknown
		}
		delete(owned, "f:metadata")
		hidden = append(hidden, ownedAndPruned("", owned, from, to)...)
	}
	slices.Sort(hidden)
	return slices.Compact(hidden)
}

func ownedAndPruned(path string, owned map[string]any, from, to *structural) (pruned []string) {
	switch {
	case from == nil:
		return nil
	case to == nil:
		return []string{path}
	case len(owned) == 0 && (from.Type != "object" || from.XMapType != nil && *from.XMapType == "atomic"):
		if mayPrune(from, to) {
			return []string{"a part of " + path} // It is owned as a whole.
		}
	}
	for key, value := range owned {
		inner, _ := value.(map[string]any)
		if name, isField := strings.CutPrefix(key, "f:"); isField {
			pruned = append(pruned, ownedAndPruned(join(path, name), inner, fieldOf(from, name), fieldOf(to, name))...)
		} else if key != "." {
			pruned = append(pruned, ownedAndPruned(path+"[*]", inner, itemsOf(from), itemsOf(to))...)
		}
	}
	return pruned
}
