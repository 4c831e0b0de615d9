package mirror

import (
	"bytes"
	"cmp"
	"context"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"

	"github.com/revisor-k8s/revisor/internal/registry"
)

// A Source has images.
type Source interface {
	find(context.Context, Image) (registry.Store, registry.Manifest, error)
}

// A Destination takes images.
type Destination interface {
	// open returns the place for the images of a repository, which is named as at its origin.
	open(ctx context.Context, repository string) (writer, error)
	// finish is called once all the images have arrived.
	finish([]Copied) error
}

type writer interface {
	// PutBlob calls open only if the blob is not there yet.
	PutBlob(ctx context.Context, blob v1.Descriptor, open func() (io.ReadCloser, error)) error
	PutManifest(ctx context.Context, manifest registry.Manifest, tagOrDigest string) error
	Attach(ctx context.Context, subject v1.Hash, attachment registry.Attachment) error
}

// Origins is the Source of images that are in their own registries, or in the mirrors of those.
type Origins struct{ Client *registry.Client }

func (o Origins) find(ctx context.Context, image Image) (registry.Store, registry.Manifest, error) {
	if image.built == nil {
		return o.Client.Find(ctx, cmp.Or(image.pinned, image.Name))
	}
	descriptor, err := partial.Descriptor(image.built)
	if err != nil {
		return nil, registry.Manifest{}, err
	}
	from := builtImage{image.built}
	manifest, err := from.Manifest(ctx, v1.Descriptor{
		MediaType: descriptor.MediaType, Digest: descriptor.Digest, Size: descriptor.Size,
	})
	return from, manifest, err
}

// builtImage is the registry.Store of one image, which has nothing attached.
type builtImage struct{ image v1.Image }

func (b builtImage) Manifest(_ context.Context, descriptor v1.Descriptor) (registry.Manifest, error) {
	raw, err := b.image.RawManifest()
	return registry.Manifest{Descriptor: descriptor, Raw: raw}, err
}

func (b builtImage) Blob(_ context.Context, descriptor v1.Descriptor) (io.ReadCloser, error) {
	if descriptor.MediaType.IsConfig() {
		raw, err := b.image.RawConfigFile()
		return io.NopCloser(bytes.NewReader(raw)), err
	}
	layer, err := b.image.LayerByDigest(descriptor.Digest)
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

func (builtImage) Lookup(context.Context, string) (registry.Manifest, bool, error) {
	return registry.Manifest{}, false, nil
}

func (builtImage) Referrers(context.Context, v1.Hash) ([]v1.Descriptor, error) { return nil, nil }
