package revision

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// podTemplatePaths says where each kind that makes pods has their metadata and spec.
var podTemplatePaths = map[string][]string{
	"Pod":                                {},
	"ReplicationController":              {"spec", "template"},
	"Deployment.apps":                    {"spec", "template"},
	"StatefulSet.apps":                   {"spec", "template"},
	"DaemonSet.apps":                     {"spec", "template"},
	"ReplicaSet.apps":                    {"spec", "template"},
	"Job.batch":                          {"spec", "template"},
	"CronJob.batch":                      {"spec", "jobTemplate", "spec", "template"},
	"DeploymentConfig.apps.openshift.io": {"spec", "template"},
}

// MakesPods reports whether objects of a kind have a PodTemplate.
func MakesPods(kind schema.GroupKind) bool {
	_, has := podTemplatePaths[kind.String()]
	return has
}

// PodTemplate returns the part of an object that has its pods' metadata and spec, or nil if it makes no pods.
// It is no copy.
func PodTemplate(object *unstructured.Unstructured) map[string]any {
	path, makesPods := podTemplatePaths[object.GroupVersionKind().GroupKind().String()]
	if !makesPods {
		return nil
	}
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	template, _ := field.(map[string]any)
	return template
}

// PodTemplatePath returns where PodTemplate finds that. It is empty for a Pod, and for what makes none.
func PodTemplatePath(object *unstructured.Unstructured) []string {
	return podTemplatePaths[object.GroupVersionKind().GroupKind().String()]
}

// Containers returns the init containers and then the containers of a pod template. They are no copies.
func Containers(template map[string]any) (containers []map[string]any) {
	spec, _ := template["spec"].(map[string]any)
	initial, _ := spec["initContainers"].([]any)
	main, _ := spec["containers"].([]any)
	for _, item := range slices.Concat(initial, main) {
		if container, ok := item.(map[string]any); ok {
			containers = append(containers, container)
		}
	}
	return containers
}

// HookManifest is a hook that has been rendered, and is in no revision yet.
type HookManifest struct {
	v1.HookRule
	Object *unstructured.Unstructured
}
