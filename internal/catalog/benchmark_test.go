package catalog

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"strings"
	"syscall"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

// The generated catalog has the shape of a large public one: 10,000 bundles, most of whose bytes are descriptions.
const (
	largePackages = 200
	largeVersions = 50
	heapBudget    = 100 << 20
)

type object = map[string]any

func largePackage(name string, versions, padding int) []object {
	var blobs, entries []object
	for minor := range versions {
		version := fmt.Sprintf("1.%d.0", minor)
		properties := []object{{"type": "olm.package", "value": object{"packageName": name, "version": version}}}
		for kind := range 8 {
			properties = append(properties,
				object{"type": "olm.gvk", "value": object{"group": name + ".example.com", "version": "v1", "kind": fmt.Sprint("Kind", kind)}},
				object{"type": "olm.bundle.object", "value": object{"data": strings.Repeat("bWFu", padding/8/4)}})
		}
		image := fmt.Sprintf("registry.example/%s@sha256:%x", name, sha256.Sum256([]byte(name+version)))
		blobs = append(blobs, object{"schema": "olm.bundle", "package": name, "name": name + ".v" + version, "image": image, "properties": properties})
		entries = append(entries, object{
			"name": name + ".v" + version, "replaces": fmt.Sprintf("%s.v1.%d.0", name, minor-1),
			"skipRange": fmt.Sprintf(">=1.%d.0 <%s", max(0, minor-3), version),
		})
	}
	for _, channel := range []string{"stable", "fast"} {
		blobs = append(blobs, object{"schema": "olm.channel", "package": name, "name": channel, "entries": entries})
	}
	return blobs
}

func encodeBlob(format string, blob object) string {
	if format == "json" {
		return string(must(json.Marshal(blob))) + "\n"
	}
	return "---\n" + string(must(yaml.Marshal(blob)))
}

// writeLargeCatalog puts everything in one file, which is the hard case for memory.
func writeLargeCatalog(b *testing.B, format string) string {
	var template strings.Builder
	for _, blob := range largePackage("NAME", largeVersions, 19<<10) {
		template.WriteString(encodeBlob(format, blob))
	}
	path := filepath.Join(b.TempDir(), "catalog."+format)
	file := must(os.Create(path))
	out := bufio.NewWriter(file)
	for i := range largePackages {
		must(out.WriteString(strings.ReplaceAll(template.String(), "NAME", fmt.Sprint("package-", i))))
	}
	must(0, out.Flush())
	must(0, file.Close())
	return path
}

// peakHeap samples the heap, garbage included, while work runs.
func peakHeap(work func()) (peak uint64) {
	runtime.GC()
	done := make(chan struct{})
	go func() { defer close(done); work() }()
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for {
		select {
		case <-done:
			return peak
		case <-time.After(time.Millisecond):
			metrics.Read(sample)
			peak = max(peak, sample[0].Value.Uint64())
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkIndex200MB(b *testing.B) {
	for _, format := range []string{"json", "yaml"} {
		b.Run(format, func(b *testing.B) {
			path := writeLargeCatalog(b, format)
			size := must(os.Stat(path)).Size()
			var peak uint64
			var index *Index
			start := cpuTime()
			for b.Loop() {
				index = nil
				peak = max(peak, peakHeap(func() { index = must(ReadPath(path)) }))
			}
			b.ReportMetric((cpuTime()-start).Seconds()/float64(b.N), "cpu-s/op")
			b.ReportMetric(float64(size)/1e6, "catalog-MB")
			b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
			if size < 200e6 || len(index.Packages) != largePackages || peak > heapBudget {
				b.Errorf("indexed %d packages of a %d-byte catalog with a heap of %d bytes", len(index.Packages), size, peak)
			}
		})
	}
}

// BenchmarkResolve does what one reconcile does, for a package of 300 versions among 200 others.
func BenchmarkResolve(b *testing.B) {
	var content strings.Builder
	blobs := largePackage("wanted", 300, 0)
	for i := range largePackages {
		blobs = append(blobs, largePackage(fmt.Sprint("package-", i), largeVersions, 0)...)
	}
	for _, blob := range blobs {
		content.WriteString(encodeBlob("json", blob))
	}
	catalogs := []Catalog{{Name: "large", Index: must(readFiles(file{"catalog.json", content.String()}))}}
	query := ask{pkg: "wanted", versions: "<1.200", installed: "1.10.0"}.query()
	start := cpuTime()
	for b.Loop() {
		choice := must(Resolve(catalogs, query))
		if held, _, _ := choice.Package.Beyond(choice.Bundle, query); choice.Bundle.Version.Minor != 13 || held.Version.Minor != 299 {
			b.Fatalf("resolved %s, with %s held back", choice.Bundle.Version, held.Version)
		}
	}
	b.ReportMetric(float64((cpuTime()-start).Microseconds())/1e3/float64(b.N), "cpu-ms/op")
}
