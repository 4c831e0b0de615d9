package catalog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRealCatalogsResolveAsTheirGraphsDictate(t *testing.T) {
	corpus := os.Getenv("CORPUS")
	if corpus == "" {
		t.Skip("CORPUS does not name a folder of real catalogs")
	}
	const lightspeed, netobserv = "lightspeed-operator", "netobserv-operator"
	var catalogs []Catalog
	for name, bundles := range map[string]int{lightspeed: 10, netobserv: 13} {
		index, err := ReadPath(filepath.Join(corpus, "catalogs", name))
		if err != nil {
			t.Fatal(err)
		}
		if got := len(index.Packages[name].Bundles); got != bundles || len(index.Warnings) > 0 {
			t.Errorf("%s: %d bundles, warnings %q", name, got, index.Warnings)
		}
		if size := len(must(index.Encode())); size > 4<<10 {
			t.Errorf("%s: the index has %d bytes, so it holds more than the graph", name, size)
		}
		catalogs = append(catalogs, Catalog{Name: name, Index: index})
	}
	for question, want := range map[ask]string{
		{pkg: lightspeed}: "1.1.3",
		{pkg: lightspeed, versions: "1.0.x", channels: "alpha"}:    "1.0.13",
		{pkg: lightspeed, installed: "1.0.12"}:                     "1.0.13 1.1.0 1.1.1 1.1.2 1.1.3",
		{pkg: lightspeed, installed: "0.3.0", versions: "<1.0.11"}: "1.0.8 1.0.9 1.0.10",
		{pkg: netobserv}:                     "1.8.0",
		{pkg: netobserv, channels: "v1.0.x"}: "1.3.0",
	} {
		got, err := upgradePath(catalogs, question.query())
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%+v: got %v, %v; want %s", question, got, err, want)
		}
	}
	// These bundles are named after neither their package nor their version.
	oldest := must(Resolve(catalogs, ask{pkg: netobserv, versions: "1.0.0"}.query())).Bundle
	got, err := upgradePath(catalogs, Query{Package: netobserv, Installed: oldest})
	if want := "1.1.0 1.2.0 1.3.0 1.4.0 1.4.1 1.4.2 1.5.0 1.6.0 1.6.1 1.6.2 1.7.0 1.8.0"; err != nil || strings.Join(got, " ") != want {
		t.Errorf("from %s: got %v, %v; want %s", oldest.Name, got, err, want)
	}
}
