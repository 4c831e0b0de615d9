package catalog

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

const demoJSON = `{"schema":"olm.package","name":"demo","defaultChannel":"4.10"}
{"schema":"example.notes","name":7,"entries":"any shape","properties":{"a":1}}
{
  "entries": [{"name":"demo.v1.0.0"}], "name":"4.10", "package":"demo", "schema":"olm.channel"
}{"schema":"olm.bundle","package":"demo","name":"demo.v1.0.0","image":"registry.example/demo:1.0.0","properties":[
  {"value":{"data":"bWFuaWZlc3Q="},"type":"olm.bundle.object"},{"type":"olm.maxOpenShiftVersion","value":4.10},
  {"type":"olm.package","value":{"packageName":"demo","version":"1.0.0"}}]}`

var demoYAML = "# A comment.\n---\n---\nschema: olm.package\nname: demo\ndefaultChannel: 4.10\n---\nschema: example.notes\nentries: any shape\n" +
	channelBlob("demo", "4.10", "name: demo.v1.0.0") + bundleBlob("demo", "1.0.0", "{type: olm.maxOpenShiftVersion, value: 4.10}") + "---\n"

func TestEverySpellingOfACatalogGivesTheSameIndex(t *testing.T) {
	want := &Index{Packages: map[string]*Package{"demo": {
		Name: "demo", DefaultChannel: "4.10",
		Channels: []Channel{{Name: "4.10", Entries: []Entry{{Name: "demo.v1.0.0"}}}},
		Bundles:  []Bundle{{Name: "demo.v1.0.0", Version: must(ParseVersion("1.0.0")), Image: "registry.example/demo:1.0.0", MaxOpenShiftVersion: "4.10"}},
	}}}
	for name, content := range map[string]string{
		"JSON":            demoJSON,
		"JSON with a BOM": "\ufeff\n" + demoJSON,
		"YAML":            demoYAML,
		"YAML with CRLF":  strings.ReplaceAll(demoYAML, "\n", "\r\n"),
		"YAML in UTF-16":  must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(demoYAML)),
	} {
		got, err := readFiles(file{"index", content}, file{"empty.yaml", ""})
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestIndexIgnore(t *testing.T) {
	for name, test := range map[string]struct {
		ignores []file
		want    []string
	}{
		"nothing":              {nil, []string{"a", "b", "c", "d"}},
		"a name, at any depth": {[]file{{".indexignore", "# note\r\n\r\nx.yaml\r\n"}}, []string{"c", "d"}},
		"anchored":             {[]file{{".indexignore", "/x.yaml"}}, []string{"b", "c", "d"}},
		"a folder":             {[]file{{".indexignore", "objects/"}}, []string{"a", "b", "d"}},
		"not a folder":         {[]file{{".indexignore", "x.yaml/"}}, []string{"a", "b", "c", "d"}},
		"all but some":         {[]file{{".indexignore", "**/*\n!*.yaml\n**/objects/*.yaml"}}, []string{"a", "b"}},
		"only below itself":    {[]file{{"sub/.indexignore", "*.yaml"}}, []string{"a", "d"}},
		"the nearest wins":     {[]file{{"sub/.indexignore", "!x.yaml"}, {".indexignore", "*.yaml"}}, []string{"b", "d"}},
	} {
		// The ignore files come last, as they may in an image.
		index, err := readFiles(append([]file{
			{"x.yaml", bundleBlob("a", "1.0.0")}, {"sub/x.yaml", bundleBlob("b", "1.0.0")},
			{"sub/objects/y.yaml", bundleBlob("c", "1.0.0")}, {"z.json", bundleBlob("d", "1.0.0")},
			{"docs/README.md", "# Title\n\nText: with: colons"}, {"docs/.indexignore", "README.md"},
		}, test.ignores...)...)
		if err != nil || !slices.Equal(index.PackageNames(), test.want) {
			t.Errorf("%s: got %+v, %v; want %v", name, index, err, test.want)
		}
	}
}

func TestABadCatalogNamesItsFault(t *testing.T) {
	good := bundleBlob("demo", "1.0.0")
	for content, want := range map[string]string{
		"":                             "no usable olm.bundle",
		demoJSON[:len(demoJSON)-9]:     "index: not valid YAML or JSON: yaml: line 7",
		good + "---\na: [":             "index: not valid YAML or JSON: yaml: line 8",
		"Just some words.":             `index:1: it is not an object with a "schema" field; fix what is wrong, or list files that are not part of the catalog in .indexignore`,
		good + "---\nkind: Service":    `index:8: it is not an object with a "schema" field`,
		"schema: olm.channel\nname: a": `olm.channel a has no "package"`,
		"schema: olm.channel\nname: a\npackage: demo\nentries: 3": "index:1: entries: must be a list",
		bundleBlob("demo", "1.0"):                                 `bundle demo.v1.0 of demo is left out: property olm.package: "1.0" is not a semantic version`,
	} {
		_, err := readFiles(file{"index", content})
		if !errors.As(err, &ContentError{}) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want a ContentError with %q", content, err, want)
		}
	}
}

func TestABrokenConnectionIsNotBlamedOnTheCatalog(t *testing.T) {
	_, err := Read(func(visit func(string, io.Reader) error) error {
		return visit("index", io.MultiReader(strings.NewReader(demoYAML), iotest.ErrReader(io.ErrUnexpectedEOF)))
	})
	if !errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, &ContentError{}) {
		t.Errorf("got %v", err)
	}
}

func TestABadBundleCostsOnlyItself(t *testing.T) {
	index := must(readFiles(file{"index", bundleBlobs("demo", "1.0.0", "1.0.0", "v2") + bundleBlob("demo", "3.0.0", needsPackage("other", "soon")) +
		channelBlob("demo", "stable", "name: demo.v3.0.0") + channelBlob("Demo", "stable", "name: demo.v1.0.0") + "---\nschema: OLM.Channel"}))
	if got := index.Packages["demo"].Bundles; len(got) != 1 || got[0].Name != "demo.v1.0.0" {
		t.Errorf("kept %v", got)
	}
	for _, want := range []string{"demo.v1.0.0 of demo is defined twice", `"v2" is not a semantic version`, `"soon" of other is not a range`,
		`lists "demo.v3.0.0", which is not among its bundles`, `its package "Demo" has no bundle`, "an unknown olm schema"} {
		if !strings.Contains(strings.Join(index.Warnings, "\n"), want) {
			t.Errorf("%q lacks %q", index.Warnings, want)
		}
	}
}

func TestARepeatedKeyIsAWarning(t *testing.T) {
	index, err := readFiles(file{"index", bundleBlob("demo", "1.0.0", "{type: olm.gvk, value: {kind: A, kind: B}}") + "image: last\n"})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		`index:6: key "kind" is given twice, first on line 6; the last value is used`,
		`index:7: key "image" is given twice, first on line 5; the last value is used`,
	}
	if got := index.Packages["demo"].Bundles[0]; got.Image != "last" || got.Provides[0].Kind != "B" || !slices.Equal(index.Warnings, want) {
		t.Errorf("got %+v, with the warnings %q", got, index.Warnings)
	}
}

func TestReleasesOrderBundlesOfOneVersion(t *testing.T) {
	released := func(name, release string) string {
		return strings.NewReplacer("demo.v1.0.0", name, "version: 1.0.0", "version: 1.0.0, release: "+release).Replace(bundleBlob("demo", "1.0.0"))
	}
	index := catalogOf(t, "main", 0, released("a", "10"), released("b", "9"), released("c", "9.1"), bundleBlobs("demo", "1.0.0", "1.0.1")).Index
	if got, want := versionList(newGraph(index.Packages["demo"], nil).bundles), "1.0.1, 1.0.0+10, 1.0.0+9.1, 1.0.0+9, 1.0.0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnEncodedIndexReadsBack(t *testing.T) {
	index := catalogOf(t, "main", 0, demoYAML, bundleBlob("demo", "2.0.0-rc.1+3", needsPackage("a", ">1.0.0"), apiProperty("olm.gvk", "Demo"))).Index
	data := must(index.Encode())
	if got, err := Decode(data, ""); err != nil || !reflect.DeepEqual(got, index) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := Decode(data[:len(data)-3], ""); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("a cut index gave %v", err)
	}
	var future bytes.Buffer
	zipped := gzip.NewWriter(&future)
	must(zipped.Write([]byte(`{"format":2,"packages":[]}`)))
	must(0, zipped.Close())
	if _, err := Decode(future.Bytes(), ""); err == nil || !strings.Contains(err.Error(), "has format 2") {
		t.Errorf("a later format gave %v", err)
	}
}

func FuzzReadAndResolve(f *testing.F) {
	f.Add(demoJSON)
	f.Add(demoYAML + bundleBlob("demo", "2.0.0", "{type: olm.constraint, value: {not: {constraints: [{cel: {rule: x}}]}}}"))
	f.Fuzz(func(t *testing.T, content string) {
		index, err := readFiles(file{"index", content})
		if err != nil {
			return
		}
		for name := range must(Decode(must(index.Encode()), "")).Packages {
			choice, err := Resolve([]Catalog{{Index: index}}, Query{Package: name})
			if err != nil {
				t.Fatalf("an indexed package does not resolve: %v", err)
			}
			Cluster{Serves: func(API) bool { return false }}.Missing(Member{name, choice.Bundle})
		}
	})
}
