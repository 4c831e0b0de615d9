package rollout

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// A CRD between these sizes takes the API server long enough to be worth a rehearsal and a placeholder.
// A larger one may be refused for its size, which neither would show.
const (
	largeCRD    = 128 << 10
	oversizeCRD = 1400 << 10
)

func isLargeCRD(manifest *unstructured.Unstructured) bool {
	if manifest.GroupVersionKind().GroupKind() != crdKind {
		return false
	}
	size := jsonSize(manifest.Object)
	return largeCRD <= size && size < oversizeCRD
}

// jsonSize estimates the length of a value's JSON without encoding it.
func jsonSize(value any) int {
	size := len(`"",`)
	switch value := value.(type) {
	case string:
		size += len(value)
	case []any:
		for _, item := range value {
			size += jsonSize(item)
		}
	case map[string]any:
		for name, member := range value {
			size += len(`"":`) + len(name) + jsonSize(member)
		}
	}
	return size
}
