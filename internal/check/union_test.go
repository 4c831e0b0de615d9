package check

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// installed completes a CRD as the API server would have it.
func installed(c *crd) *crd {
	c.Name, c.ResourceVersion, c.Spec.Group = "widgets.example.com", "1", "example.com"
	c.Spec.Names = apiextensionsv1.CustomResourceDefinitionNames{Plural: "widgets", Kind: "Widget"}
	apiextensionsv1.SetDefaults_CustomResourceDefinition(c)
	return c
}

func TestUnionOfOneProperty(t *testing.T) {
	const (
		a        = `{type: object, properties: {a: {type: string}}}`
		b        = `{type: object, properties: {b: {type: string}}}`
		both     = `{type: object, properties: {a: {type: string}, b: {type: string}}}`
		anything = `{type: object, x-kubernetes-preserve-unknown-fields: true}`
		text     = `{type: string}`
		texts    = `{type: array, items: {type: string}}`
		sorted   = `x-kubernetes-validations: [{rule: "self.all(a, self.all(b, self.all(c, a <= b || b <= c)))"}]`
	)
	for _, c := range []struct{ live, wanted, union, refusal string }{
		{live: both, wanted: a, union: both},
		{live: b, wanted: a, union: both},
		{
			live: `{type: array, items: ` + b + `}`, wanted: `{type: array, items: ` + a + `}`,
			union: `{type: array, items: ` + both + `}`,
		},
		{
			live: `{type: object, additionalProperties: ` + b + `}`, wanted: `{type: object, additionalProperties: ` + a + `}`,
			union: `{type: object, additionalProperties: ` + both + `}`,
		},
		{live: anything, wanted: a, union: anything},
		{live: `{type: object}`, wanted: anything, union: anything},
		{live: `{type: object, required: [b], properties: {b: {type: string}}}`, wanted: a, union: both},
		{
			live:   `{type: object, properties: {b: {type: string}}, x-kubernetes-validations: [{rule: has(self.b)}]}`,
			wanted: a, union: both,
		},
		{
			live: `{type: string, enum: [b, c]}`, wanted: `{type: string, enum: [a, b]}`,
			union: `{type: string, enum: [b, c, a]}`,
		},
		{live: `{type: string, enum: [b], pattern: b, format: date, minLength: 1}`, wanted: text, union: text},
		{
			live: text, wanted: `{type: string, enum: [a], default: a, nullable: true}`,
			union: `{type: string, default: a, nullable: true}`,
		},
		{
			live: `{type: integer, minimum: 2, maximum: 9}`, wanted: `{type: number, minimum: 1, maximum: 5}`,
			union: `{type: number, minimum: 1, maximum: 9}`,
		},
		{live: text, wanted: `{x-kubernetes-int-or-string: true}`, union: `{x-kubernetes-int-or-string: true}`},
		{live: `{type: array, items: {type: string}, x-kubernetes-list-type: set}`, wanted: texts, union: texts},
		{live: texts, wanted: text, refusal: "at v1, spec.x cannot be both array and string"},
		{
			live: `{type: object, additionalProperties: {type: string}}`, wanted: a,
			refusal: "spec.x cannot be both a map and an object",
		},
		{
			live:    `{type: array, maxItems: 2, items: {type: string, maxLength: 100000}, ` + sorted + `}`,
			wanted:  `{type: array, maxItems: 50, items: {type: string, maxLength: 1}, ` + sorted + `}`,
			refusal: "no valid schema holds the fields of both",
		},
	} {
		live := installed(widgets(t, c.live))
		before := live.DeepCopy()
		union, err := validUnion(t.Context(), live, widgets(t, c.wanted))
		switch {
		case !equality.Semantic.DeepEqual(live, before):
			t.Errorf("%s with %s: the live CRD was changed", c.live, c.wanted)
		case c.refusal != "":
			if err == nil || !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("%s with %s: got %v, want %q", c.live, c.wanted, err, c.refusal)
			}
		case err != nil:
			t.Errorf("%s with %s: %v", c.live, c.wanted, err)
		case !equality.Semantic.DeepEqual(union.Spec.Versions, widgets(t, c.union).Spec.Versions):
			t.Errorf("%s with %s: got %v", c.live, c.wanted,
				schemaOf(&union.Spec.Versions[0]).Properties["spec"].Properties["x"])
		}
	}
}

func TestUnionAcrossVersions(t *testing.T) {
	const (
		a    = `{type: object, properties: {a: {type: string}}}`
		b    = `{type: object, properties: {b: {type: string}}}`
		both = `{type: object, properties: {a: {type: string}, b: {type: string}}}`
	)
	withStatus := func(c *crd) {
		c.Spec.Versions[0].Subresources = &apiextensionsv1.CustomResourceSubresources{
			Status: &apiextensionsv1.CustomResourceSubresourceStatus{},
		}
	}
	for name, c := range map[string]struct{ live, wanted, union *crd }{
		"what is written at v1 is stored at v2": {
			edited(widgets(t, a, b), storingV2), widgets(t, a), edited(widgets(t, both, both), storingV2),
		},
		"a webhook keeps the versions apart": {
			edited(widgets(t, b, b), storingV2, converting), edited(widgets(t, a, b), converting),
			edited(widgets(t, both, b), storingV2, converting),
		},
		"a version comes back": {widgets(t, b), widgets(t, a, a), widgets(t, both, a)},
		"a version is served again": {
			edited(widgets(t, a, b), storingV2, hidingV1), edited(widgets(t, a, b), storingV2),
			edited(widgets(t, a, b), storingV2),
		},
		"the status subresource":  {widgets(t, a), edited(widgets(t, a), withStatus), edited(widgets(t, a), withStatus)},
		"types that clash":        {edited(widgets(t, a, `{type: string}`), storingV2), widgets(t, a), nil},
		"a webhook that has gone": {widgets(t, b), edited(widgets(t, a, a), converting), nil},
	} {
		union, err := unionOf(c.live, c.wanted)
		if (err != nil) != (c.union == nil) || err == nil && !equality.Semantic.DeepEqual(union.Spec, c.union.Spec) {
			t.Errorf("%s: got %v, %v", name, union, err)
		} else if err == nil {
			if again, err := unionOf(union, c.wanted); err != nil || !equality.Semantic.DeepEqual(again, union) {
				t.Errorf("%s: a second union differs: %v", name, err)
			}
		}
	}
}
