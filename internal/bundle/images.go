package bundle

import (
	"slices"
	"strings"
)

// Images returns, sorted, the images that a disconnected cluster needs to run the bundle: those of its
// Deployments, its relatedImages, and those in the RELATED_IMAGE variables from which operators take theirs.
func (b *Bundle) Images() []string {
	var images []string
	for _, related := range b.CSV.Spec.RelatedImages {
		images = append(images, related.Image)
	}
	for _, deployment := range b.CSV.Spec.Install.StrategySpec.DeploymentSpecs {
		pod := deployment.Spec.Template.Spec
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			images = append(images, container.Image)
			for _, variable := range container.Env {
				if strings.HasPrefix(variable.Name, "RELATED_IMAGE") {
					images = append(images, variable.Value)
				}
			}
		}
		for _, volume := range pod.Volumes {
			if volume.Image != nil {
				images = append(images, volume.Image.Reference)
			}
		}
	}
	for i, image := range images {
		images[i] = strings.TrimPrefix(image, "oci://") // WebAssembly modules are named so.
	}
	slices.Sort(images)
	return slices.DeleteFunc(slices.Compact(images), func(image string) bool { return image == "" })
}
