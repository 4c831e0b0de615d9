package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/revisor-k8s/revisor/test/registry"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// standIn writes the headers of a program, which is all that the builder reads.
func standIn(t *testing.T, machine elf.Machine, segment elf.ProgType) string {
	header := elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT), Phoff: 64, Phentsize: 56, Phnum: 1,
	}
	content := must(binary.Append(must(binary.Append(nil, binary.LittleEndian, header)), binary.LittleEndian, elf.Prog64{Type: uint32(segment)}))
	path := filepath.Join(t.TempDir(), "revisor")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func twoPlatforms(t *testing.T) options {
	return options{version: "1.2.3", license: "../../LICENSE", binaries: []string{
		"linux/amd64=" + standIn(t, elf.EM_X86_64, elf.PT_LOAD), "linux/arm64=" + standIn(t, elf.EM_AARCH64, elf.PT_LOAD),
	}}
}

func filesOf(image v1.Image) map[string][]byte {
	files := map[string][]byte{}
	archive := tar.NewReader(mutate.Extract(image))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		files["/"+must(header, err).Name] = must(io.ReadAll(archive))
	}
}

func TestEachPlatformPullsItsOwnBinary(t *testing.T) {
	server := must(registry.New())
	t.Cleanup(func() { _ = server.Stop() })
	o := twoPlatforms(t)
	o.image = server.Address + "/revisor:1.2.3"
	if first, second := must(run(t.Context(), o)), must(run(t.Context(), o)); first != second {
		t.Errorf("the same input gave two images:\n%s\n%s", first, second)
	}
	for _, given := range o.binaries {
		platform, path, _ := strings.Cut(given, "=")
		image := must(remote.Image(must(name.ParseReference(o.image)), remote.WithPlatform(*must(v1.ParsePlatform(platform)))))
		config, files := must(image.ConfigFile()), filesOf(image)
		if config.Platform().String() != platform || config.Config.User != "65532:65532" {
			t.Errorf("%s: the image is for %s and runs as %q", platform, config.Platform(), config.Config.User)
		}
		if !bytes.Equal(files[config.Config.Entrypoint[0]], must(os.ReadFile(path))) {
			t.Errorf("%s: the entry point is not its binary", platform)
		}
		roots := files["/etc/ssl/certs/ca-certificates.crt"]
		if !x509.NewCertPool().AppendCertsFromPEM(roots) || bytes.Count(roots, []byte("BEGIN")) < 50 {
			t.Errorf("%s: the CA roots are missing", platform)
		}
	}
}

func TestArchiveIsAnOCILayoutAndADockerArchive(t *testing.T) {
	dir := t.TempDir()
	o := twoPlatforms(t)
	o.image, o.tarFile = "localhost/revisor:1.2.3", filepath.Join(dir, "image.tar")
	must(run(t.Context(), o))

	if err := validate.Image(must(tarball.ImageFromPath(o.tarFile, new(must(name.NewTag(o.image)))))); err != nil {
		t.Errorf("as a Docker archive: %v", err)
	}
	must(exec.Command("tar", "-xf", o.tarFile, "-C", dir).Output())
	top := must(layout.ImageIndexFromPath(dir))
	if err := validate.Index(top); err != nil {
		t.Errorf("as an OCI layout: %v", err)
	}
	named := must(top.IndexManifest()).Manifests[0]
	if platforms := must(must(top.ImageIndex(named.Digest)).IndexManifest()).Manifests; len(platforms) != 2 || named.Annotations["io.containerd.image.name"] != o.image {
		t.Errorf("the layout holds %v, with %v", named, platforms)
	}
}

func TestBinariesThatCouldNotStartAreRefused(t *testing.T) {
	for want, path := range map[string]string{
		"it is linked dynamically":    standIn(t, elf.EM_X86_64, elf.PT_INTERP),
		"it was built for EM_AARCH64": standIn(t, elf.EM_AARCH64, elf.PT_LOAD),
		"it is not a Linux program":   "main.go",
	} {
		if _, err := build(options{license: "../../LICENSE", binaries: []string{"linux/amd64=" + path}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
