package bundle

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

func TestImagesInObjects(t *testing.T) {
	for manifest, want := range map[string]string{
		`{kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {initContainers: [{image: busybox}], containers: [{image: "a.example/b:1"}]}}}}}}`: "a.example/b:1 busybox",
		`{kind: Pod, spec: {containers: [{args: ["--solver-image=a.example/s:1", "--image", "a.example/t:1", "--peer=a.example/u:1"]}]}}`:                "a.example/s:1 a.example/t:1",
		`{kind: Pod, spec: {containers: [{env: [{name: AGENT_IMAGE, value: "a.example/e:1"}, {name: IMAGE_POLICY, value: Always}]}]}}`:                   "a.example/e:1",
		`{kind: Database, spec: {image: "a.example:5000/d:1", baseImage: "a.example/untagged"}}`:                                                         "a.example:5000/d:1",
		`{kind: Secret, stringData: {image: "a.example/hidden:1"}}`:                                                                                      "",
	} {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(manifest), &object.Object); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(ImagesIn(&object), " "); got != want {
			t.Errorf("%s: got %q", manifest, got)
		}
	}
}

func TestPlainManifestsHaveTheImagesOfTheirObjects(t *testing.T) {
	pod := Object{Kind: "Pod", JSON: []byte(`{"kind": "Pod", "spec": {"containers": [{"image": "busybox"}]}}`)}
	plain := Bundle{MediaType: v1.MediaTypePlain, Objects: []Object{pod}}
	if got := strings.Join(plain.Images(), " "); got != "busybox" {
		t.Errorf("got %q", got)
	}
}
