package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/revisor-k8s/revisor/internal/registry/signature"
)

const (
	maxIndexDepth  = 4
	maxConfigBytes = 8 << 20
)

// An Image is an image in a registry, whose layers are yet to be read.
type Image struct {
	// Pinned is the image's own name, whichever mirror served it, with the digest that was verified.
	Pinned string
	// Signer is who signed the image, or "" if no policy asks for a signature.
	Signer string

	ref   name.Reference
	image v1.Image
}

// Image fetches an image's manifest, and holds it to the signature policy. ctx also governs the Image's methods.
func (c *Client) Image(ctx context.Context, ref string) (*Image, error) {
	parsed, rules, err := withRules(ctx, "pulling", ref, c.rules)
	if err != nil {
		return nil, err
	}
	return c.verified(ctx, "pulling", parsed, rules)
}

// verified returns an image from the first of its places at which it meets the rules.
func (c *Client) verified(ctx context.Context, action string, parsed name.Reference, rules Rules) (*Image, error) {
	// The registry is spared a request for an image that is rejected whatever it holds. A tag's scope is not known yet.
	if pinned, known := parsed.(name.Digest); known {
		if err := signature.Rejected(rules.requirementsFor(pinned)); err != nil {
			return nil, explain(action, parsed, err)
		}
	}
	var found Image
	err := c.locate(ctx, action, parsed, rules, func(from *Repository, at name.Reference) error {
		descriptor, err := from.puller.Get(ctx, at)
		if err != nil {
			return err
		}
		// The digest is that of the bytes in hand, and all else is read through them: a tag that moves now changes nothing.
		pinned := parsed.Context().Digest(descriptor.Digest.String())
		found = Image{Pinned: pinned.Name(), ref: at}
		open := sync.OnceValues(func() (v1.Image, error) { return imageIn(descriptor) })
		vouching := signaturesFor(ctx, from, descriptor.Descriptor, open)
		found.Signer, err = signature.Verify(pinned, rules.requirementsFor(pinned), vouching)
		if err == nil {
			found.image, err = open()
		}
		return err
	})
	return &found, err
}

// OpenCopy returns an entry of an index that is at hand, as the image of that name. It verifies nothing.
func OpenCopy(ref string, index v1.ImageIndex, entry v1.Descriptor) (*Image, error) {
	parsed, err := parseReference(ref)
	if err != nil {
		return nil, err
	}
	image, err := imageAt(index, entry, 0)
	return &Image{Pinned: parsed.Context().Digest(entry.Digest.String()).Name(), ref: parsed, image: image}, err
}

func imageIn(descriptor *remote.Descriptor) (v1.Image, error) {
	switch {
	case descriptor.MediaType.IsSchema1():
		return nil, errors.New("the image has an obsolete Docker schema 1 manifest; push it again with a current tool")
	case !descriptor.MediaType.IsIndex():
		return descriptor.Image()
	}
	index, err := descriptor.ImageIndex()
	if err != nil {
		return nil, err
	}
	return imageUnder(index, 1)
}

// imageUnder returns the image that counts in an index which is itself that deep.
func imageUnder(index v1.ImageIndex, depth int) (v1.Image, error) {
	if depth > maxIndexDepth {
		return nil, fmt.Errorf("indexes nest more than %d deep, which is the limit", maxIndexDepth)
	}
	entry, err := pickPlatform(index)
	if err != nil {
		return nil, err
	}
	return imageAt(index, entry, depth)
}

func imageAt(index v1.ImageIndex, entry v1.Descriptor, depth int) (v1.Image, error) {
	if !entry.MediaType.IsIndex() {
		return index.Image(entry.Digest)
	}
	nested, err := index.ImageIndex(entry.Digest)
	if err != nil {
		return nil, err
	}
	return imageUnder(nested, depth+1)
}

// pickPlatform ignores our own platform: manifests are the same for all, and one digest
// must give the same files wherever the controller runs.
func pickPlatform(index v1.ImageIndex) (v1.Descriptor, error) {
	manifest, err := index.IndexManifest()
	if err != nil {
		return v1.Descriptor{}, err
	}
	images := slices.DeleteFunc(manifest.Manifests, func(child v1.Descriptor) bool {
		attestation := child.Annotations["vnd.docker.reference.type"] != ""
		return attestation || !child.MediaType.IsImage() && !child.MediaType.IsIndex()
	})
	if len(images) == 0 {
		return v1.Descriptor{}, errors.New("the index lists no image")
	}
	for _, wanted := range []v1.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux"}} {
		for _, child := range images {
			if child.Platform != nil && child.Platform.Satisfies(wanted) {
				return child, nil
			}
		}
	}
	return images[0], nil
}

// Labels fetches the image's labels.
func (i *Image) Labels() (map[string]string, error) {
	manifest, err := i.image.Manifest()
	if err != nil {
		return nil, explain("pulling", i.ref, err)
	}
	if size := manifest.Config.Size; size < 0 || size > maxConfigBytes {
		return nil, explain("pulling", i.ref,
			fmt.Errorf("the image's config is larger than %d MiB, which is the limit", maxConfigBytes>>20))
	}
	config, err := i.image.ConfigFile()
	if err != nil {
		return nil, explain("pulling", i.ref, err)
	}
	return config.Config.Labels, nil
}
