package applier

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// changedKeys names what differs between two configs, down to a variable or a volume. It gives no value, since that may be a secret.
func changedKeys(from, to Config) []string {
	before, after := from.byKey(), to.byKey()
	both := maps.Clone(before)
	maps.Copy(both, after)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(key string) bool { return reflect.DeepEqual(before[key], after[key]) })
}

func (c Config) byKey() map[string]any {
	keys := map[string]any{
		"collisionProtection": cmp.Or(c.CollisionProtection, v1.CollisionProtectionPrevent), "createNamespace": c.CreateNamespace, "userRoles": c.UserRoles,
	}
	var inline map[string]any
	_ = json.Unmarshal(c.Inline, &inline) // It is canonical, or empty.
	for key, value := range inline {
		fields, nested := value.(map[string]any)
		if !nested {
			keys[key] = value
		}
		for field, value := range fields {
			items, _ := value.([]any)
			if len(items) == 0 {
				keys[key+"."+field] = value
			}
			for _, item := range items {
				path := key + "." + field
				if entry, _ := item.(map[string]any); entry["name"] != nil {
					path += fmt.Sprintf("[%v]", entry["name"])
				}
				held, _ := keys[path].([]any)
				keys[path] = append(held, item)
			}
		}
	}
	return keys
}
