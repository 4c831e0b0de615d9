package olmv0

import (
	"testing"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/revisor-k8s/revisor/internal/catalog"
)

func TestTheNextVersion(t *testing.T) {
	var pkg catalog.Package
	if err := yaml.Unmarshal([]byte(`{name: p, defaultChannel: Stable, channels: [
  {name: Stable, entries: [{name: a}, {name: b, replaces: a}, {name: c, replaces: b, skipRange: ">=2.4.0"}, {name: d, replaces: c}]},
  {name: stable, entries: [{name: d, skips: [a]}]}], bundles: [
  {name: a, version: 2.4.0}, {name: b, version: 2.4.0-op.1}, {name: c, version: 3.0.1}, {name: d, version: 3.1.0}]}`), &pkg); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct{ channel, from, version, needed, want string }{
		{"", "a", "2.4.0", ">=0.0.0", "c"},
		{"", "a", "2.4.0", "<3.0.0", "b"},
		{"", "a", "2.4.0", "2.4.0", ""},
		{"", "d", "3.1.0", ">=0.0.0", ""},
		{"stable", "a", "2.4.0", ">=0.0.0", "d"},
	} {
		current, dependent := &csv{ObjectMeta: named("", test.from)}, &csv{}
		current.Spec.Version.Version = semver.MustParse(test.version)
		dependent.Annotations = map[string]string{propertiesAnnotation: `{"properties": [{"type": "olm.package.required",
			"value": {"packageName": "p", "versionRange": "` + test.needed + `"}}]}`}
		s := &v1alpha1.Subscription{Spec: &v1alpha1.SubscriptionSpec{Channel: test.channel}}
		if got := successor(candidates(&pkg, s, []*csv{dependent}), current); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
