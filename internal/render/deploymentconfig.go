package render

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
)

// applyDeploymentConfig merges the user's settings. It leaves init containers alone, as OLM does.
func applyDeploymentConfig(in *installation, deployment *appsv1.Deployment) {
	config := in.Config.DeploymentConfig.DeepCopy()
	template := &deployment.Spec.Template
	pod := &template.Spec
	for i := range pod.Containers {
		container := &pod.Containers[i]
		in.Overrides.addImages(deployment, *container, config.Env)
		container.Env = replaceByName(container.Env, config.Env, envName)
		container.EnvFrom = appendMissing(container.EnvFrom, config.EnvFrom)
		container.VolumeMounts = replaceByName(container.VolumeMounts, config.VolumeMounts,
			func(m corev1.VolumeMount) string { return m.Name })
		if config.Resources != nil {
			container.Resources = *config.Resources
		}
	}
	pod.Volumes = replaceByName(pod.Volumes, config.Volumes, func(v corev1.Volume) string { return v.Name })
	pod.Tolerations = appendMissing(pod.Tolerations, config.Tolerations)
	if config.NodeSelector != nil {
		pod.NodeSelector = config.NodeSelector
	}
	if config.Affinity != nil {
		pod.Affinity = mergeAffinity(pod.Affinity, *config.Affinity)
	}
	deployment.Annotations = labels.Merge(config.Annotations, deployment.Annotations)
	template.Annotations = labels.Merge(config.Annotations, template.Annotations)
}

func envName(variable corev1.EnvVar) string { return variable.Name }

// replaceByName puts each override in the place of its namesake, else at the end.
// Overrides that share a name, such as two mounts of one volume, do not replace each other.
func replaceByName[T any](list, overrides []T, name func(T) string) []T {
	replaced := make([]bool, len(list))
next:
	for _, override := range overrides {
		for i := range replaced {
			if !replaced[i] && name(list[i]) == name(override) {
				list[i], replaced[i] = override, true
				continue next
			}
		}
		list = append(list, override)
	}
	return list
}

func appendMissing[T any](list, additions []T) []T {
	for _, addition := range additions {
		if !slices.ContainsFunc(list, func(item T) bool { return equality.Semantic.DeepEqual(item, addition) }) {
			list = append(list, addition)
		}
	}
	return list
}

// mergeAffinity treats each of the three parts alike: absent keeps, empty erases, anything else replaces.
func mergeAffinity(current *corev1.Affinity, config corev1.Affinity) *corev1.Affinity {
	if config == (corev1.Affinity{}) {
		return nil
	}
	result := *cmp.Or(current, &corev1.Affinity{})
	noTerms := corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{}}
	result.NodeAffinity = unlessEmpty(config.NodeAffinity, result.NodeAffinity, noTerms, corev1.NodeAffinity{})
	result.PodAffinity = unlessEmpty(config.PodAffinity, result.PodAffinity, corev1.PodAffinity{})
	result.PodAntiAffinity = unlessEmpty(config.PodAntiAffinity, result.PodAntiAffinity, corev1.PodAntiAffinity{})
	return unlessEmpty(&result, nil, corev1.Affinity{})
}

// unlessEmpty returns the configured value, else the current one, and nil if one of its empty forms is configured.
func unlessEmpty[T any](configured, current *T, empty ...T) *T {
	if slices.ContainsFunc(empty, func(form T) bool { return equality.Semantic.DeepEqual(configured, &form) }) {
		return nil
	}
	return cmp.Or(configured, current)
}
