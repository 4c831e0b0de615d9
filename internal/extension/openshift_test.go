package extension

import (
	"context"
	"io"
	"maps"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
)

func TestIncompatibleWithNextOpenShift(t *testing.T) {
	for _, test := range []struct {
		maximum, running string
		want             bool
	}{
		{"4.19", "4.18.3", false}, {"4.18", "4.18.3", true}, {"4.18", "4.18.0-rc.1", true}, {"4.9", "4.10.0", true},
		{"4.10", "4.9.0", false}, {"5.0", "4.22.1", false}, {"4.23", "4.22.1", false}, {"5.0", "4.23.0", true},
		{"4.23", "5.0.0", true}, {"5.1", "4.23.0", false}, {"soon", "4.18.3", true}, {"4", "4.18.3", true},
	} {
		got := withNextOpenShift("demo", test.maximum, version.MustParseMajorMinor(test.running))
		if (got.Status == metav1.ConditionTrue) != test.want {
			t.Errorf("%+v: got %s, %s", test, got.Status, got.Message)
		}
	}
}

func TestTheCatalogsWordOnOpenShiftCounts(t *testing.T) {
	const own = `[{"type": "olm.maxOpenShiftVersion", "value": "4.18"}]`
	const property = ", {type: olm.maxOpenShiftVersion, value: 4.20}"
	for _, test := range []struct{ own, listed, want string }{
		{own, "", "4.18"}, {"", property, "4.20"}, {own, property, "4.20"}, {"", "", ""},
	} {
		index, err := catalog.Read(func(visit func(string, io.Reader) error) error {
			return visit("catalog.yaml", strings.NewReader(`{schema: olm.bundle, package: demo, name: demo.v1, image: "demo:1",
  properties: [{type: olm.package, value: {packageName: demo, version: 1.0.0}}`+test.listed+"]}"))
		})
		if err != nil {
			t.Fatal(err)
		}
		g := gatherer{Facts: factsOf(automatic, "1/a", "1/a good"), catalogs: []catalog.Listed{listed(t, "main", 0)}}
		g.catalogs[0].Index = index
		g.Get = func(context.Context, *unstructured.Unstructured) error { return nil }
		maps.Copy(g.History[0].Annotations, map[string]string{
			v1.PropertiesAnnotation: test.own, v1.CatalogNameAnnotation: "main",
			v1.PackageNameAnnotation: "demo", v1.BundleReferenceAnnotation: "demo:1",
		})
		if g.judgeOpenShift(t.Context()); g.MaxOpenShiftVersion != test.want {
			t.Errorf("%+v: got %q", test, g.MaxOpenShiftVersion)
		}
	}
}
