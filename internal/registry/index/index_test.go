package index

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

var digest = strings.Repeat("ab", 32)

var widgets = `  widgets:
  - annotations:
      changes: |
        - version: 9.9.9

        widgets:
        # no comment
    deprecated: true
    digest: ` + digest + `
    urls:
    - widgets-1.10.tgz
    version: "1.10"
# a comment
  - version: v2.0.0
    urls: [oci://registry.example/widgets:v2.0.0]
  - version: nightly
    urls: [a.tgz]
  - version: 3.0.0
  - {version: 4.0.0, urls: [a.tgz], removed: true}
`

func others(prefix string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "  %s%d:\n  - version: 7.0.0\n    urls: [other.tgz]\n    description: %s\n", prefix, i, strings.Repeat("x", 1000))
	}
	return text.String()
}

func indexWith(count int) string {
	return "apiVersion: v1\nentries:\n" + others("widgets", count) + widgets + others("zebra", count) + "generated: \"2020-01-01\"\n"
}

func TestEveryFormOfAnIndexGivesTheSameEntries(t *testing.T) {
	want := fmt.Sprintf("[{1.10.0 1.10 widgets-1.10.tgz sha256:%s true} {2.0.0 v2.0.0 oci://registry.example/widgets:v2.0.0  false}]", digest)
	for _, count := range []int{1, 600} {
		text := indexWith(count)
		asJSON, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		indented := "entries:\n  \"widgets\":\n" + strings.ReplaceAll("\n"+strings.TrimPrefix(widgets, "  widgets:\n"), "\n  ", "\n      ") + others("zebra", 2*count)
		for form, text := range map[string]string{
			"plain": text, "saved on Windows": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), "with a marker": "---\n" + text,
			"indented lists": indented, "JSON": string(asJSON), "pretty JSON": "{\n  " + string(asJSON[1:]),
		} {
			if entries, err := Read(strings.NewReader(text), "widgets"); err != nil || fmt.Sprint(entries) != want {
				t.Errorf("%s, %d others: got %v, %v", form, count, entries, err)
			}
		}
	}
}

func TestWhatIsNoIndexIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"<html><body>Sign in</body></html>": "not the index of a Helm repository",
		"":                                  `no version of a chart "widgets"`,
		"entries: {gears: []}":              `no version of a chart "widgets"`,
		`{"entries": {"widgets": [`:         "JSON cannot be read",
		strings.Repeat("x", 2<<20):          "not the index of a Helm repository",
		"entries:\n  widgets:\n" + strings.Repeat("  - {version: 1.0.0, urls: [widgets-version-1.0.0.tgz]}\n", maxEntries+1): "more than 20000 versions",
	} {
		if _, err := Read(strings.NewReader(text), "widgets"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestALargeIndexTakesLittleMemory(t *testing.T) {
	filler, parts := others("gears", 1000), []io.Reader{strings.NewReader("entries:\n")}
	for range 40 {
		parts = append(parts, strings.NewReader(filler))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	entries, err := Read(io.MultiReader(append(parts, strings.NewReader(widgets))...), "widgets")
	runtime.ReadMemStats(&after)
	allocated := (after.TotalAlloc - before.TotalAlloc) >> 20
	if t.Logf("%d MiB were allocated for %d MiB", allocated, 40*len(filler)>>20); err != nil || len(entries) != 2 || allocated > 16 {
		t.Errorf("got %v, %v", entries, err)
	}
}
