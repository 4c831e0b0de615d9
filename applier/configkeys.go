package applier

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// changedKeys names what differs between two configs, down to a variable or a volume. It gives no value, since that may
// be a secret.
func changedKeys(from, to Config) (keys []string) {
	before, after := from.byKey(), to.byKey()
	for _, key := range differing(before, after) {
		items := differing(byName(before[key]), byName(after[key]))
		if len(items) == 0 {
			keys = append(keys, key)
		}
		for _, name := range items {
			keys = append(keys, key+"["+name+"]")
		}
	}
	isOfValues := func(key string) bool { return strings.HasPrefix(key, "values") }
	if !bytes.Equal(from.Values, to.Values) && !slices.ContainsFunc(keys, isOfValues) {
		keys = append(keys, "valuesFrom") // The content of a source has changed.
	}
	return keys
}

func differing(a, b map[string]any) []string {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(key string) bool {
		old, had := a[key]
		next, has := b[key]
		return had == has && reflect.DeepEqual(old, next) // Among a chart's values, null is not the same as absent.
	})
}

func (c Config) byKey() map[string]any {
	keys := map[string]any{
		"collisionProtection": cmp.Or(c.CollisionProtection, v1.CollisionProtectionPrevent),
		"createNamespace":     c.CreateNamespace,
		"userRoles":           c.UserRoles,
	}
	var inline map[string]any
	_ = json.Unmarshal(c.Inline, &inline) // It is canonical, or empty.
	var add func(path string, value any, depth int)
	add = func(path string, value any, depth int) {
		fields, _ := value.(map[string]any)
		if len(fields) == 0 || depth == 0 {
			keys[path] = value
			return
		}
		for field, value := range fields {
			add(path+"."+field, value, depth-1)
		}
	}
	for key, value := range inline {
		depth := 1
		if key == "values" {
			depth = 3 // Many charts have all their values under one or two keys.
		}
		add(key, value, depth)
	}
	return keys
}

// byName groups the items of a list that have names. A volume can be mounted twice.
func byName(list any) map[string]any {
	named := map[string]any{}
	items, _ := list.([]any)
	for _, item := range items {
		entry, _ := item.(map[string]any)
		if name, ok := entry["name"].(string); ok {
			earlier, _ := named[name].([]any)
			named[name] = append(earlier, item)
		}
	}
	return named
}
