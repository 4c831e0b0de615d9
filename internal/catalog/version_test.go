package catalog

import "testing"

func TestBuildMetadataInARangeMeansThatBuild(t *testing.T) {
	catalogs := []Catalog{catalogOf(t, "main", 0, bundleBlobs("demo", "1.0.0+9", "1.0.0+10"),
		channelBlob("demo", "stable", "name: demo.v1.0.0+9", "name: demo.v1.0.0+10, replaces: demo.v1.0.0+9"))}
	for _, test := range []struct{ versions, running, want string }{
		{"1.0.0+9", "", "1.0.0+9"},
		{"1.0.0+9", "1.0.0+9", "1.0.0+9"},
		{"1.0.0+9 || 2.x", "", "1.0.0+9"},
		{"1.0.0", "1.0.0+9", "1.0.0+10"},
	} {
		query := Query{Package: "demo", Range: must(ParseRange(test.versions)), Installed: installed("demo", test.running)}
		if got := must(Resolve(catalogs, query)).Bundle.Version.String(); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
