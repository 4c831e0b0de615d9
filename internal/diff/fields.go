package diff

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/check/rbac"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// FieldChange is a field that differs. List items that have names are addressed by them: "containers[manager].image".
type FieldChange struct {
	Action Action `json:"action"`
	Path   string `json:"path"`
	From   any    `json:"from,omitempty"`
	To     any    `json:"to,omitempty"`
	// Generated is true if a chart generates the new value anew at each render.
	Generated bool `json:"generated,omitempty"`
}

type fieldWalker struct {
	crd          bool
	changes      []FieldChange
	descriptions int
}

// Fields compares two objects.
func Fields(from, to *unstructured.Unstructured) []FieldChange {
	changes, _ := compareFields(from, to)
	return changes
}

func compareFields(from, to *unstructured.Unstructured) (changes []FieldChange, descriptions int) {
	if reflect.DeepEqual(from.Object, to.Object) {
		return nil, 0
	}
	walker := fieldWalker{crd: to.GetKind() == crdKind}
	before, after := masked(from), masked(to)
	if from.GetName() != to.GetName() {
		for _, content := range []map[string]any{before, after} {
			unstructured.RemoveNestedField(content, "metadata", "name")
			unstructured.RemoveNestedField(content, "roleRef", "name")
		}
	}
	if to.GroupVersionKind().Group == rbacv1.GroupName {
		walker.changes = compareRules(from, to)
		if len(walker.changes) > 0 {
			delete(before, "rules")
			delete(after, "rules")
		}
	}
	walker.walk("", before, after)
	return walker.changes, walker.descriptions
}

// compareRules tells a role's change by what it allows, since its rules have no names and their order means nothing.
func compareRules(from, to *unstructured.Unstructured) []FieldChange {
	rulesOf := func(object *unstructured.Unstructured) rbac.Rules {
		rules := rbac.Rules{}
		policy, _ := rbac.PolicyOf([]*unstructured.Unstructured{object}) // Compare has read it once already
		for _, role := range policy.Roles {
			rules.Add("", role.Rules...)
		}
		return rules
	}
	before, after := rulesOf(from), rulesOf(to)
	var changes []FieldChange
	for _, rule := range after.Without(before).Compact()[""] {
		changes = append(changes, FieldChange{Action: Added, Path: "rules", To: rbac.Describe(rule)})
	}
	for _, rule := range before.Without(after).Compact()[""] {
		changes = append(changes, FieldChange{Action: Removed, Path: "rules", From: rbac.Describe(rule)})
	}
	return changes
}

func (w *fieldWalker) walk(path string, from, to any) {
	fromMap, wasMap := from.(map[string]any)
	toMap, isMap := to.(map[string]any)
	fromList, wasList := from.([]any)
	toList, isList := to.([]any)
	switch {
	case wasMap && isMap:
		for _, key := range keysOfBoth(fromMap, toMap) {
			w.walk(childPath(path, key), fromMap[key], toMap[key])
		}
	case reflect.DeepEqual(from, to):
	case (wasList || from == nil) && (isList || to == nil) && w.walkList(path, fromList, toList):
	case w.crd && strings.HasSuffix(path, ".description") && !wasMap && !isMap:
		w.descriptions++
	case from == nil:
		w.changes = append(w.changes, FieldChange{Action: Added, Path: path, To: to})
	case to == nil:
		w.changes = append(w.changes, FieldChange{Action: Removed, Path: path, From: from})
	default:
		w.changes = append(w.changes, FieldChange{Action: Changed, Path: path, From: from, To: to})
	}
}

// walkList compares item by item, and reports false where the list reads better as a whole.
func (w *fieldWalker) walkList(path string, from, to []any) bool {
	before, oldOrder := byName(from)
	after, newOrder := byName(to)
	if before == nil || after == nil {
		if len(from) != len(to) {
			return false
		}
		for i := range from {
			w.walk(fmt.Sprintf("%s[%d]", path, i), from[i], to[i])
		}
		return true
	}
	found := len(w.changes) + w.descriptions
	for _, name := range keysOfBoth(before, after) {
		w.walk(path+"["+name+"]", before[name], after[name])
	}
	if found == len(w.changes)+w.descriptions && len(from) > 0 {
		w.changes = append(w.changes, FieldChange{Action: Changed, Path: path + " (order)", From: oldOrder, To: newOrder})
	}
	return true
}

// byName returns nil unless every item has a name of its own.
func byName(list []any) (items map[string]any, order []string) {
	items = map[string]any{}
	for _, item := range list {
		entry, _ := item.(map[string]any)
		name := text(entry["name"])
		if name == "" || items[name] != nil {
			return nil, nil
		}
		items[name], order = item, append(order, name)
	}
	return items, order
}

func childPath(path, key string) string {
	switch {
	case strings.ContainsAny(key, "./ "):
		return path + "[" + key + "]"
	case path == "":
		return key
	}
	return path + "." + key
}

// maskedValue compares by its value, and shows only its mask.
type maskedValue secret.Found

func (m maskedValue) MarshalJSON() ([]byte, error) { return json.Marshal(m.Masked) }

// masked returns a copy of an object's content in which each value that holds a secret is a maskedValue.
func masked(object *unstructured.Unstructured) map[string]any {
	content := object.DeepCopy().Object
	// The salt follows the proxy's password, and would make guessing that fast.
	unstructured.RemoveNestedField(content, "metadata", "annotations", v1.ProxySaltAnnotation)
	content, _ = secret.Replace(content, func(found secret.Found) any { return maskedValue(found) }).(map[string]any)
	unstructured.RemoveNestedField(content, "metadata", "annotations", secret.MarksAnnotation)
	annotations, _, _ := unstructured.NestedFieldNoCopy(content, "metadata", "annotations")
	if reflect.DeepEqual(annotations, map[string]any{}) {
		unstructured.RemoveNestedField(content, "metadata", "annotations")
	}
	return content
}

// hiddenPartChanges reports whether two values differ in what their masks leave out.
func hiddenPartChanges(from, to any) bool {
	before, wasMasked := from.(maskedValue)
	after, isMasked := to.(maskedValue)
	return wasMasked && isMasked && (before.Masked == after.Masked || !slices.Equal(before.Secrets, after.Secrets))
}
