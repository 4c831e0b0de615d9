package render

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

// largeBundle is argocd-operator 0.18.0, with its CRDs repeated under other names.
func largeBundle(b *testing.B, times int) bundle.Files {
	corpus := os.Getenv("CORPUS")
	if corpus == "" {
		b.Skip("skipped: CORPUS does not name a folder of real bundles")
	}
	original, err := bundle.ReadDir(filepath.Join(corpus, "bundles/argocd-operator/0.18.0"))
	if err != nil {
		b.Fatal(err)
	}
	files := maps.Clone(original)
	for path, content := range original {
		for i := 1; i < times && strings.HasPrefix(path, "manifests/argoproj.io_"); i++ {
			files[fmt.Sprintf("%s.%d.yaml", path, i)] = bytes.ReplaceAll(content, []byte("argoproj.io"), fmt.Appendf(nil, "argoproj%d.io", i))
		}
	}
	return files
}

func benchmarkSizes(b *testing.B, run func(*testing.B, bundle.Files)) {
	for _, times := range []int{1, 10} {
		b.Run(fmt.Sprintf("argocd×%d", times), func(b *testing.B) {
			b.ReportAllocs()
			run(b, largeBundle(b, times))
		})
	}
}

// BenchmarkParseAndRender is the work of an install. B/op, all that is allocated, bounds the peak from above.
func BenchmarkParseAndRender(b *testing.B) {
	benchmarkSizes(b, func(b *testing.B, files bundle.Files) {
		for b.Loop() {
			parsed, err := bundle.Parse(files)
			if err == nil {
				_, err = Render(parsed, Options{Namespace: "ops"})
			}
			if err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkDecodeAndRender is the work of a proxy or config change.
func BenchmarkDecodeAndRender(b *testing.B) {
	benchmarkSizes(b, func(b *testing.B, files bundle.Files) {
		parsed, err := bundle.Parse(files)
		if err != nil {
			b.Fatal(err)
		}
		stored, err := parsed.Encode()
		if err != nil {
			b.Fatal(err)
		}
		for b.Loop() {
			decoded, err := bundle.Decode(stored)
			if err == nil {
				_, err = Render(decoded, Options{Namespace: "ops"})
			}
			if err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkPatches gives every object of argocd-operator one label for each patch, by both kinds of patch in turn.
func BenchmarkPatches(b *testing.B) {
	parsed, err := bundle.Parse(largeBundle(b, 1))
	if err != nil {
		b.Fatal(err)
	}
	for _, count := range []int{0, 5, 50} {
		options := Options{Namespace: "ops"}
		for i := range count {
			text := []string{"metadata: {labels: {l%d: x}}", "[{op: add, path: /metadata/labels/l%d, value: x}]"}[i%2]
			options.Config.Patches = append(options.Config.Patches, Patch{&PatchTarget{}, fmt.Sprintf(text, i)})
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Render(parsed, options); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
