package managed

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// RewriteManager holds the fields of an object that has been written whole, until AbsorbRewrite.
const RewriteManager = v1.FieldManager + "-rewrite"

func isRewrite(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == RewriteManager }

// IsRewritten reports whether an object still needs AbsorbRewrite.
func IsRewritten(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), isRewrite)
}

// AbsorbRewrite makes the fields of a rewrite ours, so that their drift shows, and a later manifest can drop them.
func AbsorbRewrite(object Object) {
	absorb(object, isRewrite, func(string, fieldpath.Path) bool { return false })
}

// WithOthersFields returns a manifest with the fields that other managers have set, and that it leaves open.
// refused is the paths that the API server has found invalid, where not even others' fields may stay.
func WithOthersFields(manifest, current *unstructured.Unstructured, refused []string) *unstructured.Unstructured {
	wanted, ours := manifest.DeepCopy(), Of(current).parse()
	for _, entry := range current.GetManagedFields() {
		if !isOurs(entry) && !isRewrite(entry) {
			graft(wanted.Object, current.Object, fieldsOf(entry), ours, "", refused)
		}
	}
	return wanted
}

// graft copies their fields from current into wanted. One inside something that we have dropped goes with that.
func graft(wanted, current any, theirs, ours *fieldpath.Set, path string, refused []string) any {
	if theirs.Empty() && wanted == nil {
		return current
	}
	if theirs.Empty() {
		return wanted
	}
	switch current := current.(type) {
	case map[string]any:
		into, _ := wanted.(map[string]any)
		if into == nil {
			into = map[string]any{}
		}
		for name, content := range current {
			field, at := fieldpath.FieldNameElement(name), strings.TrimPrefix(path+"."+name, ".")
			if holds(theirs, field) && (into[name] != nil || !holds(ours, field) && !slices.Contains(refused, at)) {
				into[name] = graft(into[name], content, theirs.WithPrefix(field), ours.WithPrefix(field), at, refused)
			}
		}
		return into
	case []any:
		into, _ := wanted.([]any)
		for _, item := range current {
			keys := keysOf(theirs, item)
			if len(keys) == 0 {
				continue
			}
			key := keys[0]
			if i := slices.IndexFunc(into, func(own any) bool { return identifies(key, own) }); i >= 0 {
				at := fmt.Sprintf("%s[%d]", path, i)
				into[i] = graft(into[i], item, theirs.WithPrefix(key), ours.WithPrefix(key), at, refused)
			} else if !holds(ours, key) && !clashes(item, into, path, refused) {
				into = append(into, item)
			}
		}
		return into
	}
	return wanted
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// clashes reports whether their item cannot stand beside ours, since a field that must tell the items of a list apart
// does not. That is what an edit to an item's key leaves: a port with our name and another number, say.
func clashes(item any, ours []any, list string, refused []string) bool {
	prefix := listIndex.ReplaceAllString(list, "") + "."
	return slices.ContainsFunc(refused, func(path string) bool {
		name, inList := strings.CutPrefix(listIndex.ReplaceAllString(path, ""), prefix)
		return inList && !strings.Contains(name, ".") && slices.ContainsFunc(ours, func(own any) bool {
			a, b := fieldOf(item, name), fieldOf(own, name)
			return reflect.DeepEqual(a, b) || name == "name" && (a == nil || b == nil)
		})
	})
}
