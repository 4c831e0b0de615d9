package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/revisor-k8s/revisor/internal/registry/names"
)

// A Store has the manifests and blobs of one repository, or of a copy of one.
type Store interface {
	// Manifest fetches a manifest by its digest.
	Manifest(context.Context, v1.Descriptor) (Manifest, error)
	// Lookup fetches the manifest under a tag, if there is one.
	Lookup(ctx context.Context, tag string) (_ Manifest, found bool, _ error)
	// Referrers lists the manifests that may have a subject.
	Referrers(ctx context.Context, subject v1.Hash) ([]v1.Descriptor, error)
	// Blob streams a layer or a config.
	Blob(context.Context, v1.Descriptor) (io.ReadCloser, error)
}

// A Repository is a Store in a registry, under one login. It deals in the bytes as they are stored, so it keeps digests.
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

func newRepository(ctx context.Context, at name.Repository, as login, next http.RoundTripper) (*Repository, error) {
	r := &Repository{name: at}
	tags := sync.OnceValues(func() ([]string, error) { return r.puller.List(ctx, at) })
	r.options = []remote.Option{
		remote.WithContext(ctx), remote.WithTransport(absenceAs404{next, tags}), remote.WithAuthFromKeychain(as),
		// One quick retry: callers report the failure and try again at their own pace.
		remote.WithRetryBackoff(remote.Backoff{Duration: 200 * time.Millisecond, Steps: 2}),
	}
	var err error
	if r.puller, err = remote.NewPuller(r.options...); err != nil {
		return nil, err
	}
	r.pusher, err = remote.NewPusher(r.options...)
	r.options = append(r.options, remote.Reuse(r.puller))
	return r, err
}

// Find returns an image's manifest, and the first of its mirrors and its origin that has it. It applies no signature
// policy.
func (c *Client) Find(ctx context.Context, ref string) (found *Repository, manifest Manifest, err error) {
	parsed, rules, err := withRules(ctx, "pulling", ref, c.mirrorRules)
	if err != nil {
		return nil, Manifest{}, err
	}
	err = c.locate(ctx, "pulling", parsed, rules, func(from *Repository, at name.Reference) (err error) {
		found = from
		manifest, err = from.manifest(ctx, at.Identifier())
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
	at, err := rules.Mirrors.locationOf(repository, false)
	if err != nil {
		return nil, err
	}
	var opened *Repository
	transport := c.transportTo(at, rules.authoritiesFor(at.ref))
	err = c.signIn(ctx, at.ref.Context(), func(as login) (err error) {
		if err = remote.CheckPushPermission(at.ref, as, transport); err == nil {
			opened, err = newRepository(ctx, at.ref.Context(), as, transport)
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

func (r *Repository) digestOf(ctx context.Context, ref name.Reference) (v1.Hash, error) {
	// HEAD does not count against pull quotas, but it is optional and its errors have no body.
	head, err := r.puller.Head(ctx, ref)
	if err == nil {
		return head.Digest, nil
	}
	_, unreachable := errors.AsType[net.Error](err)
	if unreachable || errors.Is(err, errStalled) ||
		answered(err, http.StatusTooManyRequests, http.StatusServiceUnavailable) {
		return v1.Hash{}, err
	}
	manifest, err := r.manifest(ctx, ref.Identifier())
	return manifest.Digest, err
}

func (r *Repository) manifest(ctx context.Context, tagOrDigest string) (Manifest, error) {
	if err := names.CheckIdentifier(tagOrDigest); err != nil {
		return Manifest{}, err
	}
	descriptor, err := r.puller.Get(ctx, r.reference(tagOrDigest))
	if err != nil {
		return Manifest{}, err
	}
	return Manifest{
		v1.Descriptor{MediaType: descriptor.MediaType, Digest: descriptor.Digest, Size: descriptor.Size},
		descriptor.Manifest,
	}, nil
}

// Manifest implements Store.
func (r *Repository) Manifest(ctx context.Context, descriptor v1.Descriptor) (Manifest, error) {
	manifest, err := r.manifest(ctx, descriptor.Digest.String())
	return manifest, r.explain("pulling", descriptor.Digest.String(), err)
}

// Lookup implements Store.
func (r *Repository) Lookup(ctx context.Context, tag string) (manifest Manifest, found bool, err error) {
	manifest, err = r.manifest(ctx, tag)
	if answered(err, http.StatusNotFound) {
		return Manifest{}, false, nil
	}
	return manifest, err == nil, r.explain("pulling", tag, err)
}

// Referrers implements Store. On oc-mirror's mirrors the fallback tag is the image itself, so each must be checked.
func (r *Repository) Referrers(ctx context.Context, subject v1.Hash) ([]v1.Descriptor, error) {
	var raw []byte
	index, err := remote.Referrers(r.name.Digest(subject.String()), r.options...)
	switch {
	case err == nil:
		raw, err = index.RawManifest()
	case answered(err, http.StatusUnauthorized):
		// The manifest itself was served, so this is a registry's or its proxy's way of having no such API.
		var manifest Manifest
		manifest, _, err = r.Lookup(ctx, fallbackTag(subject))
		raw = manifest.Raw
	}
	var list v1.IndexManifest
	if err == nil && raw != nil {
		err = json.Unmarshal(raw, &list)
	}
	return list.Manifests, r.explain("listing the signatures of", subject.String(), err)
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
