package registry

import (
	"context"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/revisor-k8s/revisor/internal/catalog"
)

const catalogTimeout = time.Hour

// catalogLimits leave room for the server and its cache, which catalog images carry beside the catalog.
var catalogLimits = Limits{CompressedBytes: 8 << 30, UnpackedBytes: 32 << 30, Entries: 1_000_000}

// PullCatalog indexes a catalog image as it streams by. A fault in the image itself is a catalog.ContentError.
func (c *Client) PullCatalog(ctx context.Context, ref string) (*catalog.Index, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	image, err := c.Image(ctx, ref)
	if err != nil {
		return nil, err
	}
	return image.ReadCatalog(catalog.Read)
}

// IsCatalog tells a catalog from a bundle.
func (i *Image) IsCatalog() (bool, error) {
	labels, err := i.Labels()
	return labels[CatalogLabel] != "", err
}

// ReadCatalog gives the files of a catalog image to read.
func (i *Image) ReadCatalog(read func(catalog.Walk) (*catalog.Index, error)) (*catalog.Index, error) {
	labels, err := i.Labels()
	if err != nil {
		return nil, err
	}
	if labels[CatalogLabel] == "" {
		return nil, catalog.ContentError{
			Err: fmt.Errorf(`%s is not a file-based catalog: it has no label %s; "revisor push DIR IMAGE" builds one`, i.Pinned, CatalogLabel),
		}
	}
	root := strings.TrimSuffix(path.Join("/", labels[CatalogLabel]), "/") + "/"
	var walkErr error
	index, err := read(func(visit func(string, io.Reader) error) error {
		walkErr = i.Walk(catalogLimits, func(file File) error {
			name, inside := strings.CutPrefix("/"+file.Path, root)
			switch {
			case !inside:
				return nil
			case file.Link != "":
				return visit(name, nil)
			}
			return visit(name, file.Content)
		})
		return walkErr
	})
	if err != nil && walkErr == nil {
		return nil, fmt.Errorf("reading %s in %s: %w", root, i.Pinned, err)
	}
	return index, err
}
