package rollout

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// slowStart is how long a new pod may run unready before it is taken to need its new CRDs.
const slowStart = 30 * time.Second

// postponeConversion keeps a CRD from calling a conversion webhook that only the new pods serve.
func (f *enforcer) postponeConversion(ctx context.Context, it *item, existing *live, manifest *unstructured.Unstructured) (detour, error) {
	services := webhook.ServicesOf(manifest)
	if len(services) == 0 || f.plan.items[objectID{serviceKind, services[0].Namespace, services[0].Name}] == nil {
		return detour{}, nil
	}
	if f.stage == serving {
		return detour{waits: f.awaitServices()}, nil
	}
	if it.postponedOver == existing.resourceVersion && f.stage == starting {
		return detour{postponed: true}, nil
	}
	current, err := f.clients.body(ctx, existing)
	if err != nil || !switchesConversion(current, manifest) {
		return detour{}, err
	}
	if it.postponedOver = existing.resourceVersion; f.stage == starting {
		return detour{postponed: true}, nil
	}
	possible, err := holdConversion(manifest, current)
	return detour{interim: possible, postponed: possible}, err
}

// switchesConversion also counts a new injector, which would not trust the old pods.
func switchesConversion(current, manifest *unstructured.Unstructured) bool {
	target := func(crd *unstructured.Unstructured) map[string]any {
		service, _, _ := unstructured.NestedMap(crd.Object, "spec", "conversion", "webhook", "clientConfig", "service")
		if service != nil && service["port"] == nil {
			service["port"] = int64(443)
		}
		return service
	}
	injection := webhook.ForeignInjection(manifest)
	return !reflect.DeepEqual(target(current), target(manifest)) || injection != "" && injection != webhook.ForeignInjection(current) ||
		current.GetAnnotations()[v1.UnconvertedVersionsAnnotation] != "" || len(addedVersions(current, manifest)) > 0 && storageOf(current) != storageOf(manifest)
}

// holdConversion edits a CRD's manifest to serve its new versions and schemas, while what works today goes on working:
// the storage version stays, and so does a conversion that can. It reports false if the manifest lacks that version.
func holdConversion(manifest, current *unstructured.Unstructured) (bool, error) {
	storage, versions := storageOf(current), versionsOf(manifest)
	if !slices.ContainsFunc(versions, func(version map[string]any) bool { return version["name"] == storage }) {
		return false, nil
	}
	down := strings.Fields(current.GetAnnotations()[v1.UnconvertedVersionsAnnotation])
	added := addedVersions(current, manifest)
	// With no webhook at all, an object of a new version would be stored as it is.
	keep := len(added) == 0 || len(webhook.ServicesOf(current)) > 0
	for _, version := range versions {
		name := text(version, "name")
		if version["storage"] = name == storage; name != storage && version["served"] == true && (!keep || slices.Contains(added, name)) {
			down = append(down, name)
		}
	}
	if slices.Sort(down); len(down) > 0 {
		manifest.SetAnnotations(labels.Merge(manifest.GetAnnotations(), labels.Set{v1.UnconvertedVersionsAnnotation: strings.Join(slices.Compact(down), " ")}))
	}
	if !keep {
		return true, nil
	}
	webhook.InjectAs(manifest, current.GetAnnotations())
	conversion, _, _ := unstructured.NestedMap(current.Object, "spec", "conversion")
	return true, unstructured.SetNestedMap(manifest.Object, conversion, "spec", "conversion")
}

// versionsOf returns a CRD's versions, to edit.
func versionsOf(crd *unstructured.Unstructured) (versions []map[string]any) {
	field, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	entries, _ := field.([]any)
	for _, entry := range entries {
		if version, ok := entry.(map[string]any); ok {
			versions = append(versions, version)
		}
	}
	return versions
}

func storageOf(crd *unstructured.Unstructured) string {
	for _, version := range versionsOf(crd) {
		if version["storage"] == true {
			return text(version, "name")
		}
	}
	return ""
}

func addedVersions(current, manifest *unstructured.Unstructured) (added []string) {
	for _, version := range versionsOf(manifest) {
		if version["served"] == true && !slices.ContainsFunc(versionsOf(current), func(old map[string]any) bool {
			return old["name"] == version["name"] && old["served"] == true
		}) {
			added = append(added, text(version, "name"))
		}
	}
	return added
}

// newPodStruggles reports whether the newest pod of a Deployment has run, and has not become ready.
func (f *enforcer) newPodStruggles(ctx context.Context) bool {
	return slices.ContainsFunc(f.plan.inOrder(), func(it *item) bool {
		workload := f.inventory.get(it.id)
		if it.id.kind != deploymentKind || workload == nil || workload.digest != it.digest || workload.health.readiness == ready {
			return false
		}
		pods, _ := f.podsAt(ctx, it.id.namespace, workload.selector) // The next pass asks again.
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !belongsTo(&pod, it.id.name) })
		return slices.ContainsFunc(newest(pods), struggles)
	})
}

// newest may be several pods, since their times are in whole seconds.
func newest(pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return slices.ContainsFunc(pods, func(other corev1.Pod) bool { return pod.CreationTimestamp.Before(&other.CreationTimestamp) })
	})
}

func struggles(pod corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return !c.Ready && (c.RestartCount > 0 || c.State.Running != nil && time.Since(c.State.Running.StartedAt.Time) > slowStart)
	})
}

// podsAt leaves out the pods that are ending.
func (e *Engine) podsAt(ctx context.Context, namespace string, selector labels.Set) ([]corev1.Pod, error) {
	pods, err := e.clients.typed.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String(), Limit: maxPodsRead})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }), nil
}
