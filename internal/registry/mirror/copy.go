package mirror

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/names"
)

const maxDepth = 8

// Copied is an image that has arrived.
type Copied struct {
	// Repository and Identifier, a tag or a digest, are those at its origin.
	Repository, Identifier string
	Role                   Role
	Manifest               v1.Descriptor
	// Attachments counts its signatures, attestations and the like.
	Attachments int
}

// Name is the image's full name at its origin.
func (c Copied) Name() string { return join(c.Repository, c.Identifier) }

func (c Copied) byDigest() bool { return strings.Contains(c.Identifier, ":") }

// A Copier copies images. It holds manifests in memory, and streams all else.
type Copier struct {
	From Source
	To   Destination
	// Parallel is how many blobs travel at once.
	Parallel int
	// Report is told of each image once it has arrived or failed. Calls may overlap.
	Report func(name string, copied Copied, err error)

	// Moved counts the bytes that have been read, and Present those that the destination had already.
	Moved, Present atomic.Int64

	transfers *semaphore.Weighted
	writers   sync.Map // by repository
	turns     sync.Map // by digest
}

// Copy goes on past an image that fails, so that a second run has the least left to do.
// A catalog goes last and only if all else has arrived, so that no cluster is offered what the mirror lacks.
func (c *Copier) Copy(ctx context.Context, images []Image) ([]Copied, error) {
	c.transfers = semaphore.NewWeighted(int64(max(1, c.Parallel)))
	copied, faults := make([]Copied, len(images)), make([]error, len(images))
	for _, catalogs := range []bool{false, true} {
		var group errgroup.Group
		group.SetLimit(max(1, c.Parallel))
		for i, image := range images {
			if catalogs == (image.Role != "") && ctx.Err() == nil {
				group.Go(func() error {
					copied[i], faults[i] = c.copyImage(ctx, image)
					if ctx.Err() == nil {
						c.Report(image.Name, copied[i], faults[i])
					}
					return nil
				})
			}
		}
		_ = group.Wait()
		if ctx.Err() != nil {
			return nil, errors.New("interrupted; run the same command to go on")
		}
		if failed := slices.DeleteFunc(slices.Clone(faults), func(err error) bool { return err == nil }); len(failed) > 0 {
			return nil, fmt.Errorf("%d of %d images failed; run the same command to go on, or leave them out with --exclude. The first: %w", len(failed), len(images), failed[0])
		}
	}
	return copied, c.To.finish(copied)
}

func (c *Copier) copyImage(ctx context.Context, image Image) (Copied, error) {
	repository, identifier, err := split(image.Name)
	if err != nil {
		return Copied{}, err
	}
	open, _ := c.writers.LoadOrStore(repository,
		sync.OnceValues(func() (writer, error) { return c.To.open(ctx, repository) }))
	to, err := open.(func() (writer, error))()
	if err != nil {
		return Copied{}, err
	}
	from, manifest, err := c.From.find(ctx, image)
	if err != nil {
		return Copied{}, err
	}
	copied := Copied{Repository: repository, Identifier: identifier, Role: image.Role, Manifest: manifest.Descriptor}
	tag := identifier
	if copied.byDigest() {
		// Registries delete what has no tag. "sha256-<hex>" would not do: it is where referrers are listed.
		tag = "digest-" + manifest.Digest.Hex[:min(64, len(manifest.Digest.Hex))]
	}
	t := transfer{Copier: c, from: from, to: to}
	err = t.signedImage(ctx, manifest, tag, 0)
	copied.Attachments = t.attachments
	return copied, err
}

// transfer is the way of one image.
type transfer struct {
	*Copier
	from        registry.Store
	to          writer
	attachments int
}

// signedImage sets the tag last, so that nobody finds the image without its signatures.
func (t *transfer) signedImage(ctx context.Context, manifest registry.Manifest, tagOrDigest string, depth int) error {
	digest := manifest.Digest.String()
	if err := t.parts(ctx, manifest, depth); err != nil {
		return err
	}
	attachments, err := registry.Attachments(ctx, t.from, manifest.Digest)
	if err == nil && len(attachments) > 0 {
		err = t.to.PutManifest(ctx, manifest, digest) // Some registries refuse a referrer without its subject.
	}
	if err != nil {
		return err
	}
	for _, attachment := range attachments {
		if err := t.parts(ctx, attachment.Manifest, depth); err != nil {
			return err
		}
		if err := t.inTurn(manifest.Digest, func() error { return t.to.Attach(ctx, manifest.Digest, attachment) }); err != nil {
			return err
		}
		t.attachments++
	}
	return t.to.PutManifest(ctx, manifest, tagOrDigest)
}

// parts copies what a manifest refers to: every platform of an index, or an image's blobs.
func (t *transfer) parts(ctx context.Context, manifest registry.Manifest, depth int) error {
	var parts struct {
		Config                   *v1.Descriptor
		Layers, Blobs, Manifests []v1.Descriptor
	}
	switch err := json.Unmarshal(manifest.Raw, &parts); {
	case manifest.MediaType.IsSchema1():
		return errors.New("it has an obsolete Docker schema 1 manifest, which cannot be copied unchanged")
	case err != nil:
		return fmt.Errorf("the manifest %s is malformed: %w", manifest.Digest, err)
	case depth > maxDepth:
		return fmt.Errorf("indexes nest more than %d deep, which is the limit", maxDepth)
	case parts.Config != nil:
		parts.Blobs = append(parts.Blobs, *parts.Config)
	}
	for _, descriptor := range parts.Manifests {
		child, err := t.from.Manifest(ctx, descriptor)
		if err == nil {
			err = t.signedImage(ctx, child, child.Digest.String(), depth+1)
		}
		if err != nil {
			return err
		}
	}
	var group errgroup.Group
	for _, blob := range slices.Concat(parts.Layers, parts.Blobs) {
		if !blob.MediaType.IsDistributable() && len(blob.URLs) > 0 {
			continue // Its licence keeps it at its own address.
		}
		if err := t.transfers.Acquire(ctx, 1); err != nil {
			return cmp.Or(group.Wait(), err)
		}
		group.Go(func() error {
			defer t.transfers.Release(1)
			return t.inTurn(blob.Digest, func() error { return t.blob(ctx, blob) })
		})
	}
	return group.Wait()
}

func (t *transfer) blob(ctx context.Context, blob v1.Descriptor) error {
	var opened atomic.Bool
	err := t.to.PutBlob(ctx, blob, func() (io.ReadCloser, error) {
		opened.Store(true)
		content, err := t.from.Blob(ctx, blob)
		if err != nil {
			return nil, err
		}
		return checked(content, blob, func(bytes int) { t.Moved.Add(int64(bytes)) }), nil
	})
	if err == nil && !opened.Load() {
		t.Present.Add(blob.Size)
	}
	return err
}

// inTurn keeps images that share a layer from each fetching it, and those that share a subject from losing each other's
// referrers.
func (c *Copier) inTurn(digest v1.Hash, do func() error) error {
	turn, _ := c.turns.LoadOrStore(digest, &sync.Mutex{})
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	return do()
}

func split(image string) (repository, identifier string, err error) {
	ref, err := names.ParseImage(image)
	if err != nil {
		return "", "", fmt.Errorf("%w %.200q; %w", registry.ErrInvalidReference, image, err)
	}
	return registry.CanonicalName(ref.Context().Name()), ref.Identifier(), nil
}

func join(repository, identifier string) string {
	if strings.Contains(identifier, ":") {
		return repository + "@" + identifier
	}
	return repository + ":" + identifier
}
