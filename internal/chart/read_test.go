package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

func zipped(content []byte) []byte {
	var packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = zipper.Write(content)
	_ = zipper.Close()
	return packed.Bytes()
}

// tarOf takes a name and a content in turn.
func tarOf(entries ...string) []byte {
	var content bytes.Buffer
	writer := tar.NewWriter(&content)
	for i := 0; i < len(entries); i += 2 {
		_ = writer.WriteHeader(&tar.Header{Name: entries[i], Size: int64(len(entries[i+1]))})
		_, _ = io.WriteString(writer, entries[i+1])
	}
	_ = writer.Close()
	return content.Bytes()
}

func TestRead(t *testing.T) {
	read, err := Read(packed(t, files{"Chart.yaml": "{name: widgets, version: v1.2, deprecated: true}"}))
	if err != nil || read.Package != "widgets" || read.Version != "1.2.0" || len(read.Warnings) != 1 {
		t.Errorf("got %+v, %v", read, err)
	}

	good, nested, many := packed(t, nil), packed(t, nil), files{}
	for range maxNesting + 1 {
		nested = packed(t, files{"charts/a.tgz": string(nested)})
	}
	for i := range bundle.MaxFiles {
		many[fmt.Sprint(i)] = ""
	}
	half := string(zipped(tarOf("a/b", strings.Repeat("x", bundle.MaxBytes/2))))
	for want, archive := range map[string][]byte{
		"not a chart's archive":         []byte("<html>"),
		"damaged or cut short":          good[:len(good)-4],
		"archive has more than 10 MiB":  make([]byte, MaxArchiveBytes+1),
		"has no NAME/Chart.yaml":        zipped(tarOf("a/b/Chart.yaml", head)),
		`"Chart.yaml" is outside`:       zipped(tarOf("Chart.yaml", head)),
		`"a/../../b" is outside`:        zipped(tarOf("a/Chart.yaml", head, "a/../../b", "")),
		"Chart.yaml twice":              zipped(tarOf("a/Chart.yaml", head, "b/Chart.yaml", head)),
		"Chart.yaml has more than":      packed(t, files{"Chart.yaml": head + strings.Repeat("\n", maxMetadataBytes)}),
		"is a library chart":            packed(t, files{"Chart.yaml": head + "type: library"}),
		`version "new" is invalid`:      packed(t, files{"Chart.yaml": "{name: a, version: new}"}),
		"must be v1 or v2":              packed(t, files{"Chart.yaml": "{apiVersion: v9, name: a, version: 1.0.0}"}),
		"nested more than 10 deep":      nested,
		"more than 5000 files":          packed(t, many),
		"charts/b.tgz: b: the bundle's": packed(t, files{"charts/a.tgz": half, "charts/b.tgz": half}),
		"unpacks to more than 72 MiB":   append(good[:len(good):len(good)], bytes.Repeat(zipped(make([]byte, 1<<20)), 80)...),
	} {
		_, err := Read(archive)
		if _, ok := errors.AsType[*bundle.InvalidError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

// FuzzRead changes the tar as well as its packing, since few changes of a gzip pass its checksum.
func FuzzRead(f *testing.F) {
	f.Add(packed(f, nil))
	f.Add(tarOf("a/Chart.yaml", head+"dependencies: [{name: b, alias: c}]", `a\charts\b.tgz`, string(packed(f, nil))))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, packed := range [][]byte{data, zipped(data), zipped(tarOf("a/Chart.yaml", string(data)))} {
			read, err := Read(packed)
			if _, invalid := errors.AsType[*bundle.InvalidError](err); invalid {
				continue
			} else if err != nil || read.Package == "" || read.Version == "" {
				t.Fatalf("got %+v, %v", read, err)
			}
			unpacked, _ := archive.LoadArchiveFiles(bytes.NewReader(packed)) // Helm may be stricter.
			size := 0
			for _, file := range unpacked {
				size += len(file.Data)
			}
			if len(unpacked) > bundle.MaxFiles || size > bundle.MaxBytes {
				t.Fatalf("Helm unpacks %d files of %d bytes", len(unpacked), size)
			}
		}
	})
}

func TestPackFolder(t *testing.T) {
	outside := t.TempDir()
	dir := filepath.Join(outside, "chart")
	for name, text := range (files{
		"Chart.yaml": head, ".helmignore": "\ufeff*.bak\r\nold/\r\nignored-link\r\n", "templates/a.bak": "{{",
		"templates/.swap": "{{", "templates/old/a.yaml": "{{", "shared/a.yaml": configMap("a", "x"), "../private": "",
	}) {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	link := func(target, name string) {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	link("../shared", "templates/shared")
	link("../private", "ignored-link")
	archive, err := PackFolder(dir)
	if err != nil {
		t.Fatal(err)
	}
	if output, err := Render(t.Context(), archive, withValues("")); summary(t, output.Objects...) != "a=x" {
		t.Errorf("got %s, %v", output.Objects, err)
	}
	for _, target := range []string{"../private", filepath.Join(outside, "private"), ".", "nothing"} {
		link(target, "link")
		if _, err := PackFolder(dir); err == nil || !strings.Contains(err.Error(), "a link must") {
			t.Errorf("a link to %s gave %v", target, err)
		}
		if err := os.Remove(filepath.Join(dir, "link")); err != nil {
			t.Fatal(err)
		}
	}
}
