package managed

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Additions is what others have set on an object, and a new one made from a manifest would lack.
type Additions struct {
	Labels, Annotations map[string]string
	// Spec has the paths of the fields.
	Spec []string
}

// AdditionsTo leaves out what is no setting: status, scaling, a restart, and notes about this very object.
func AdditionsTo(manifest, current *unstructured.Unstructured) Additions {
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
		Spec:        addedPaths("spec", whole.Object["spec"], manifest.Object["spec"]),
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
func addedPaths(path string, whole, own any) (paths []string) {
	if own == nil && !isEmpty(whole) {
		return []string{path}
	}
	switch whole := whole.(type) {
	case map[string]any:
		for name, member := range whole {
			paths = append(paths, addedPaths(path+"."+name, member, fieldOf(own, name))...)
		}
	case []any:
		items, _ := own.([]any)
		for i, item := range whole {
			var name, ownItem any = i, nil
			if given := fieldOf(item, "name"); given != nil {
				name = given
			}
			if i < len(items) {
				ownItem = items[i]
			}
			paths = append(paths, addedPaths(fmt.Sprintf("%s[%v]", path, name), item, ownItem)...)
		}
	}
	return paths
}
