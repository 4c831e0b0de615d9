package registry

import (
	"context"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/revisor-k8s/revisor/internal/budget"
	"github.com/revisor-k8s/revisor/internal/bundle"
)

const (
	bundleTimeout = 5 * time.Minute
	maxLinkHops   = 8
)

// bundleLimits leave room for the base image that some bundles are built on.
var bundleLimits = Limits{CompressedBytes: 256 << 20, UnpackedBytes: 1 << 30, Entries: 100_000}

// PullBundle returns the manifests and metadata of a bundle image.
func (c *Client) PullBundle(ctx context.Context, ref string) (bundle.Files, error) {
	_, files, err := c.PullSignedBundle(ctx, ref)
	return files, err
}

// PullSignedBundle is PullBundle for a caller that must know what was verified.
func (c *Client) PullSignedBundle(ctx context.Context, ref string) (*Image, bundle.Files, error) {
	var held budget.Download
	defer held.Release()
	ctx, cancel := context.WithTimeout(ctx, bundleTimeout)
	defer cancel()
	image, err := c.Image(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	files, err := image.bundleFiles(func(bytes int64) error { return held.Grow(ctx, bytes) })
	return image, files, err
}

// BundleFiles reads the image as a bundle, outside the budget: it is for a command, which reads one at a time.
func (i *Image) BundleFiles() (bundle.Files, error) {
	return i.bundleFiles(func(int64) error { return nil })
}

// bundleFiles asks for room before it takes any.
func (i *Image) bundleFiles(room func(bytes int64) error) (bundle.Files, error) {
	files, links := bundle.Files{}, map[string]string{}
	var tally bundle.Tally
	admit := func(file File) error {
		if err := tally.Admit(file.Path, file.Size); err != nil {
			return unusable("%v", err)
		}
		return room(file.Size + int64(len(file.Path)+len(file.Link)))
	}
	err := i.Walk(bundleLimits, func(file File) error {
		if !bundle.Holds(file.Path) {
			return nil
		}
		if err := admit(file); err != nil {
			return err
		}
		if file.Link != "" {
			links[file.Path] = file.Link
			return nil
		}
		delete(links, file.Path)
		files[file.Path] = make([]byte, file.Size)
		_, err := io.ReadFull(file.Content, files[file.Path])
		return err
	})
	if err != nil {
		return nil, err
	}
	return files, explain("pulling", i.ref, followLinks(files, links, admit))
}

func followLinks(files bundle.Files, links map[string]string, admit func(File) error) error {
	for _, link := range slices.Sorted(maps.Keys(links)) {
		target := links[link]
		for hops := 0; links[target] != "" && hops < maxLinkHops; hops++ {
			target = links[target]
		}
		content, found := files[target]
		if !found {
			return unusable("%s is a link to /%s, which is not a file in manifests/ or metadata/; put the file itself there", link, links[link])
		}
		if err := admit(File{Path: link, Size: int64(len(content))}); err != nil { // It is parsed as a file of its own.
			return err
		}
		files[link] = content
	}
	return nil
}
