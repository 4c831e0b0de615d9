package managed

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// Additions is what others have set on an object, and a new one made from a manifest would lack.
type Additions struct {
	Labels, Annotations map[string]string
	// Spec has the paths of the fields.
	Spec []string
}

// derived are the fields that the API server fills in, and fills in differently for a successor.
var derived = []string{"spec.clusterIP", "spec.clusterIPs", "spec.template.spec.serviceAccount"}

// AdditionsTo leaves out what is no setting: status, scaling, a restart, notes about this very object, and a value that
// the successor gets anyway. A tool that has written the whole object holds the API server's defaults too.
func AdditionsTo(manifest, successor, current *unstructured.Unstructured) Additions {
	current = current.DeepCopy()
	current.SetManagedFields(slices.DeleteFunc(current.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource != "" || entry.Manager == "kubectl-rollout" ||
			strings.HasPrefix(entry.Manager, v1.FieldManager) && !isOurs(entry)
	}))
	whole := WithOthersFields(manifest, current, nil)
	// A label that was carried over once is ours too, until our next apply.
	current.SetManagedFields(slices.DeleteFunc(current.GetManagedFields(), isOurs))
	marked := WithOthersFields(manifest, current, nil)
	return Additions{
		Labels:      addedMarks(marked.GetLabels(), manifest.GetLabels()),
		Annotations: addedMarks(marked.GetAnnotations(), manifest.GetAnnotations()),
		Spec:        addedPaths("spec", whole.Object["spec"], manifest.Object["spec"], successor.Object["spec"]),
	}
}

func addedMarks(whole, own map[string]string) map[string]string {
	added := map[string]string{}
	for key, value := range whole {
		_, isOwn := own[key]
		isNote := key == corev1.LastAppliedConfigAnnotation || strings.Contains(key, v1.OLMGroup+"/") ||
			strings.Contains(key, ".openshift.io/serving-cert-")
		if !isOwn && !isNote {
			added[key] = value
		}
	}
	return added
}

// addedPaths relies on whole having own's items in their places, and others' after them.
func addedPaths(path string, whole, own, successor any) (paths []string) {
	_, hasDefaults := successor.(map[string]any)
	switch {
	case reflect.DeepEqual(whole, successor), slices.Contains(derived, path):
		return nil
	case own == nil && !hasDefaults && !isEmpty(whole):
		return []string{path}
	}
	switch whole := whole.(type) {
	case map[string]any:
		for name, member := range whole {
			paths = append(paths, addedPaths(path+"."+name, member, fieldOf(own, name), fieldOf(successor, name))...)
		}
	case []any:
		for i, item := range whole {
			at := fmt.Sprintf("%s[%v]", path, cmp.Or(fieldOf(item, "name"), any(i)))
			paths = append(paths, addedPaths(at, item, itemOf(own, i), itemOf(successor, i))...)
		}
	}
	return paths
}

func itemOf(list any, i int) any {
	if items, _ := list.([]any); i < len(items) {
		return items[i]
	}
	return nil
}

// WithOthersFields returns a manifest with the fields that other managers have set, and that it leaves open.
// refused is the paths that the API server has found invalid, where not even others' fields may stay.
func WithOthersFields(manifest, current *unstructured.Unstructured, refused []string) *unstructured.Unstructured {
	wanted, ours := manifest.DeepCopy(), Of(current).parse()
	for _, entry := range current.GetManagedFields() {
		if !isOurs(entry) && !isRewrite(entry) {
			graft(wanted.Object, current.Object, kube.FieldsOf(entry), ours, "", refused)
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
