package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func archiveOf(t *testing.T, name, content string) string {
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipper)
	headerErr := files.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))})
	_, writeErr := io.WriteString(files, content)
	if err := errors.Join(headerErr, writeErr, files.Close(), zipper.Close()); err != nil {
		t.Fatal(err)
	}
	return archive.String()
}

func checksum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func serveReleases(t *testing.T) *httptest.Server {
	archive := archiveOf(t, "v1/server", "from the archive")
	files := map[string]string{
		"/server": "from the release", "/server.sha256": checksum("from the release"),
		"/tampered":      "something else",
		"/server.tar.gz": archive, "/SHA256SUMS": checksum("other") + "  other.zip\n" + checksum(archive) + "  server.tar.gz\n",
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, found := files[r.URL.Path]; found {
			fmt.Fprint(w, content)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func expectProgram(t *testing.T, f finder, wanted tool, content string) {
	t.Helper()
	path, err := f.find(t.Context(), "server", wanted)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(path); err != nil || !strings.Contains(string(got), content) {
		t.Fatalf("%s holds %q (%v), want %q", path, got, err, content)
	}
}

func TestReleaseIsCheckedAndCached(t *testing.T) {
	t.Setenv("PATH", "")
	for name, test := range map[string]struct{ file, checksums, member, want, wantErr string }{
		"a program":       {file: "/server", checksums: "/server.sha256", want: "from the release"},
		"an archive":      {file: "/server.tar.gz", checksums: "/SHA256SUMS", member: "v1/server", want: "from the archive"},
		"a changed file":  {file: "/tampered", checksums: "/server.sha256", wantErr: "is published"},
		"an unlisted one": {file: "/server", checksums: "/SHA256SUMS", wantErr: "has no checksum for server"},
		"no checksums":    {file: "/server", checksums: "/absent", wantErr: "404"},
		"a wrong archive": {file: "/server.tar.gz", checksums: "/SHA256SUMS", member: "v2/server", wantErr: "holds no v2/server"},
	} {
		t.Run(name, func(t *testing.T) {
			server := serveReleases(t)
			f := finder{cache: t.TempDir(), progress: io.Discard}
			wanted := tool{version: "1", release: &release{url: server.URL + test.file, checksumsURL: server.URL + test.checksums, member: test.member}}
			if test.wantErr == "" {
				expectProgram(t, f, wanted, test.want)
				server.Close()
				expectProgram(t, f, wanted, test.want)
				return
			}
			if _, err := f.find(t.Context(), "server", wanted); err == nil || !strings.Contains(err.Error(), test.wantErr) {
				t.Errorf("got %v, want %q", err, test.wantErr)
			}
			if left, _ := filepath.Glob(filepath.Join(f.cache, "*", "server")); len(left) > 0 {
				t.Errorf("the cache holds %v", left)
			}
		})
	}
}

func TestOrderOfSources(t *testing.T) {
	const conda = `PATH=/bin:/usr/bin; mkdir -p "$5/bin" && echo "$@" > "$5/bin/server"`
	for name, test := range map[string]struct {
		onPath map[string]string
		want   string
	}{
		"PATH":               {map[string]string{"server": "# from PATH", "mamba": conda}, "from PATH"},
		"conda":              {map[string]string{"mamba": conda}, "--override-channels --channel conda-forge server=1"},
		"a conda that fails": {map[string]string{"conda": "exit 1"}, "from the release"},
	} {
		t.Run(name, func(t *testing.T) {
			bin := t.TempDir()
			t.Setenv("PATH", bin)
			for program, script := range test.onPath {
				if err := os.WriteFile(filepath.Join(bin, program), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			url := serveReleases(t).URL + "/server"
			expectProgram(t, finder{cache: t.TempDir(), progress: io.Discard},
				tool{version: "1", conda: "server=1", release: &release{url: url, checksumsURL: url + ".sha256"}}, test.want)
		})
	}
}
