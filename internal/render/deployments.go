package render

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func generateDeployments(in *installation) ([]object, error) {
	csv := &in.bundle.CSV
	var deployments []object
	for _, entry := range csv.Spec.Install.StrategySpec.DeploymentSpecs {
		deployment := &appsv1.Deployment{
			TypeMeta:   typeMeta(appsv1.SchemeGroupVersion, "Deployment"),
			ObjectMeta: metav1.ObjectMeta{Name: entry.Name, Namespace: in.Namespace, Labels: maps.Clone(entry.Label)},
			Spec:       *entry.Spec.DeepCopy(),
		}
		deployment.Spec.RevisionHistoryLimit = new(int32(1))
		template := &deployment.Spec.Template
		template.Annotations = labels.Merge(labels.Merge(csv.Metadata.Annotations, template.Annotations), map[string]string{
			"olm.targetNamespaces":  strings.Join(in.watched, ","),
			"olm.operatorNamespace": in.Namespace,
		})
		for _, containers := range [][]corev1.Container{template.Spec.InitContainers, template.Spec.Containers} {
			for i := range containers {
				dropRepeatedEnv(in, deployment, &containers[i])
			}
		}
		deployments = append(deployments, deployment)
	}
	return deployments, nil
}

// dropRepeatedEnv keeps the value that the kubelet would use. Server-side apply refuses a name given twice.
func dropRepeatedEnv(in *installation, deployment *appsv1.Deployment, container *corev1.Container) {
	var env []corev1.EnvVar
	for _, variable := range container.Env {
		if slices.ContainsFunc(env, func(e corev1.EnvVar) bool { return e.Name == variable.Name }) {
			in.warn("%s: container %q sets %s twice; the last value is used", describe(deployment), container.Name, variable.Name)
		}
		env = replaceByName(env, []corev1.EnvVar{variable}, envName)
	}
	container.Env = env
}
