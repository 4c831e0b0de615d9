package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	entrypoint = "/usr/bin/revisor"
	// user is numeric, so that the kubelet can tell that it is not root.
	user = "65532:65532"
)

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// entry is a file of a layer, or a folder if its path ends in a slash. It belongs to root and has no time, so that
// the same input gives the same digest.
type entry struct {
	path    string
	mode    int64
	content []byte
}

func build(o options) (v1.ImageIndex, error) {
	license, err := os.ReadFile(o.license)
	if err != nil {
		return nil, err
	}
	base, err := layerOf(baseEntries(license))
	if err != nil {
		return nil, err
	}
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for _, binary := range o.binaries {
		platformName, path, _ := strings.Cut(binary, "=")
		platform, err := v1.ParsePlatform(platformName)
		if err != nil {
			return nil, err
		}
		image, err := imageFor(*platform, base, path, o.version)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", binary, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: platform},
		})
	}
	return index, nil
}

func imageFor(platform v1.Platform, base v1.Layer, binaryPath, version string) (v1.Image, error) {
	binary, err := os.ReadFile(binaryPath)
	if err != nil {
		return nil, err
	}
	if err := checkBinary(binary, platform); err != nil {
		return nil, err
	}
	program, err := layerOf([]entry{{entrypoint[1:], 0o755, binary}})
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1),
		types.OCIConfigJSON), &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{entrypoint}, User: user, WorkingDir: "/", Env: []string{"PATH=/usr/bin", "HOME=/tmp"},
			Labels: map[string]string{
				"org.opencontainers.image.title":    "revisor",
				"org.opencontainers.image.version":  version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, base, program)
}

// checkBinary refuses what could not start in an image that holds no libraries.
func checkBinary(binary []byte, platform v1.Platform) error {
	file, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		return fmt.Errorf("it is not a Linux program: %w", err)
	}
	if machine, known := machines[platform.Architecture]; known && file.Machine != machine {
		return fmt.Errorf("it was built for %s", file.Machine)
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return fmt.Errorf("it is linked dynamically; build it for %s with CGO_ENABLED=0", platform)
	}
	return nil
}

func baseEntries(license []byte) []entry {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil { // PEM cannot say "trusted until", so such a root is left out.
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return []entry{
		{"etc/", 0o755, nil},
		{"etc/group", 0o644, []byte("root:x:0:\nrevisor:x:65532:\n")},
		{"etc/passwd", 0o644, []byte("root:x:0:0::/:/sbin/nologin\nrevisor:x:" + user + "::/tmp:/sbin/nologin\n")},
		{"etc/ssl/", 0o755, nil},
		{"etc/ssl/certs/", 0o755, nil},
		{"etc/ssl/certs/ca-certificates.crt", 0o644, roots},
		{"licenses/", 0o755, nil},
		{"licenses/LICENSE", 0o644, license},
		{"tmp/", 0o1777, nil},
		{"usr/", 0o755, nil},
		{"usr/bin/", 0o755, nil},
	}
}

func layerOf(entries []entry) (v1.Layer, error) {
	var archive bytes.Buffer
	if err := writeTar(&archive, entries); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

func writeTar(w io.Writer, entries []entry) error {
	archive := tar.NewWriter(w)
	for _, e := range entries {
		if err := archive.WriteHeader(&tar.Header{Name: e.path, Mode: e.mode, Size: int64(len(e.content))}); err != nil {
			return err
		}
		if _, err := archive.Write(e.content); err != nil {
			return err
		}
	}
	return archive.Close()
}
