package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// A Reference is a ConfigMap or a Secret without which a workload's pods cannot start.
type Reference struct {
	Object   v1.ObjectIdentity `json:"object"`
	Workload v1.ObjectIdentity `json:"workload"`
}

// everyNamespaceHas are the ConfigMaps that Kubernetes and OpenShift publish.
var everyNamespaceHas = []string{"kube-root-ca.crt", "openshift-service-ca.crt"}

// Unshipped returns what the pods of some objects need, and what none of the objects is or asks for.
func Unshipped(objects []*unstructured.Unstructured) (missing []Reference) {
	known := map[v1.ObjectIdentity]bool{}
	for _, object := range objects {
		secret := object.GetAnnotations()["service.beta.openshift.io/serving-cert-secret-name"]
		if object.GroupVersionKind().GroupKind() == kube.Certificate {
			secret, _, _ = unstructured.NestedString(object.Object, "spec", "secretName")
		}
		known[revision.IdentityOf(object)] = true
		known[v1.ObjectIdentity{APIVersion: "v1", Kind: "Secret", Namespace: object.GetNamespace(), Name: secret}] = true
	}
	for _, object := range objects {
		var template corev1.PodTemplateSpec
		if runtime.DefaultUnstructuredConverter.FromUnstructured(revision.PodTemplate(object), &template) != nil {
			continue // The dry run says what is wrong with it.
		}
		eachReference(template.Spec, func(kind, name string, optional *bool) {
			id := v1.ObjectIdentity{APIVersion: "v1", Kind: kind, Namespace: object.GetNamespace(), Name: name}
			if !known[id] && !ptr.Deref(optional, false) && !slices.Contains(everyNamespaceHas, name) {
				known[id], missing = true, append(missing, Reference{id, revision.IdentityOf(object)})
			}
		})
	}
	return missing
}

func eachReference(pod corev1.PodSpec, visit func(kind, name string, optional *bool)) {
	for _, volume := range pod.Volumes {
		if from := volume.ConfigMap; from != nil {
			visit("ConfigMap", from.Name, from.Optional)
		}
		if from := volume.Secret; from != nil {
			visit("Secret", from.SecretName, from.Optional)
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if from := source.ConfigMap; from != nil {
				visit("ConfigMap", from.Name, from.Optional)
			}
			if from := source.Secret; from != nil {
				visit("Secret", from.Name, from.Optional)
			}
		}
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, source := range container.EnvFrom {
			if from := source.ConfigMapRef; from != nil {
				visit("ConfigMap", from.Name, from.Optional)
			}
			if from := source.SecretRef; from != nil {
				visit("Secret", from.Name, from.Optional)
			}
		}
		for _, variable := range container.Env {
			source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if from := source.ConfigMapKeyRef; from != nil {
				visit("ConfigMap", from.Name, from.Optional)
			}
			if from := source.SecretKeyRef; from != nil {
				visit("Secret", from.Name, from.Optional)
			}
		}
	}
}
