package render

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
)

func (in *installation) addDeployments() error {
	in.addTrustedCA()
	for _, entry := range in.strategy.DeploymentSpecs {
		deployment := &appsv1.Deployment{
			TypeMeta:   metav1.TypeMeta{Kind: "Deployment"},
			ObjectMeta: metav1.ObjectMeta{Name: entry.Name, Namespace: in.Namespace, Labels: entry.Label},
			Spec:       *entry.Spec.DeepCopy(),
		}
		deployment.Spec.RevisionHistoryLimit = new(int32(1))
		template := &deployment.Spec.Template
		template.Annotations = labels.Merge(in.bundle.CSV.Metadata.Annotations, template.Annotations)
		template.Annotations["olm.targetNamespaces"] = strings.Join(in.watched, ",")
		template.Annotations["olm.operatorNamespace"] = in.Namespace
		if err := in.editDeployment(deployment, trustedCAName(in)); err != nil {
			return fmt.Errorf("%s: %w", describe(deployment), err)
		}
		in.add(deployment)
	}
	return nil
}

// editDeployment applies all that is not the bundle's. A later edit wins over an earlier one.
func (in *installation) editDeployment(deployment *appsv1.Deployment, trustedCA string) error {
	for _, container := range containersOf(deployment) {
		dropRepeatedEnv(in, deployment, container)
	}
	if in.bundle.MediaType == v1.MediaTypeRegistry {
		mountCertificates(in, deployment)
		nameOperatorCondition(in, deployment)
	}
	if err := injectProxy(in, deployment); err != nil {
		return fmt.Errorf("proxy: %w", err)
	}
	if in.configures(deployment) {
		applyDeploymentConfig(in, deployment)
	}
	if err := mountTrustedCA(in, deployment, trustedCA); err != nil {
		return fmt.Errorf("trusted CA: %w", err)
	}
	if in.RewriteImage != nil {
		bundle.EachImage(&deployment.Spec.Template.Spec, in.RewriteImage)
	}
	return nil
}

// containersOf includes the init containers.
func containersOf(deployment *appsv1.Deployment) (all []*corev1.Container) {
	pod := &deployment.Spec.Template.Spec
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			all = append(all, &containers[i])
		}
	}
	return all
}

// dropRepeatedEnv keeps the value that the kubelet would use. Server-side apply refuses a name given twice.
func dropRepeatedEnv(in *installation, deployment *appsv1.Deployment, container *corev1.Container) {
	var env []corev1.EnvVar
	for _, variable := range container.Env {
		if findVariable(env, variable.Name) != nil {
			in.warn("%s: container %q sets %s twice; the last value is used", describe(deployment), container.Name,
				variable.Name)
		}
		env = replaceByName(env, []corev1.EnvVar{variable}, envName)
	}
	container.Env = env
}
