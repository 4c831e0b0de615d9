package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// writeArchive writes an OCI layout as a tar file. Its manifest.json is for a Docker that reads no OCI layout.
func writeArchive(file, imageName, tag string, index v1.ImageIndex) error {
	dir, err := os.MkdirTemp("", "revisor-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	if err := store.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"io.containerd.image.name": imageName, "org.opencontainers.image.ref.name": tag,
	})); err != nil {
		return err
	}
	dockerManifest, err := dockerManifestOf(index, imageName)
	if err != nil {
		return err
	}
	entries := []entry{{"manifest.json", 0o644, dockerManifest}}
	if err := fs.WalkDir(os.DirFS(dir), ".", func(name string, found fs.DirEntry, err error) error {
		if err != nil || found.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		entries = append(entries, entry{name, 0o644, content})
		return err
	}); err != nil {
		return err
	}
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	return errors.Join(writeTar(out, entries), out.Close())
}

// dockerManifestOf can name one platform only. It picks this machine's, else the first.
func dockerManifestOf(index v1.ImageIndex, imageName string) ([]byte, error) {
	platforms, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	native := slices.IndexFunc(platforms.Manifests,
		func(d v1.Descriptor) bool { return d.Platform.Architecture == runtime.GOARCH })
	image, err := index.Image(platforms.Manifests[max(0, native)].Digest)
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	descriptor := tarball.Descriptor{Config: blob(manifest.Config), RepoTags: []string{imageName}}
	for _, layer := range manifest.Layers {
		descriptor.Layers = append(descriptor.Layers, blob(layer))
	}
	return json.Marshal(tarball.Manifest{descriptor})
}
