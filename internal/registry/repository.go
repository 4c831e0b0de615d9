package registry

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/revisor-k8s/revisor/internal/registry/names"
)

// A Repository is a place in a registry that has let us in. It deals in the bytes as they are stored, so it keeps digests.
type Repository struct {
	name    name.Repository
	options []remote.Option
	puller  *remote.Puller
	pusher  *remote.Pusher
}

// A Manifest is that of an image, an index or an artifact.
type Manifest struct {
	v1.Descriptor
	Raw []byte
}

func newRepository(at name.Repository, options []remote.Option) (*Repository, error) {
	puller, err := remote.NewPuller(options...)
	if err != nil {
		return nil, err
	}
	pusher, err := remote.NewPusher(options...)
	return &Repository{name: at, options: append(options, remote.Reuse(puller)), puller: puller, pusher: pusher}, err
}

// Find returns an image's manifest, and the first of its mirrors and its origin that has it. It applies no signature policy.
func (c *Client) Find(ctx context.Context, ref string) (found *Repository, manifest Manifest, err error) {
	parsed, rules, err := withRules(ctx, "pulling", ref, c.mirrorRules)
	if err != nil {
		return nil, Manifest{}, err
	}
	err = c.locate(ctx, "pulling", parsed, rules, func(at name.Reference, options []remote.Option) (err error) {
		if found, err = newRepository(at.Context(), options); err == nil {
			manifest, err = found.manifest(ctx, at.Identifier())
		}
		return err
	})
	return found, manifest, err
}

// OpenForPush returns a repository, with a login that may write to it.
func (c *Client) OpenForPush(ctx context.Context, repository string) (*Repository, error) {
	rules, err := c.mirrorRules(ctx)
	if err != nil {
		return nil, err
	}
	at, err := locationOf(repository, rules.Mirrors.allowsPlainHTTP(repository))
	if err != nil {
		return nil, err
	}
	var opened *Repository
	err = c.signIn(ctx, at, func(as login) (err error) {
		if err = remote.CheckPushPermission(at.ref, onlyLogin{as}, c.transportTo(at)); err == nil {
			opened, err = newRepository(at.ref.Context(), c.remoteOptions(ctx, at, as))
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("pushing to %s: %w", repository, err)
	}
	return opened, nil
}

func (r *Repository) reference(tagOrDigest string) name.Reference {
	if strings.Contains(tagOrDigest, ":") {
		return r.name.Digest(tagOrDigest)
	}
	return r.name.Tag(tagOrDigest)
}

func (r *Repository) explain(action, tagOrDigest string, err error) error {
	return explain(action, r.reference(tagOrDigest), err)
}

func (r *Repository) manifest(ctx context.Context, tagOrDigest string) (Manifest, error) {
	if err := names.CheckIdentifier(tagOrDigest); err != nil {
		return Manifest{}, err
	}
	descriptor, err := r.puller.Get(ctx, r.reference(tagOrDigest))
	if err != nil {
		return Manifest{}, err
	}
	return Manifest{v1.Descriptor{MediaType: descriptor.MediaType, Digest: descriptor.Digest, Size: descriptor.Size}, descriptor.Manifest}, nil
}

// Manifest fetches a manifest by its digest.
func (r *Repository) Manifest(ctx context.Context, descriptor v1.Descriptor) (Manifest, error) {
	manifest, err := r.manifest(ctx, descriptor.Digest.String())
	return manifest, r.explain("pulling", descriptor.Digest.String(), err)
}

// Lookup fetches the manifest under a tag or digest, if there is one.
func (r *Repository) Lookup(ctx context.Context, tagOrDigest string) (manifest Manifest, found bool, err error) {
	manifest, err = r.manifest(ctx, tagOrDigest)
	if answered(err, http.StatusNotFound) {
		return Manifest{}, false, nil
	}
	return manifest, err == nil, r.explain("pulling", tagOrDigest, err)
}

// Blob streams a layer or a config. The last read fails unless the content matches its digest.
func (r *Repository) Blob(ctx context.Context, descriptor v1.Descriptor) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(ctx, r.name.Digest(descriptor.Digest.String()))
	var content io.ReadCloser
	if err == nil {
		content, err = layer.Compressed()
	}
	return content, r.explain("pulling", descriptor.Digest.String(), err)
}

// PutBlob uploads a blob. It calls open only if the repository lacks it, and again for each retry.
func (r *Repository) PutBlob(ctx context.Context, descriptor v1.Descriptor, open func() (io.ReadCloser, error)) error {
	layer, err := partial.CompressedToLayer(storedBlob{descriptor, open})
	if err == nil {
		err = r.pusher.Upload(ctx, r.name, layer)
	}
	return r.explain("pushing", descriptor.Digest.String(), err)
}

// PutManifest stores a manifest whose parts are there already. Where the registry has no referrers API, it also lists one
// that has a subject under that subject's fallback tag, by a read and a write: do not put two of one subject at once.
func (r *Repository) PutManifest(ctx context.Context, manifest Manifest, tagOrDigest string) error {
	err := names.CheckIdentifier(tagOrDigest)
	if err == nil {
		err = r.pusher.Put(ctx, r.reference(tagOrDigest), storedManifest{manifest})
	}
	return r.explain("pushing", tagOrDigest, err)
}

type storedBlob struct {
	descriptor v1.Descriptor
	open       func() (io.ReadCloser, error)
}

func (b storedBlob) Digest() (v1.Hash, error)            { return b.descriptor.Digest, nil }
func (b storedBlob) Size() (int64, error)                { return b.descriptor.Size, nil }
func (b storedBlob) MediaType() (types.MediaType, error) { return b.descriptor.MediaType, nil }
func (b storedBlob) Compressed() (io.ReadCloser, error)  { return b.open() }

type storedManifest struct{ manifest Manifest }

func (m storedManifest) RawManifest() ([]byte, error)        { return m.manifest.Raw, nil }
func (m storedManifest) MediaType() (types.MediaType, error) { return m.manifest.MediaType, nil }
