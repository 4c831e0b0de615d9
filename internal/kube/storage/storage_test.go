package storage

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// schemaWith returns the schema of an object whose field x has the given one.
func schemaWith(t *testing.T, x string) *structural {
	t.Helper()
	crd := decode[apiextensionsv1.CustomResourceDefinition](t,
		`spec: {versions: [{name: v1, schema: {openAPIV3Schema: {type: object, properties: {x: `+x+`}}}}]}`)
	s, err := schemaOf(&crd, "v1")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

const (
	withA    = `{type: object, properties: {a: {type: string}}}`
	withAB   = `{type: object, properties: {a: {type: string}, b: {type: integer}}}`
	open     = `{type: object, x-kubernetes-preserve-unknown-fields: true}`
	openButA = `{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {a: ` + withA + `}}`
)

func listOf(items string) string { return `{type: array, items: ` + items + `}` }
func mapOf(values string) string { return `{type: object, additionalProperties: ` + values + `}` }

func TestWhatAnotherSchemaPrunes(t *testing.T) {
	defaulted := `{type: object, properties: {a: {type: string}, b: {type: integer, default: 1}}}`
	for _, c := range []struct {
		from, to, x string
		may         bool
		want        string
	}{
		{withA, withA, `{a: s}`, false, ``},
		{withA, withAB, `{a: s}`, false, ``},
		{withAB, open, `{b: 1}`, false, ``},
		{open, open, `{c: {d: 1}}`, false, ``},
		{withA, mapOf(`{type: string}`), `{a: s}`, false, ``},
		{withAB, withA, `{a: s}`, true, ``},
		{withAB, withA, `{a: s, b: 0}`, true, `x.b`},
		{defaulted, withA, `{b: 1}`, true, ``},
		{defaulted, withA, `{b: 2}`, true, `x.b`},
		{open, withA, `{a: s, c: {d: 1}, e: {}, f: []}`, true, `x.c.d x.e x.f`},
		{open, openButA, `{a: {z: 1}, c: 1}`, true, `x.a.z`},
		{listOf(withAB), listOf(withA), `[{a: s}, {b: 1}]`, true, `x[1].b`},
		{mapOf(withAB), mapOf(withA), `{k: {b: 1}}`, true, `x.k.b`},
		{mapOf(`{type: string}`), withA, `{a: s, k: s}`, true, `x.k`},
	} {
		from, to := schemaWith(t, c.from), schemaWith(t, c.to)
		object := decode[map[string]any](t, `{metadata: {name: w}, x: `+c.x+`}`)
		may, got := mayPrune(from, to), strings.Join(prunedFields(object, from, to), " ")
		if may != c.may || got != c.want {
			t.Errorf("%s from %s to %s: may prune is %t, and it loses %q", c.x, c.from, c.to, may, got)
		}
	}
}

func TestWhatARoundTripLoses(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{`{a: red}`, `{a: RED, b: 1}`, ``},
		{`{a: "", b: 0, c: false, d: [], e: {f: {}}, g: s}`, `{g: s}`, ``},
		{`{a: s, b: {c: 1}}`, `{}`, `a b.c`},
		{`{a: [1, 2]}`, `{a: [1]}`, `a`},
		{`{a: [{b: 1, c: 0}, {}]}`, `{a: [{}, {}]}`, `a[0].b`},
	} {
		before, after := decode[map[string]any](t, c.before), decode[map[string]any](t, c.after)
		if got := strings.Join(missingFields("", withoutEmpty(before), after, anything), " "); got != c.want {
			t.Errorf("%s to %s loses %q, not %q", c.before, c.after, got, c.want)
		}
	}
}

func TestWhatAnUnservedVersionMayHide(t *testing.T) {
	at := func(version, fields string) string {
		return `[{apiVersion: example.com/` + version + `, fieldsV1: {"f:metadata": {"f:labels": {}}, "f:x": ` + fields + `}}]`
	}
	for _, c := range []struct{ from, to, entries, want string }{
		{withAB, withA, at("v1", `{".": {}, "f:a": {}}`), ``},
		{withAB, withA, at("v1", `{}`), ``},
		{withAB, withA, at("v1", `{"f:b": {}}`), `x.b`},
		{withAB, withA, `[]`, `fields that cannot be read`},
		{listOf(withAB), listOf(withA), at("v1", `{}`), `a part of x`},
		{listOf(withAB), listOf(withA), at("v2", `{}`), ``},
		{listOf(withAB), listOf(withA), at("v1", `{'k:{"a":"s"}': {".": {}, "f:b": {}}}`), `x[*].b`},
	} {
		object := &unstructured.Unstructured{
			Object: decode[map[string]any](t, `{apiVersion: example.com/v2, metadata: {managedFields: `+c.entries+`}}`),
		}
		if got := strings.Join(hiddenFields(object, schemaWith(t, c.from), schemaWith(t, c.to)), " "); got != c.want {
			t.Errorf("%s hides %q, not %q", c.entries, got, c.want)
		}
	}
}

var removingV1 = Migration{
	CRD:     &apiextensionsv1.CustomResourceDefinition{Spec: apiextensionsv1.CustomResourceDefinitionSpec{Group: "example.com"}},
	Removed: []string{"v1"},
}

// entriesOf reads "manager@version", in the order of time.
func entriesOf(text string) (entries []metav1.ManagedFieldsEntry) {
	for i, word := range strings.Fields(text) {
		manager, version, _ := strings.Cut(word, "@")
		entries = append(entries, metav1.ManagedFieldsEntry{
			Manager: manager, APIVersion: "example.com/" + version, Time: new(metav1.Unix(int64(i+1), 0)),
		})
	}
	return entries
}

func TestThePatchRemovesOnlyEntriesOfRemovedVersions(t *testing.T) {
	widget := func(entries string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v2", "kind": "Widget"}}
		object.SetManagedFields(entriesOf(entries))
		return object
	}
	// The entries may have changed between the list and the write.
	for _, c := range []struct{ listed, stored, want string }{
		{"a@v2", "a@v2", "a@v2"},
		{"a@v1 b@v2 c@v1 d@v10", "a@v1 b@v2 c@v1 d@v10", "b@v2 d@v10"},
		{"a@v1 b@v1", "a@v1 b@v1", fieldManager + "@v2"},
		{"a@v1", "a@v1 b@v2", fieldManager + "@v2 b@v2"},
		{"a@v1 b@v2", "b@v2 a@v1", "refused"},
		{"a@v1", "a@v2", "refused"},
	} {
		patch, err := jsonpatch.DecodePatch(removingV1.patchFor(widget(c.listed)))
		if err != nil {
			t.Fatal(err)
		}
		stored, err := json.Marshal(widget(c.stored))
		if err != nil {
			t.Fatal(err)
		}
		got := []string{"refused"}
		if patched, err := patch.Apply(stored); err == nil {
			got = nil
			for _, entry := range decode[metav1.PartialObjectMetadata](t, string(patched)).ManagedFields {
				got = append(got, entry.Manager+"@"+strings.TrimPrefix(entry.APIVersion, "example.com/"))
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("listed with %s and stored with %s: got %v, want %s", c.listed, c.stored, got, c.want)
		}
	}
}

func TestWhoStillWritesARemovedVersion(t *testing.T) {
	for entries, want := range map[string]string{
		"a@v1 b@v2 a@v1": "a", "a@v1 a@v2": "", "a@v2 a@v1": "a", fieldManager + "@v1": "",
	} {
		if got := strings.Join(removingV1.writersOf(entriesOf(entries)), " "); got != want {
			t.Errorf("%s: got %q, want %q", entries, got, want)
		}
	}
}

func TestOnlyADeletedObjectIsGone(t *testing.T) {
	widgets := schema.GroupResource{Group: "example.com", Resource: "widgets"}
	for err, want := range map[error]bool{
		apierrors.NewNotFound(widgets, "w"):                                         true,
		apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "w"):    false,
		apierrors.NewGenericServerResponse(404, "PATCH", widgets, "w", "", 0, true): false,
	} {
		if isGone(err, removingV1, "w") != want {
			t.Errorf("%v: want %t", err, want)
		}
	}
}

func TestANewStorageVersionGetsTimeToSettle(t *testing.T) {
	now := time.Unix(1000, 0)
	for _, c := range []struct {
		subresource string
		age, want   time.Duration
	}{
		{"", 2 * time.Second, 3 * time.Second}, {"", time.Minute, 0}, {"", -time.Hour, settling}, {"status", 0, 0},
	} {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		crd.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: c.subresource, Time: &metav1.Time{Time: now.Add(-c.age)}}}
		if got := max(0, unsettledFor(crd, now)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
