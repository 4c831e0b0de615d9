package managed

import (
	"cmp"
	"fmt"
	"reflect"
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
