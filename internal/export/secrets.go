package export

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/revisor-k8s/revisor/internal/secret"
)

const valuesKey = "values.yaml"

// referenceKinds are the keys by which a config names a Secret or a ConfigMap.
var referenceKinds = map[string]string{
	"secretRef": "Secret", "secretKeyRef": "Secret", "secret": "Secret",
	"configMapRef": "ConfigMap", "configMapKeyRef": "ConfigMap", "configMap": "ConfigMap",
}

func (m *Manifest) noteReferences(value any) {
	switch typed := value.(type) {
	case []any:
		for _, item := range typed {
			m.noteReferences(item)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(typed)) {
			fields, _ := typed[key].(map[string]any)
			for _, field := range []string{"name", "secretName"} {
				if name, _ := fields[field].(string); name != "" && referenceKinds[key] != "" {
					m.note("needs the %s %s/%s, with the same content as here", referenceKinds[key], m.Spec.Namespace, name)
				}
			}
			m.noteReferences(typed[key])
		}
	}
}

// withoutSecrets has a config take its secret variables and values from a Secret. Any other secret is masked, and the
// extension is then paused, since a mask that is applied would stand in for the secret.
func (m *Manifest) withoutSecrets(config map[string]any) any {
	name := m.Metadata.Name + "-config"
	deployment, _ := config["deploymentConfig"].(map[string]any)
	variables, _ := deployment["env"].([]any)
	for _, item := range variables {
		variable, _ := item.(map[string]any)
		value, _ := variable["value"].(string)
		// The kubelet expands $(NAME) and $$ only in a value.
		if secret.In(variable) && value != "" && !strings.Contains(value, "$(") && !strings.Contains(value, "$$") {
			delete(variable, "value")
			variable["valueFrom"] = map[string]any{"secretKeyRef": map[string]any{"name": name, "key": variable["name"]}}
			m.note("needs the Secret %s/%s, with that variable's value under the key %s", m.Spec.Namespace, name, variable["name"])
		}
	}
	values, _ := config["values"].(map[string]any)
	masked, _ := secret.Masked(values).(map[string]any)
	if moved := removeSecrets(values, masked, ""); len(moved) > 0 {
		sources, _ := config["valuesFrom"].([]any)
		config["valuesFrom"] = append(sources, map[string]any{"secretRef": map[string]any{"name": name, "key": valuesKey}})
		m.note("needs the Secret %s/%s, with these values under the key %s: %s", m.Spec.Namespace, name, valuesKey,
			strings.Join(moved, ", "))
	}
	if secret.In(config) {
		m.Spec.Rollout.Paused = true
		m.note("is paused, since its config has %s in place of a secret; put that in, and remove spec.rollout.paused", secret.Mask)
	}
	return secret.Masked(config)
}

// removeSecrets deletes the values that differ from their masked form, and returns their paths. A list goes whole,
// since Helm merges none.
func removeSecrets(values, masked map[string]any, path string) (removed []string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		inner, isMap := values[key].(map[string]any)
		switch maskedInner, _ := masked[key].(map[string]any); {
		case isMap:
			removed = append(removed, removeSecrets(inner, maskedInner, path+key+".")...)
		case !reflect.DeepEqual(values[key], masked[key]):
			delete(values, key)
			removed = append(removed, path+key)
		}
	}
	return removed
}
