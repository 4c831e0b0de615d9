package olmv0

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/migrate/edits"
	"github.com/revisor-k8s/revisor/internal/render"
)

// Under OLMv0, whoever needs more than a Subscription's config edits the CSV.

var errEdited = errors.New("the CSV's Deployments were edited in a way that no patch can repeat")

// patchesFor returns the patches that make a bundle's Deployments those of the CSV in the cluster.
func patchesFor(b *bundle.Bundle, csv *v1alpha1.ClusterServiceVersion, config render.Config) ([]render.Patch, error) {
	edited := *b
	edited.CSV.Spec.Install.StrategySpec.DeploymentSpecs = csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs
	shipped, shippedErr := deploymentsOf(b, csv.Namespace, config)
	running, err := deploymentsOf(&edited, csv.Namespace, config)
	if err := cmp.Or(shippedErr, err); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(running)) {
		if shipped[name] == nil || equality.Semantic.DeepEqual(shipped[name], running[name]) {
			continue
		}
		patch, err := edits.PatchBetween(shipped[name], running[name], shipped[name].GroupVersionKind(), name)
		if err != nil {
			return nil, err
		}
		config.Patches = append(config.Patches, patch)
	}
	if len(config.Patches) > 0 {
		if shipped, err = deploymentsOf(b, csv.Namespace, config); err != nil {
			return nil, errors.Join(errEdited, err)
		}
	}
	if !equality.Semantic.DeepEqual(shipped, running) {
		return nil, errEdited
	}
	return config.Patches, nil
}

// deploymentsOf renders Deployments in a form to compare: with the defaults of a CSV's schema, and with sorted lists.
func deploymentsOf(b *bundle.Bundle, namespace string, config render.Config) (map[string]*appsv1.Deployment, error) {
	result, err := render.Render(b, render.Options{Namespace: namespace, Config: config})
	deployments := map[string]*appsv1.Deployment{}
	for _, object := range result.Objects {
		if object.GetKind() != "Deployment" {
			continue
		}
		deployment := &appsv1.Deployment{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, deployment); err != nil {
			return nil, err
		}
		pod := &deployment.Spec.Template.Spec
		sortBy(pod.Containers, func(c corev1.Container) string { return c.Name })
		sortBy(pod.Volumes, func(v corev1.Volume) string { return v.Name })
		for _, container := range slices.Concat(pod.Containers, pod.InitContainers) {
			sortBy(container.Env, func(v corev1.EnvVar) string { return v.Name })
			sortBy(container.VolumeMounts, func(m corev1.VolumeMount) string { return m.MountPath })
			sortBy(container.Ports, func(p corev1.ContainerPort) int32 { return p.ContainerPort })
			for i := range container.Ports {
				container.Ports[i].Protocol = cmp.Or(container.Ports[i].Protocol, corev1.ProtocolTCP)
			}
			for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe,
				container.StartupProbe} {
				if probe != nil && probe.GRPC != nil {
					probe.GRPC.Service = cmp.Or(probe.GRPC.Service, new(""))
				}
			}
		}
		deployments[deployment.Name] = deployment
	}
	return deployments, err
}

func sortBy[T any, K cmp.Ordered](items []T, key func(T) K) {
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(key(a), key(b)) })
}
