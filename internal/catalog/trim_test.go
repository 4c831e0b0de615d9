package catalog

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func trimmed(whole Catalog, wanted ...string) (*Index, error) {
	var wants []Want
	for _, text := range wanted {
		want, err := ParseWant(text)
		if err != nil {
			return nil, err
		}
		wants = append(wants, want)
	}
	return Trim(whole, wants, func(c Choice) *Bundle { return c.Bundle })
}

func TestTrim(t *testing.T) {
	whole := catalogOf(t, "main", 0,
		"---\n{schema: olm.package, name: app, defaultChannel: stable}\n",
		bundleBlob("app", "1.0.0", needsPackage("db", "<2.0.0")), bundleBlob("app", "2.0.0", apiProperty("olm.gvk.required", "Queue")),
		bundleBlob("app", "3.0.0", needsPackage("db", ">=3.0.0")), bundleBlobs("app", "3.1.0", "4.0.0", "5.0.0"),
		channelBlob("app", "stable", "name: app.v1.0.0", "name: app.v2.0.0, replaces: app.v1.0.0", "name: app.v3.0.0, replaces: app.v2.0.0",
			"name: app.v3.1.0, replaces: app.v3.0.0", "name: app.v4.0.0, replaces: app.v3.1.0, skipRange: '>=3.0.0'"),
		channelBlob("app", "fast", "name: app.v5.0.0"),
		bundleBlobs("db", "1.0.0", "1.1.0", "2.0.0", "3.0.0"),
		channelBlob("db", "stable", "name: db.v1.0.0", "name: db.v1.1.0, replaces: db.v1.0.0", "name: db.v2.0.0, replaces: db.v1.1.0", "name: db.v3.0.0, replaces: db.v2.0.0"),
		bundleBlob("queue", "1.0.0", apiProperty("olm.gvk", "Queue")),
		bundleBlob("needy", "1.0.0", apiProperty("olm.gvk.required", "Route"), needsPackage("queue", "1.0.0")),
		bundleBlob("outer", "1.0.0", needsPackage("needy", "1.0.0")))
	for wanted, want := range map[string]string{
		"app":                "app.v4.0.0",
		"app/fast":           "app.v5.0.0",
		"app@>=3.1":          "app.v5.0.0 app.v4.0.0 app.v3.1.0",
		"app/stable@>=3.1":   "app.v4.0.0 app.v3.1.0",
		"app@1.0.0":          "app.v1.0.0 db.v1.1.0",
		"app@3.0.0;app":      "app.v4.0.0 app.v3.0.0 db.v3.0.0",
		"app@1.0.0 || 3.0.0": "app.v3.0.0 app.v2.0.0 app.v1.0.0 db.v3.0.0 db.v2.0.0 db.v1.1.0 queue.v1.0.0",
		"needy":              "needy.v1.0.0 queue.v1.0.0 a dependency is left out: needy needs API Route",
		"outer":              "needy.v1.0.0 outer.v1.0.0 queue.v1.0.0 a dependency is left out: needy needs API Route",
		"apq":                `error: `, "app@9": "error: ", "app/slow": "error: ", "app@x y": "error: ", "app@": "error: ", "app,db": "error: ",
	} {
		index, err := trimmed(whole, strings.Split(wanted, ";")...)
		got := []string{fmt.Sprint("error: ", err)}
		if err == nil {
			got = nil
			for _, name := range index.PackageNames() {
				for _, bundle := range index.Packages[name].Bundles {
					got = append(got, bundle.Name)
				}
			}
			got = append(got, index.Warnings...)
		}
		if text := strings.Join(got, " "); text != want && (!strings.Contains(want, ":") || !strings.HasPrefix(text, want)) {
			t.Errorf("%s: got %s\nwant %s", wanted, text, want)
		}
	}
}

// extracted checks that an excerpt reads back as the index that it was made for.
func extracted(t *testing.T, walk Walk, kept *Index) Excerpt {
	t.Helper()
	excerpt := must(Extract(walk, kept))
	var files []file
	for name, content := range excerpt.Files {
		files = append(files, file{name, string(content)})
	}
	if again := must(readFiles(files...)); !reflect.DeepEqual(again.Packages, kept.Packages) || len(again.Warnings) > 0 {
		t.Errorf("the excerpt reads as another catalog, with the warnings %q", again.Warnings)
	}
	return excerpt
}

func TestAnExcerptKeepsWhatTheIndexDrops(t *testing.T) {
	text := "\ufeff{schema: olm.package, name: app, defaultChannel: stable, description: '<fine>'}\n" + bundleBlobs("app", "1.0.0") +
		"relatedImages: [{image: a.example/old}]\n" + bundleBlobs("app", "2.0.0") + "relatedImages: [{image: a.example/new}]\n" + bundleBlobs("other", "1.0.0") +
		channelBlob("app", "stable", "name: app.v1.0.0") + channelBlob("app", "fast", "name: app.v1.0.0", "name: app.v2.0.0, replaces: app.v1.0.0") +
		deprecationsBlob("app", "reference: {schema: olm.channel, name: stable}", "reference: {schema: olm.bundle, name: app.v2.0.0}, message: old") +
		"---\n---\n{schema: example.com/notes, package: app, entries: 7}\n"
	walk := func(visit func(string, io.Reader) error) error {
		for _, f := range []file{{"all.yaml", text}, {"notes.md", ": ["}, {"draft.yaml", bundleBlob("app", "2.0.0")}, {".indexignore", "*.md\ndraft.yaml"}} {
			must(0, visit(f.name, strings.NewReader(f.content)))
		}
		return nil
	}
	excerpt := extracted(t, walk, must(trimmed(Catalog{Index: must(Read(walk))}, "app@2.0.0")))
	got := string(excerpt.Files["app/catalog.json"])
	for part, want := range map[string]bool{`"defaultChannel":"fast"`: true, "fine": true, `"entries":7`: true, `"replaces":"app.v1.0.0"`: true, "stable": false} {
		if strings.Contains(got, part) != want {
			t.Errorf("whether it has %s is not %v: %s", part, want, got)
		}
	}
	if !slices.Equal(excerpt.RelatedImages, []string{"a.example/new"}) {
		t.Errorf("the related images are %q", excerpt.RelatedImages)
	}
}

func TestAnExcerptKeepsUnquotedNumbersAsWritten(t *testing.T) {
	text := bundleBlob("app", "1.0.0", "{type: olm.maxOpenShiftVersion, value: 4.20}") +
		channelBlob("app", "4.10", "name: app.v1.0.0")
	walk := func(visit func(string, io.Reader) error) error { return visit("all.yaml", strings.NewReader(text)) }
	got := string(extracted(t, walk, must(Read(walk))).Files["app/catalog.json"])
	if !strings.Contains(got, `"name":"4.10"`) || !strings.Contains(got, `"value":4.20`) {
		t.Errorf("got %s", got)
	}
}

func TestTrimmedRealCatalogsStillUpgrade(t *testing.T) {
	folders, _ := filepath.Glob(filepath.Join(os.Getenv("CORPUS"), "catalogs", "*"))
	if os.Getenv("CORPUS") == "" {
		t.Skip("CORPUS is not set")
	}
	for _, folder := range folders {
		if info, err := os.Stat(folder); err != nil || !info.IsDir() {
			continue
		}
		whole := Catalog{Index: must(ReadPath(folder))}
		var all []string
		for name, pkg := range whole.Index.Packages {
			oldest, newest := pkg.Bundles[len(pkg.Bundles)-1], pkg.Bundles[0]
			wanted := []string{name + "@" + oldest.Version.String(), name + "@" + newest.Version.String()}
			all = append(all, wanted...)
			kept := must(trimmed(whole, wanted...)).Packages[name]
			for _, channels := range append(slices.Collect(slices.Chunk(kept.ChannelNames(), 1)), nil) {
				before, after := newGraph(pkg, channels), newGraph(kept, channels)
				for _, from := range after.bundles {
					could, _ := before.reachable(from)
					can, _ := after.reachable(from)
					could = matching(could, func(b *Bundle) bool { return len(kept.ChannelsOf(b.Name)) > 0 })
					if len(can) != len(could) {
						t.Errorf("%s %v: %s reached %d of the kept bundles, and now reaches %d", name, channels, from.Name, len(could), len(can))
					}
				}
			}
		}
		extracted(t, WalkPath(folder), must(trimmed(whole, all...)))
	}
}
