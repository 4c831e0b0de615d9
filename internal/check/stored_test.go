package check

import (
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func edited(c *crd, edits ...func(*crd)) *crd {
	for _, edit := range edits {
		edit(c)
	}
	return c
}

func storingV2(c *crd) {
	storeAt(c, "v2")
	c.Status.StoredVersions = []string{"v1", "v2"}
}

func hidingV1(c *crd) { c.Spec.Versions[0].Served = false }

func converting(c *crd) {
	c.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter}
}

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestEveryStoredVersionIsJudged(t *testing.T) {
	const (
		none  = `{type: object}`
		a     = `{type: object, properties: {a: {type: string}}}`
		ab    = `{type: object, properties: {a: {type: string}, b: {type: string}}}`
		short = `{type: object, properties: {a: {type: string, maxLength: 1}}}`
		needs = `{type: object, required: [b], properties: {a: {type: string}, b: {type: string}}}`

		edit, rewrite = "edit or delete", "rewrite its objects"
		lostAtV1      = "Widget w would lose spec.x.a if it is stored at v1"
		unreadable    = "Widget w may be stored at v1, which is not served and cannot be checked, and may lose spec.x.a"
	)
	served := func(v1, v2 string, more ...func(*crd)) *crd {
		return edited(edited(widgets(t, v1, v2), storingV2), more...)
	}
	hidden := func(v1, v2 string, more ...func(*crd)) *crd { return edited(served(v1, v2, more...), hidingV1) }
	for name, c := range map[string]struct {
		live, next *crd
		// value is the one object's spec.x, or "" for no object.
		value, want, cure string
	}{
		"unserved before and after":    {hidden(a, a), hidden(none, a), `{a: uu}`, lostAtV1, rewrite},
		"unserved only before":         {hidden(a, a), served(none, a), `{a: uu}`, lostAtV1, rewrite},
		"unserved only after":          {served(a, a), hidden(none, a), `{a: uu}`, lostAtV1, rewrite},
		"a field that is not in use":   {hidden(ab, ab), hidden(a, ab), `{a: uu}`, "", ""},
		"an object of the new version": {hidden(a, ab), hidden(none, ab), `{a: uu, b: u}`, "", ""},
		"a rewrite would lose it too": {
			served(a, none), served(none, none), `{a: uu}`, "Widget w would lose spec.x.a", edit,
		},
		"a limit that nothing enforces": {hidden(a, a), hidden(short, a), `{a: uu}`, "", ""},
		"behind a webhook": {
			hidden(a, none, converting), hidden(none, none, converting), `{}`, unreadable, rewrite,
		},
		"behind a webhook, and empty":   {hidden(a, none, converting), hidden(none, none, converting), "", "", ""},
		"behind a webhook, and widened": {hidden(a, none, converting), hidden(ab, none, converting), `{}`, "", ""},
		"the webhook goes":              {hidden(a, none, converting), hidden(a, none), `{}`, unreadable, rewrite},
		"only a narrower one is served": {
			widgets(t, a), edited(widgets(t, a, none), hidingV1), `{a: uu}`, "Widget w would lose spec.x.a", edit,
		},
		"a CRD that has never pruned": {
			edited(widgets(t, a), func(c *crd) { c.Spec.PreserveUnknownFields = true }), widgets(t, a),
			`{b: u}`, "Widget w would lose spec.x.b", edit,
		},
		"a field that no edit can add": {
			widgets(t, a), widgets(t, needs), `{}`, "Widget w would become invalid: spec.x.b: Required value",
			"delete the objects",
		},
		"a field that an edit can add": {
			widgets(t, ab), widgets(t, needs), `{}`, "Widget w would become invalid: spec.x.b: Required value", edit,
		},
	} {
		found, err := scanFor(t.Context(), c.live, c.next, beyondDefaults, func(version string, visit visitor) error {
			if !serves(c.live, version) {
				t.Errorf("%s: read at %s, which is not served", name, version)
			}
			if c.value == "" {
				return nil
			}
			object := decoded[map[string]any](t, "{kind: Widget, metadata: {name: w}, spec: {x: "+c.value+"}}")
			return visit(&unstructured.Unstructured{Object: object})
		})
		if err != nil || found.String() != c.want || !strings.HasPrefix(found.cure(), c.cure) {
			t.Errorf("%s: got %q with the cure %q, %v", name, found.String(), found.cure(), err)
		}
	}
}

func TestPrunedPaths(t *testing.T) {
	const (
		a        = `{type: object, properties: {a: {type: string}}}`
		anything = `{type: object, x-kubernetes-preserve-unknown-fields: true}`
		texts    = `{type: object, additionalProperties: {type: string}}`
	)
	for _, c := range []struct{ from, to, want string }{
		{a, a, ""},
		{a, anything, ""},
		{a, texts, ""},
		{anything, anything, ""},
		{a, `{type: object}`, "x.a"},
		{anything, a, "x.*"},
		{texts, a, "x.*"},
		{`{type: array, items: ` + a + `}`, `{type: array, items: {type: object}}`, "x[*].a"},
		{anything, `{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {b: ` + a + `}}`, "x.b.*"},
	} {
		got := prunedPaths(".x", decoded[*schemaProps](t, c.from), decoded[*schemaProps](t, c.to))
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s → %s: got %v, want %q", c.from, c.to, got, c.want)
		}
	}
}

func TestAnInvalidStatusHarmsOnlyIfUpdatesWouldFail(t *testing.T) {
	const phase = `properties: {status: {type: object, properties: {phase: {type: string}}}}`
	rule := func(rule string) string {
		return `properties: {status: {type: object, properties: {phase: {type: string}},
			x-kubernetes-validations: [{rule: "` + rule + `"}]}}`
	}
	for _, c := range []struct {
		to, object string
		blocks     bool
	}{
		{
			`properties: {status: {type: object, required: [b], properties: {phase: {type: string}, b: {type: string}}}}`,
			`status: {phase: Up}`, false,
		},
		{
			`properties: {status: {type: object, properties: {phase: {type: string, enum: [Ready]}}}}`,
			`status: {phase: Up}`, false,
		},
		{rule(`self.phase == 'Ready'`), `status: {phase: Up}`, false},
		{rule(`self.phase != oldSelf.phase`), `status: {phase: Up}`, true},
		{`properties: {status: {type: object, properties: {phase: {type: integer}}}}`, `status: {phase: Up}`, true},
		{`properties: {status: {type: object}}`, `status: {phase: Up}`, true},
		{`required: [status], ` + phase, ``, true},
	} {
		schema := func(text string) *schemaProps { return decoded[*schemaProps](t, "{type: object, "+text+"}") }
		change, err := newSchemaChange(schema(phase), schema(c.to))
		if err != nil {
			t.Fatal(err)
		}
		object := decoded[map[string]any](t, "kind: Widget\nmetadata: {name: w}\n"+c.object)
		found := change.harm(t.Context(), object, beyondDefaults)
		blocks := len(slices.Concat(found.lost, found.invalid)) > 0
		if blocks != c.blocks || blocks == (len(found.staleStatus) > 0) {
			t.Errorf("%s: got %+v", c.to, found)
		}
	}
}
