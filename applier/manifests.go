package applier

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

// fitManifests edits the objects of a chart or of plain manifests for what the rollout must know of them.
func fitManifests(objects []*unstructured.Unstructured, hooks []revision.HookManifest) {
	fitted := slices.Clone(objects)
	for _, hook := range hooks {
		if hook.Object.GroupVersionKind().GroupKind() == kube.Secret {
			fitted = append(fitted, hook.Object)
		}
	}
	for _, object := range fitted {
		kind := object.GroupVersionKind().GroupKind()
		if webhook.IsCaller(kind) {
			webhook.DropPlaceholders(object)
		}
		opensClaim := func(workload *unstructured.Unstructured) bool {
			return workload.GetNamespace() == object.GetNamespace() && mountsClaim(workload) &&
				slices.Contains(revision.SecretsOf(workload), object.GetName())
		}
		if kind == kube.Secret && object.Object["type"] != string(corev1.SecretTypeTLS) &&
			slices.ContainsFunc(objects, opensClaim) {
			kube.Annotate(object, v1.GoesWithClaimsAnnotation, "true")
		}
	}
}

func mountsClaim(workload *unstructured.Unstructured) bool {
	isClaim := func(volume map[string]any) bool { return volume["persistentVolumeClaim"] != nil }
	return len(kube.Entries(workload.Object, "spec", "volumeClaimTemplates")) > 0 ||
		slices.ContainsFunc(kube.Entries(revision.PodTemplate(workload), "spec", "volumes"), isClaim)
}
