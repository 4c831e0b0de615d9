// Package deployed says how the manifests run the controller, so that what is measured is what users get.
package deployed

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/revisor-k8s/revisor/config"
)

func container() corev1.Container {
	var deployment appsv1.Deployment
	text, err := config.Files.ReadFile("controller/deployment.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &deployment)
	}
	if err != nil {
		panic(err) // It is embedded.
	}
	return deployment.Spec.Template.Spec.Containers[0]
}

// Environment is the controller's variables, as NAME=value.
func Environment() (variables []string) {
	for _, variable := range container().Env {
		variables = append(variables, variable.Name+"="+variable.Value)
	}
	return variables
}

// MemoryLimit is in bytes.
func MemoryLimit() int64 { return new(container().Resources.Limits[corev1.ResourceMemory]).Value() }
