package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// widgets is a CRD whose versions have the given schemas for spec.x. The first is stored.
func widgets(t *testing.T, schemas ...string) *crd {
	t.Helper()
	c := &crd{Spec: apiextensionsv1.CustomResourceDefinitionSpec{Scope: apiextensionsv1.NamespaceScoped}}
	for i, x := range schemas {
		var schema schemaProps
		if err := yaml.UnmarshalStrict([]byte("type: object\nproperties: {spec: {type: object, properties: {x: "+x+"}}}"), &schema); err != nil {
			t.Fatal(err)
		}
		c.Spec.Versions = append(c.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: fmt.Sprint("v", i+1), Served: true, Storage: i == 0,
			Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &schema},
		})
	}
	return c
}

func riskTexts(from, to *crd) string {
	var texts []string
	for _, risk := range Risks(from, to) {
		texts = append(texts, risk.String())
	}
	return strings.Join(texts, "; ")
}

func TestRisksOfOneProperty(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{`{type: string, description: a}`, `{type: string, description: b}`, ``},
		{`{type: array, items: {type: string, description: a, enum: [a]}}`, `{type: array, items: {type: string, enum: [b, a]}}`, ``},
		{`{type: object, additionalProperties: {type: string, description: a}}`, `{type: object, additionalProperties: {type: string}}`, ``},
		{`{type: object, required: [a], properties: {a: {type: string}}}`, `{type: object, properties: {a: {type: string}, b: {type: string}}}`, ``},
		{`{type: integer, minimum: 2, maximum: 3, enum: [2]}`, `{type: integer, minimum: 1}`, ``},
		{`{type: string}`, `{type: integer}`, `v1 spec.x: type changes from "string" to "integer"`},
		{`{type: object, properties: {a: {type: object, properties: {b: {type: string}}}}}`, `{type: object}`, `v1 spec.x.a: field removed`},
		{`{type: object, additionalProperties: {type: string}}`, `{type: object}`, `v1 spec.x.*: field removed`},
		{`{type: object}`, `{type: object, required: [a], properties: {a: {type: string}}}`, `v1 spec.x: a becomes required`},
		{`{type: string}`, `{type: string, default: a}`, `v1 spec.x: default changes from none to "a"`},
		{`{type: string}`, `{type: string, enum: [a]}`, `v1 spec.x: values become limited to an enum`},
		{`{type: array, items: {type: string, enum: [a, b]}}`, `{type: array, items: {type: string, enum: [a]}}`, `v1 spec.x[*]: enum value "b" removed`},
		{`{type: string, maxLength: 5}`, `{type: string, minLength: 1, maxLength: 4}`, `v1 spec.x: minLength 1 added; v1 spec.x: maxLength tightens from 5 to 4`},
		{`{type: string}`, `{type: string, pattern: a, x-kubernetes-validations: [{rule: "true"}]}`, `v1 spec.x: pattern changes; v1 spec.x: x-kubernetes-validations changes`},
	} {
		if got := riskTexts(widgets(t, c.from), widgets(t, c.to)); got != c.want {
			t.Errorf("%s → %s:\n got %s\nwant %s", c.from, c.to, got, c.want)
		}
	}
}

func TestRisksAcrossVersions(t *testing.T) {
	const text, number = `{type: string}`, `{type: integer}`
	converted, clusterScoped, storedTwice := widgets(t, text, number), widgets(t, text), widgets(t, text, text)
	converted.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter}
	clusterScoped.Spec.Scope = apiextensionsv1.ClusterScoped
	storedTwice.Status.StoredVersions = []string{"v2", "v1"}
	for name, c := range map[string]struct {
		from, to *crd
		want     string
	}{
		"a clashing version":         {widgets(t, text), widgets(t, text, number), `v1 → v2 spec.x: type changes from "string" to "integer"`},
		"a clash that is converted":  {widgets(t, text), converted, ``},
		"a clash that is not new":    {widgets(t, text, number), widgets(t, text, number), ``},
		"an unstored version leaves": {widgets(t, text, text), widgets(t, text), ``},
		"a stored version leaves":    {storedTwice, widgets(t, text), `stored version v2 is removed`},
		"another scope":              {widgets(t, text), clusterScoped, `scope changes from Namespaced to Cluster`},
	} {
		if got := riskTexts(c.from, c.to); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestHarmToOneObject(t *testing.T) {
	for _, c := range []struct{ from, to, value, want string }{
		{`{type: object, properties: {a: {type: string}, b: {type: string}}}`, `{type: object, properties: {a: {type: string}}}`, `{a: u}`, ``},
		{`{type: array, items: {type: object, properties: {b: {type: string}}}}`, `{type: array, items: {type: object}}`, `[{}, {b: u}]`, `would lose spec.x[1].b`},
		{`{type: object, properties: {b: {type: string}}}`, `{type: object, x-kubernetes-preserve-unknown-fields: true}`, `{b: u}`, ``},
		{`{type: object, properties: {b: {type: object, default: {}, properties: {c: {type: integer, default: 1}}}}}`, `{type: object}`, `{b: {c: 1}}`, ``},
		{`{type: object, properties: {b: {type: object, default: {}, properties: {c: {type: integer, default: 1}}}}}`, `{type: object}`, `{b: {c: 2}}`, `would lose spec.x.b`},
		{`{type: object}`, `{type: object, required: [a], properties: {a: {type: string, default: u}}}`, `{}`, ``},
		{`{type: object}`, `{type: object, required: [a], properties: {a: {type: string}}}`, `{}`, `would become invalid: spec.x.a: Required value`},
		{`{type: string}`, `{type: string, enum: [a]}`, `hunter2`, `would become invalid: spec.x: Unsupported value: supported values: "a"`},
		{`{type: string, enum: [a]}`, `{type: string, enum: [a], minLength: 1}`, `b`, ``},
		{`{type: integer}`, `{type: integer, x-kubernetes-validations: [{rule: "self < 3", message: too big}]}`, `3`, `would become invalid: spec.x: Invalid value: too big`},
		{`{type: integer}`, `{type: integer, x-kubernetes-validations: [{rule: "self == oldSelf"}]}`, `3`, ``},
		{`{type: array, items: {type: string}}`, `{type: array, items: {type: string}, x-kubernetes-list-type: set}`, `[a, a]`, `would become invalid: spec.x[1]: Duplicate value`},
	} {
		change, err := newSchemaChange(schemaOf(&widgets(t, c.from).Spec.Versions[0]), schemaOf(&widgets(t, c.to).Spec.Versions[0]))
		if err != nil {
			t.Fatal(err)
		}
		var object map[string]any
		if err := yaml.Unmarshal([]byte("kind: Widget\nmetadata: {name: w}\nspec: {x: "+c.value+"}"), &object); err != nil {
			t.Fatal(err)
		}
		found := change.harm(t.Context(), object, beyondDefaults)
		if got := strings.Join(slices.Concat(found.lost, found.invalid), "; "); got != c.want {
			t.Errorf("%s under %s:\n got %s\nwant %s", c.value, c.to, got, c.want)
		}
	}
}

func TestADefaultIsLostOnlyIfAnAppliedManifestSetsIt(t *testing.T) {
	const (
		from = `{type: array, items: {type: object, properties: {a: {type: string}, b: {type: string, default: u}}}}`
		to   = `{type: array, items: {type: object, properties: {a: {type: string}}}}`
	)
	managed := func(operation, field string) string {
		return `managedFields: [{manager: m, operation: ` + operation + `, fieldsType: FieldsV1,
			fieldsV1: {"f:spec": {"f:x": {'k:{"a":"u"}': {"f:` + field + `": {}}}}}}]`
	}
	lastApplied := func(field string) string {
		return `annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"spec":{"x":[{"` + field + `":"u"}]}}'}`
	}
	for metadata, isLost := range map[string]bool{
		managed("Apply", "b"): true, lastApplied("b"): true,
		managed("Apply", "a"): false, lastApplied("a"): false, managed("Update", "b"): false,
	} {
		change, err := newSchemaChange(schemaOf(&widgets(t, from).Spec.Versions[0]), schemaOf(&widgets(t, to).Spec.Versions[0]))
		if err != nil {
			t.Fatal(err)
		}
		object := decoded[map[string]any](t, "kind: Widget\nspec: {x: [{a: u, b: u}]}\nmetadata: {"+metadata+"}")
		found := change.harm(t.Context(), object, beyondDefaults)
		if slices.Contains(found.lost, "would lose spec.x[0].b") != isLost || strings.Contains(found.cure, "apply") != isLost {
			t.Errorf("%s: got %+v", metadata, found)
		}
	}
}

func TestANewStorageVersionIsCheckedUnlessAWebhookConverts(t *testing.T) {
	live, next := widgets(t, `{type: string}`), widgets(t, `{type: string}`, `{type: integer}`)
	next.Spec.Versions[0].Storage, next.Spec.Versions[1].Storage = false, true
	if got, want := movesOf(live, next), []move{{"v1", "v1"}, {"v1", "v2"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	next.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter}
	if got, want := movesOf(live, next), []move{{"v1", "v1"}}; !slices.Equal(got, want) {
		t.Errorf("with a webhook: got %v, want %v", got, want)
	}
}
