package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
)

// directive is the key by which a merge patch deletes or replaces the whole map that holds it.
const directive = "$patch"

// applyTo returns nil for an object that the patch deletes.
func (c compiledPatch) applyTo(o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	apply := c.applyOperations
	if c.merge != nil {
		apply = c.applyMerge
	}
	patched, err := apply(o)
	if err != nil || patched == nil {
		return nil, err
	}
	if o.GetKind() == "Secret" {
		c.dropShadowedKeys(o.Object, patched)
	}
	return &unstructured.Unstructured{Object: patched}, keepsIdentity(o.Object, patched)
}

// dropShadowedKeys lets a patch win over a Secret's other section, since data and stringData hold the same keys.
func (c compiledPatch) dropShadowedKeys(before, after map[string]any) {
	isPatched := func(section, key string) bool {
		old, _, _ := unstructured.NestedFieldNoCopy(before, section, key)
		next, _, _ := unstructured.NestedFieldNoCopy(after, section, key)
		if c.merge != nil {
			if named := c.merge.Field(section); named != nil && named.Value.Field(key) != nil {
				return true
			}
		}
		return !reflect.DeepEqual(old, next)
	}
	shrunk := map[string]map[string]any{}
	for section, other := range map[string]string{"data": "stringData", "stringData": "data"} {
		values, _ := after[section].(map[string]any)
		left := maps.Clone(values) // The bundle's manifest may share the map.
		maps.DeleteFunc(left, func(key string, _ any) bool {
			_, wins, _ := unstructured.NestedFieldNoCopy(after, "stringData", key)
			return isPatched(other, key) && !isPatched(section, key) && (section == "stringData" || !wins)
		})
		if len(left) < len(values) {
			shrunk[section] = left
		}
	}
	for section, left := range shrunk {
		after[section] = left
	}
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

func (c compiledPatch) applyOperations(o *unstructured.Unstructured) (map[string]any, error) {
	named := map[string]any{}
	for _, operation := range c.operations {
		for _, pointerOf := range []func() (string, error){operation.Path, operation.From} {
			if pointer, err := pointerOf(); err == nil {
				addPointer(named, pointer)
			}
		}
	}
	encoded, err := json.Marshal(partOf(o.Object, named))
	if err == nil {
		encoded, err = c.operations.Apply(encoded)
	}
	var patched map[string]any
	if err == nil {
		err = kjson.Unmarshal(encoded, &patched)
	}
	return withPart(o.Object, named, patched), err
}

// addPointer names the whole value at a JSON pointer, as a merge patch would.
func addPointer(named map[string]any, pointer string) {
	for _, step := range strings.Split(pointer, "/")[1:] {
		key := unescapePointer.Replace(step)
		below, isMap := named[key].(map[string]any)
		if !isMap {
			below = map[string]any{}
			named[key] = below
		}
		named = below
	}
	named[directive] = "replace"
}

// partOf returns the fields of content that a patch names. Leaving out the rest, such as a CRD's schemas, keeps the
// time that a patch takes in proportion to the patch.
func partOf(content, named map[string]any) map[string]any {
	if named == nil || named[directive] != nil {
		return content
	}
	part := map[string]any{}
	for key := range named {
		if value, present := content[key]; present {
			part[key] = value
		}
		if fields, isMap := content[key].(map[string]any); isMap {
			below, _ := named[key].(map[string]any)
			part[key] = partOf(fields, below)
		}
	}
	return part
}

// withPart puts back what partOf took, once it is patched. It does not change content.
func withPart(content, named, part map[string]any) map[string]any {
	if content == nil || named == nil || named[directive] != nil {
		return part
	}
	whole := maps.Clone(content)
	for key := range named {
		value, present := part[key]
		if fields, isMap := value.(map[string]any); isMap {
			before, _ := content[key].(map[string]any)
			below, _ := named[key].(map[string]any)
			value = withPart(before, below, fields)
		}
		whole[key] = value
		if !present {
			delete(whole, key)
		}
	}
	return whole
}

// keepsIdentity refuses a patch that makes another object of one, or that touches how Revisor knows its own.
func keepsIdentity(before, after map[string]any) error {
	old, _ := identityFields(before) // The renderer made it.
	next, err := identityFields(after)
	for _, name := range slices.Sorted(maps.Keys(mergedKeys(old, next))) {
		if err == nil && !reflect.DeepEqual(old[name], next[name]) {
			return fmt.Errorf("a patch cannot change %s", name)
		}
	}
	return err
}

func identityFields(content map[string]any) (map[string]any, error) {
	metadata, _ := content["metadata"].(map[string]any)
	fields := map[string]any{"apiVersion": content["apiVersion"], "kind": content["kind"]}
	for name, value := range metadata {
		if name != "labels" && name != "annotations" {
			fields["metadata."+name] = value
			continue
		}
		entries, _, err := unstructured.NestedStringMap(metadata, name)
		if err != nil {
			return nil, fmt.Errorf("the values of metadata.%s must be strings; put them in quotes", name)
		}
		for key, value := range entries {
			if strings.Contains(key, apiv1.OLMGroup+"/") {
				fields["metadata."+name+"["+key+"]"] = value
			}
		}
	}
	return fields, nil
}

func mergedKeys(a, b map[string]any) map[string]any {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return both
}
