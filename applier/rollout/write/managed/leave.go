package managed

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// wildcard stands in a pointer for every key of a map, or every item of a list.
const wildcard = "*"

var unescape = strings.NewReplacer("~1", "/", "~0", "~")

// Leave edits a manifest so that applying it to current changes nothing at some JSON pointers. An index counts the
// manifest's items, and each is matched with a live one by its name if it has one.
func Leave(manifest, current *unstructured.Unstructured, pointers []string) {
	h := holders{ours: Of(current).parse(), theirs: &fieldpath.Set{}}
	for _, entry := range current.GetManagedFields() {
		// An adoption makes the former installer's fields ours, and those go if the manifest leaves them out.
		if !isOurs(entry) && !h.ours.Empty() {
			h.theirs = h.theirs.Union(kube.FieldsOf(entry))
		}
	}
	for _, pointer := range pointers {
		if path := strings.Split(pointer, "/")[1:]; len(path) > 0 {
			h.leave(manifest.Object, current.Object, path)
		}
	}
	if manifest.GetResourceVersion() == "" {
		manifest.SetResourceVersion(current.GetResourceVersion()) // The next change must not be lost either.
	}
}

// holders has who holds the fields below one place in an object. Inside an atomic value, both are empty.
type holders struct{ ours, theirs *fieldpath.Set }

func (h holders) below(element fieldpath.PathElement) holders {
	return holders{h.ours.WithPrefix(element), h.theirs.WithPrefix(element)}
}

func (h holders) leave(wanted, current any, path []string) {
	switch wanted := wanted.(type) {
	case map[string]any:
		live, _ := current.(map[string]any)
		h.leaveFields(wanted, live, path)
	case []any:
		live, _ := current.([]any)
		h.leaveItems(wanted, live, path)
	}
}

func (h holders) leaveFields(wanted, current map[string]any, path []string) {
	names := []string{unescape.Replace(path[0])}
	if path[0] == wildcard {
		names = slices.Collect(maps.Keys(wanted))
	}
	for _, name := range names {
		field := fieldpath.FieldNameElement(name)
		switch value, exists := current[name]; {
		case len(path) > 1:
			h.below(field).leave(wanted[name], value, path[1:])
		case !exists, holds(h.theirs, field) && !holds(h.ours, field):
			delete(wanted, name)
		default:
			wanted[name] = runtime.DeepCopyJSONValue(value)
		}
	}
}

func (h holders) leaveItems(wanted, current []any, path []string) {
	for i, item := range wanted {
		live := itemOf(current, i)
		if name, isNamed := fieldOf(item, "name").(string); isNamed {
			live = nil
			if at := slices.IndexFunc(current, func(other any) bool { return fieldOf(other, "name") == name }); at >= 0 {
				live = current[at]
			}
		}
		switch {
		case live == nil, path[0] != wildcard && path[0] != strconv.Itoa(i):
		case len(path) == 1:
			wanted[i] = runtime.DeepCopyJSONValue(live)
		default:
			var key fieldpath.PathElement
			if keys := slices.Concat(keysOf(h.ours, live), keysOf(h.theirs, live)); len(keys) > 0 {
				key = keys[0]
			}
			h.below(key).leave(item, live, path[1:])
		}
	}
}

// IsFilledIn reports whether a program holds a field of some name. People's tools and Revisor do not count.
func IsFilledIn(object metav1.Object, name string) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		isTool := slices.Contains(usersTools, entry.Manager) || strings.HasPrefix(entry.Manager, "kubectl")
		if isTool || strings.HasPrefix(entry.Manager, v1.FieldManager) {
			return false
		}
		for path := range kube.FieldsOf(entry).All() {
			if ptr.Deref(path[len(path)-1].FieldName, "") == name {
				return true
			}
		}
		return false
	})
}

// Names returns the name of each item that is ours in a list at the top of an object.
func (f Fields) Names(list string) (names []string) {
	for _, key := range keysOf(f.parse().WithPrefix(fieldpath.FieldNameElement(list)), nil) {
		if name, isText := (*key.Key)[0].Value.Unstructured().(string); isText && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
