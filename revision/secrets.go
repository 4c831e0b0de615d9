package revision

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// SecretsOf names the Secrets that an object's pods mount, or take variables from.
func SecretsOf(object *unstructured.Unstructured) (names []string) {
	var visit func(field string, value any)
	visit = func(field string, value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				visit(field, item)
			}
		case map[string]any:
			isReference := field == "secret" || field == "secretRef" || field == "secretKeyRef"
			for key, member := range value {
				if name, isText := member.(string); isText && isReference && (key == "name" || key == "secretName") {
					names = append(names, name)
				}
				visit(key, member)
			}
		}
	}
	visit("", PodTemplate(object))
	return names
}
