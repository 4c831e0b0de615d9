package bundle

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// moduleScheme starts the names of WebAssembly modules.
const moduleScheme = "oci://"

// Images returns, sorted, the images that a disconnected cluster needs to run the bundle: its relatedImages, and
// those of its Deployments. For plain manifests, they are those of its objects.
func (b *Bundle) Images() []string {
	var images []string
	for _, object := range b.Objects {
		var decoded unstructured.Unstructured
		if b.MediaType != "" && object.Kind != KindCRD && decoded.UnmarshalJSON(object.JSON) == nil {
			images = append(images, ImagesIn(&decoded)...)
		}
	}
	for _, related := range b.CSV.Spec.RelatedImages {
		images = append(images, strings.TrimPrefix(related.Image, moduleScheme))
	}
	for _, deployment := range b.CSV.Spec.Install.StrategySpec.DeploymentSpecs {
		EachImage(deployment.Spec.Template.Spec.DeepCopy(), func(image string) string {
			images = append(images, image)
			return image
		})
	}
	slices.Sort(images)
	return slices.DeleteFunc(slices.Compact(images), func(image string) bool { return image == "" })
}

// EachImage replaces the images of a pod's containers and volumes, and those in the RELATED_IMAGE variables from
// which operators take theirs.
func EachImage(pod *corev1.PodSpec, replace func(image string) string) {
	visit := func(field *string) {
		if image := strings.TrimPrefix(*field, moduleScheme); image != "" {
			*field = strings.TrimSuffix(*field, image) + replace(image)
		}
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			visit(&containers[i].Image)
			for j, variable := range containers[i].Env {
				if strings.HasPrefix(variable.Name, "RELATED_IMAGE") {
					visit(&containers[i].Env[j].Value)
				}
			}
		}
	}
	for _, volume := range pod.Volumes {
		if volume.Image != nil {
			visit(&volume.Image.Reference)
		}
	}
}
