package catalog

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

func packageBlob(name, defaultChannel string) string {
	return fmt.Sprintf("---\nschema: olm.package\nname: %s\ndefaultChannel: %q\n", name, defaultChannel)
}

func TestAPackageIsFoundByWhatItsNewestBundleSays(t *testing.T) {
	const described = `"displayName": "Sail Operator", "keywords": ["istio", "GRÖßE", "<R&D>"], "description": "# About\nManages a Service Mesh.\n\nIt has sidecars.",` +
		`"installModes": [{"type": "OwnNamespace", "supported": false}, {"type": "AllNamespaces", "supported": true}]`
	wholeCSV := base64.StdEncoding.EncodeToString([]byte(`{"kind": "ClusterServiceVersion", "spec": {` + described + `}}`))
	for form, property := range map[string]string{
		"metadata":    "{type: olm.csv.metadata, value: {" + described + "}}",
		"a whole CSV": "{type: olm.bundle.object, value: {data: " + wholeCSV + "}}",
	} {
		stored := must(catalogOf(t, "main", 0,
			bundleBlob("sailoperator", "2.0.0", property, apiProperty("olm.gvk", "Gateway")),
			bundleBlob("sailoperator", "1.0.0", "{type: olm.csv.metadata, value: {displayName: Rowboat, keywords: 7}}"),
		).Index.Encode())
		pkg := must(Decode(stored, "")).Packages["sailoperator"]
		if got := fmt.Sprintln(pkg.About.DisplayName, pkg.About.InstallModes, pkg.About.Description); got != "Sail Operator [AllNamespaces] Manages a Service Mesh.\n" {
			t.Errorf("%s: got %q", form, got)
		}
		for query, want := range map[string]int{
			"": 2, "service mesh": 2, "MESH  sail": 2, "istio": 2, "gateway.example": 2, "mesh sidecar": 1, "idecar": 0, "mesh database": 0, "rowboat": 0, "?": 0,
			"Größe": 2, "<r&d>": 2,
		} {
			if got := must(Decode(stored, query)).Packages["sailoperator"].Relevance(query); got != want || pkg.Relevance(query) != want {
				t.Errorf("%s: %q has the relevance %d, want %d", form, query, got, want)
			}
		}
	}
}

func TestOnlyAUsableDefaultChannelIsFollowed(t *testing.T) {
	for channel, want := range map[string]string{"stable": "[stable] <nil>", "": "names none", "gone": "has no bundle", "Stable_1": "[Stable_1] <nil>"} {
		pkg := catalogOf(t, "main", 0, packageBlob("app", channel), bundleBlob("app", "1.0.0"),
			channelBlob("app", "stable", "name: app.v1.0.0"), channelBlob("app", "Stable_1", "name: app.v1.0.0")).Index.Packages["app"]
		if got := fmt.Sprintln(pkg.Default()); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", channel, got, want)
		}
	}
}

func TestAPlanKeepsToChannelsAndOnlyUpgrades(t *testing.T) {
	catalogs := []Catalog{catalogOf(t, "main", 0, packageBlob("db", "stable"),
		bundleBlobs("db", "1.0.0", "2.0.0", "3.0.0"), bundleBlob("db", "2.5.0", apiProperty("olm.gvk", "Table")),
		channelBlob("db", "stable", "name: db.v1.0.0", "name: db.v2.0.0"), channelBlob("db", "nightly", "name: db.v2.5.0", "name: db.v3.0.0"),
	)}
	for _, test := range []struct{ need, installed, follows, want string }{
		{need: needsPackage("db", ">=1.0.0"), want: "2.0.0 >=1.0.0 [stable]"},
		{need: needsPackage("db", ">2.0.0"), want: "3.0.0 >2.0.0 []"},
		{need: needsPackage("db", ">=1.0.0"), installed: "1.0.0", follows: "stable", want: ""},
		{need: needsPackage("db", ">=2.0.0"), installed: "1.0.0", follows: "stable", want: "2.0.0 >=2.0.0 [stable]"},
		{need: needsPackage("db", ">=2.0.0"), installed: "1.0.0", want: "3.0.0 >=2.0.0 []"},
		{need: apiProperty("olm.gvk.required", "Table"), installed: "1.0.0", want: "2.5.0 2.5.0 []"},
		{need: needsPackage("db", "3.0.0"), installed: "1.0.0", follows: "stable", want: `3.0.0 is in channel "nightly"`},
		{need: needsPackage("db", "1.0.0"), installed: "2.0.0", want: "no version of db fits"},
	} {
		planner := Planner{Catalogs: Selection{Loaded: catalogs}, Cluster: clusterWith(), Upgrades: true, Complete: func(c Choice) *Bundle { return c.Bundle }}
		if test.installed != "" {
			planner.Cluster, planner.Channels = clusterWith(memberOf(t, "db", test.installed)), map[string][]string{"db": strings.Fields(test.follows)}
		}
		plan, err := planner.Plan(memberOf(t, "app", "1.0.0", test.need))
		var got string
		for _, d := range plan {
			got += fmt.Sprint(d.Bundle.Version, " ", d.Range, " ", d.Channels)
		}
		if err != nil && !strings.Contains(err.Error(), test.want) || err == nil && got != test.want || err != nil && test.want == "" {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}
