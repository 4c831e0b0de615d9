package check

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

func TestOnlyAnUntouchedResourceOfTheChartIsNoData(t *testing.T) {
	type edit = func(*unstructured.Unstructured)
	writtenBy := func(manager, fields string) edit {
		entry := decoded[metav1.ManagedFieldsEntry](t, "{manager: "+manager+", fieldsV1: "+fields+"}")
		return func(o *unstructured.Unstructured) { o.SetManagedFields(append(o.GetManagedFields(), entry)) }
	}
	annotated := func(key, value string) edit {
		return func(o *unstructured.Unstructured) { kube.Annotate(o, key, value) }
	}
	const spec = `{"f:spec": {"f:x": {"f:a": {}}}}`
	live := widgets(t, `{type: object, properties: {a: {type: string}}}`)
	live.Labels = v1.OwnerLabels("widgets")
	for name, c := range map[string]struct {
		edit   edit
		isData bool
	}{
		"as shipped":          {func(*unstructured.Unstructured) {}, false},
		"with a status":       {writtenBy("operator", `{"f:status": {"f:phase": {}}}`), false},
		"with a finalizer":    {writtenBy("operator", `{"f:metadata": {"f:finalizers": {}}}`), false},
		"edited":              {writtenBy("kubectl-edit", spec), true},
		"a copy":              {func(o *unstructured.Unstructured) { o.SetManagedFields(nil) }, true},
		"another extension's": {func(o *unstructured.Unstructured) { o.SetLabels(v1.OwnerLabels("other")) }, true},
		"released":            {annotated(v1.ManifestDigestAnnotation, guard.ReleasedDigest), true},
		"marked to be kept":   {annotated("helm.sh/resource-policy", "keep"), true},
		"an OLM bundle's":     {annotated(v1.WrittenForAnnotation, revision.Stamp{}.String()), true},
	} {
		object := &unstructured.Unstructured{
			Object: decoded[map[string]any](t, "{kind: Widget, metadata: {name: w}, spec: {x: {a: set}}}"),
		}
		object.SetLabels(live.Labels)
		annotated(v1.WrittenForAnnotation, revision.Stamp{Output: v1.ContentRef{Digest: "sha256:1"}}.String())(object)
		writtenBy(v1.FieldManager, spec)(object)
		c.edit(object)
		each := func(_ string, visit visitor) error { return visit(object) }
		found, err := scanFor(t.Context(), live, widgets(t, `{type: object}`), beyondDefaults, each)
		if err != nil || found.count > 0 != c.isData {
			t.Errorf("%s: got %q, %v", name, found.String(), err)
		}
	}
}
