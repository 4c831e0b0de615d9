package steps

import (
	"cmp"
	"fmt"

	"github.com/cucumber/godog"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/test/fixture"
)

// These steps are about a user's data: the string fields in the spec of a Widget.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^a user stores the Widget `+quoted+` with (\w+): (\w+)$`, w.storeField)
		sc.Step(`^the Widget `+quoted+` keeps (\w+): (\w+) at its next write$`, func(name, field, value string) error {
			return cmp.Or(w.awaitIdle(), w.keepsField(name, field, value))
		})
		sc.Step(`^I add the field `+quoted+` to the CRD of Widgets by hand$`, func(field string) error { return w.widenCRD("widgets", field) })
	})
}

// storeField repeats the write until the API server serves a schema that has the field.
func (w *world) storeField(name, field, value string) error {
	return w.eventually(func() error {
		manifest := fmt.Sprintf("apiVersion: %s/v1\nkind: Widget\nmetadata: {name: %s}\nspec: {%s: %s}", fixture.Group, name, field, value)
		return cmp.Or(w.apply(manifest), w.hasField(name, field, value))
	})
}

// keepsField writes the Widget first, since that is when a field without a schema is lost for good.
func (w *world) keepsField(name, field, value string) error {
	widget, err := w.object("Widget", name)
	if err != nil {
		return err
	}
	if err := w.patchObject("Widget", name, fmt.Sprintf("spec: {size: %d}", widget.GetGeneration())); err != nil {
		return err
	}
	return w.hasField(name, field, value)
}

func (w *world) hasField(name, field, value string) error {
	widget, err := w.object("Widget", name)
	if err != nil {
		return err
	}
	got, err := fieldOf(widget, "{.spec."+field+"}")
	if err == nil && got != value {
		err = fmt.Errorf("spec.%s of the Widget %s is %q, not %q", field, name, got, value)
	}
	return err
}

func (w *world) widenCRD(plural, field string) error {
	patch := fmt.Appendf(nil,
		`[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/%s","value":{"type":"string"}}]`, field)
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: plural + "." + fixture.Group}}
	return w.client.Patch(w.ctx, crd, client.RawPatch(types.JSONPatchType, patch), client.FieldOwner(anotherManager))
}
