package bundle

import (
	"slices"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestImagesListsEachOnce(t *testing.T) {
	var b Bundle
	if err := yaml.Unmarshal([]byte(`
relatedImages: [{name: operand, image: r.example/operand:1}, {name: self, image: r.example/manager:1}]
install: {spec: {deployments: [{spec: {template: {spec: {
  initContainers: [{image: r.example/init:1}],
  volumes: [{name: empty}, {name: data, image: {reference: r.example/data:1}}],
  containers: [{image: r.example/manager:1, env: [
    {name: RELATED_IMAGE_SHIM, value: "oci://r.example/shim:1"}, {name: RELATED_IMAGE_UNSET}, {name: URL, value: r.example/not-an-image}]}]}}}}]}}
`), &b.CSV.Spec); err != nil {
		t.Fatal(err)
	}
	want := []string{"r.example/data:1", "r.example/init:1", "r.example/manager:1", "r.example/operand:1", "r.example/shim:1"}
	if got := b.Images(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
