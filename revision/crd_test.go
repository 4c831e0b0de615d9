package revision_test

import (
	"reflect"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/seeded"
)

// drawSchema gives a keyword a value of the wrong type now and then.
func drawSchema(t *rapid.T, depth int) map[string]any {
	schema := map[string]any{}
	for keyword := range rapid.IntRange(0, 10).Draw(t, "keywords") {
		if rapid.Bool().Draw(t, "absent") || keyword > 5 && depth == 0 {
			continue
		}
		name := []string{"type", "description", "required", "default", "maximum", "x-kubernetes-validations", "properties", "items", "additionalProperties", "allOf"}[keyword]
		switch name {
		case "type", "description":
			schema[name] = rapid.SampledFrom([]string{"", "object"}).Draw(t, name)
		case "required":
			schema[name] = []any{"a"}
		case "default":
			schema[name] = map[string]any{"type": int64(1)}
		case "maximum":
			schema[name] = rapid.SampledFrom([]any{int64(3), 2.5}).Draw(t, name)
		case "x-kubernetes-validations":
			schema[name] = []any{map[string]any{"rule": "true"}}
		case "properties":
			schema[name] = map[string]any{"items": drawSchema(t, depth-1), "description": drawSchema(t, depth-1)}
		case "allOf":
			schema[name] = []any{drawSchema(t, depth-1)}
		default:
			schema[name] = rapid.SampledFrom([]any{drawSchema(t, depth-1), drawSchema(t, 0), true, nil}).Draw(t, name)
		}
		if rapid.IntRange(0, 60).Draw(t, "slip") == 30 {
			schema[name] = int64(7)
		}
	}
	return schema
}

func TestAsCRDAgreesWithTheConverter(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		manifest := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"group": "example.com", "versions": []any{
			map[string]any{"name": "v1"},
			map[string]any{"name": "v2", "schema": map[string]any{"openAPIV3Schema": drawSchema(t, 3)}},
		}}}}
		before, want := manifest.DeepCopy(), &apiextensionsv1.CustomResourceDefinition{}
		wantErr := runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, want)

		got, err := revision.AsCRD(manifest)
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, %v\nwant %v, %v", got, err, want, wantErr)
		}
		if !reflect.DeepEqual(manifest, before) {
			t.Fatalf("the manifest changed to %v", manifest)
		}
	})
}
