package bundle

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// fullImage matches a name with a registry, a path, and a tag or a digest, which little else looks like.
var fullImage = regexp.MustCompile(
	`^[\w-]+((\.[\w-]+)+(:\d+)?|:\d+)(/[a-z0-9._-]+)+(:\w[\w.-]*|(:\w[\w.-]*)?@sha256:[0-9a-f]{64})$`)

// ImagesIn returns, sorted, the images that objects run. Those are the images of each pod spec, whatever kind holds it.
// An operator is also told of images that it starts later, so a full name counts in an argument, a variable or a field
// that has "image" in its own name.
func ImagesIn(objects ...*unstructured.Unstructured) (images []string) {
	var visit func(key string, value any)
	visit = func(key string, value any) {
		switch value := value.(type) {
		case string:
			if flag, rest, isFlag := strings.Cut(value, "="); isFlag {
				key, value = flag, rest
			}
			if strings.Contains(strings.ToLower(key), "image") && fullImage.MatchString(value) {
				images = append(images, value)
			}
		case []any:
			for _, item := range value {
				visit(key, item)
				if flag, _ := item.(string); strings.HasPrefix(flag, "-") {
					key = flag // Its value may be the next argument.
				}
			}
		case map[string]any:
			images = append(images, podImages(value)...)
			for field, inner := range value {
				if name, isVariable := value["name"].(string); isVariable && field == "value" {
					field = name
				}
				visit(field, inner)
			}
		}
	}
	for _, object := range objects {
		if kind := object.GetKind(); kind != "CustomResourceDefinition" && kind != "Secret" {
			visit("", object.Object)
		}
	}
	slices.Sort(images)
	return slices.Compact(images)
}

// PodImages returns, sorted, only the images of the workloads' pod specs.
func PodImages(objects ...*unstructured.Unstructured) (images []string) {
	for _, object := range objects {
		field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "template", "spec")
		pod, _ := field.(map[string]any)
		images = append(images, podImages(pod)...)
	}
	slices.Sort(images)
	return slices.Compact(images)
}

// podImages is empty for fields that are no pod spec.
func podImages(fields map[string]any) (images []string) {
	if fields["containers"] == nil {
		return nil
	}
	var pod corev1.PodSpec
	parts := map[string]any{
		"containers": fields["containers"], "initContainers": fields["initContainers"], "volumes": fields["volumes"],
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(parts, &pod) == nil {
		EachImage(&pod, func(image string) string {
			images = append(images, image)
			return image
		})
	}
	return images
}
