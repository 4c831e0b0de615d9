package registry

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/registry/textfile"
)

// CatalogLabel names the folder of a catalog image that holds the catalog.
const CatalogLabel = "operators.operatorframework.io.index.configs.v1"

const catalogDir = "configs"

// ErrNoCatalog is PushCatalog's error for a folder that holds no package.
var ErrNoCatalog = errors.New("neither a bundle (it has no manifests/) nor a catalog (it has no olm.package)")

// PushBundle pushes a bundle's files as an image, and returns its digest reference.
// The same files always give the same digest.
func (c *Client) PushBundle(ctx context.Context, files bundle.Files, ref string) (string, error) {
	return c.push(ctx, files, files.Annotations(), ref)
}

// PushCatalog pushes a file-based catalog's folder as an image, and returns its digest reference.
func (c *Client) PushCatalog(ctx context.Context, dir, ref string) (string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", fmt.Errorf("reading the catalog folder: %w", err)
	}
	defer root.Close()
	files, hasContent := map[string][]byte{}, false
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if hidden := strings.HasPrefix(entry.Name(), ".") && entry.Name() != ".indexignore"; hidden && entry.IsDir() {
			return fs.SkipDir
		} else if hidden || entry.IsDir() {
			return nil
		}
		if info, err := root.Stat(name); err != nil {
			return err
		} else if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file; remove it", name)
		}
		content, err := root.ReadFile(name)
		files[path.Join(catalogDir, name)] = content
		hasContent = hasContent || bytes.Contains(textfile.Decode(content), []byte("olm.package"))
		return err
	})
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", dir, err)
	}
	if !hasContent {
		return "", fmt.Errorf("%s is %w", dir, ErrNoCatalog)
	}
	return c.push(ctx, files, map[string]string{CatalogLabel: "/" + catalogDir}, ref)
}

// PackCatalog builds the image of a catalog's files. The same files always give the same digest.
func PackCatalog(files map[string][]byte) (v1.Image, error) {
	placed := map[string][]byte{}
	for name, content := range files {
		placed[path.Join(catalogDir, name)] = content
	}
	return pack(placed, map[string]string{CatalogLabel: "/" + catalogDir})
}

func (c *Client) push(ctx context.Context, files map[string][]byte, labels map[string]string, ref string) (string, error) {
	parsed, err := parseReference(ref)
	if err != nil {
		return "", err
	}
	image, err := pack(files, labels)
	if err != nil {
		return "", fmt.Errorf("packing the image: %w", err)
	}
	write := func(to *Repository, at name.Reference) error { return to.pusher.Push(ctx, at, image) }
	if err := c.open(ctx, location{ref: parsed}, Rules{}, write); err != nil {
		return "", fmt.Errorf("pushing %s: %w", parsed, err)
	}
	digest, err := image.Digest()
	return parsed.Context().Digest(digest.String()).Name(), err
}

func pack(files map[string][]byte, labels map[string]string) (v1.Image, error) {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(buffer.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: "amd64", RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Labels: labels},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}
