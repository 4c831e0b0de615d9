// Package budget bounds the memory that bundles take in the whole process: large ones take turns, and small ones pass.
package budget

import (
	"context"
	"strconv"

	"golang.org/x/sync/semaphore"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
)

const (
	// large is more than nine in ten real bundles have.
	large = 1 << 20
	// maxDecodings is low since a bundle takes many times its size while it is decoded.
	maxDecodings = 2
)

var (
	downloads = semaphore.NewWeighted(2 * bundle.MaxBytes)
	decodings = semaphore.NewWeighted(maxDecodings)
	// contents holds one bundle at the limits, or four of the largest real one.
	contents = semaphore.NewWeighted(bundle.MaxBytes)
)

// A Download is the room for one bundle's files. A slow registry can hold up only other large downloads.
type Download struct{ size, reserved int64 }

// Grow returns when the bundle may have that many more bytes. It reserves all that a bundle can need,
// since several that each waited for a little more would wait for ever.
func (d *Download) Grow(ctx context.Context, bytes int64) error {
	d.size += bytes
	if d.size <= large || d.reserved > 0 {
		return nil
	}
	if err := downloads.Acquire(ctx, bundle.MaxBytes); err != nil {
		return err
	}
	d.reserved = bundle.MaxBytes
	return nil
}

// Release gives the room back.
func (d *Download) Release() { downloads.Release(d.reserved) }

// A Share is the room for a bundle's objects, for as long as they are parsed, rendered and stored, or checked.
type Share struct{ held int64 }

// Need returns when the share has that weight. It holds nothing while it waits, so two cannot wait for each other.
func (s *Share) Need(ctx context.Context, weight int64) error {
	weight = min(weight, bundle.MaxBytes)
	if weight <= max(s.held, large) {
		return nil
	}
	s.Release()
	if err := contents.Acquire(ctx, weight); err != nil {
		return err
	}
	s.held = weight
	return nil
}

// Release gives the room back.
func (s *Share) Release() {
	contents.Release(s.held)
	s.held = 0
}

// Decode grows the share to a bundle's weight, and then runs work that waits for nothing: two at once, or one that is
// large.
func (s *Share) Decode(ctx context.Context, weight int64, work func() error) error {
	turns := int64(1)
	if weight > large {
		turns = maxDecodings
	}
	if err := s.Need(ctx, weight); err != nil {
		return err
	}
	if err := decodings.Acquire(ctx, turns); err != nil {
		return err
	}
	defer decodings.Release(turns)
	return work()
}

// Weigh returns the weight of a bundle as it is stored.
func Weigh(content []byte) int64 { return bundle.Files{"": content}.Weight() }

// Note records on a revision the weight of its bundle, if that is large.
func Note(rev *v1.ClusterExtensionRevision, weight int64) {
	if weight > large {
		rev.Annotations[v1.BundleWeightAnnotation] = strconv.FormatInt(weight, 10)
	}
}

// WeightOf returns what Note has recorded, so that room can be had before anything is read.
func WeightOf(rev *v1.ClusterExtensionRevision) int64 {
	weight, _ := strconv.ParseInt(rev.Annotations[v1.BundleWeightAnnotation], 10, 64) // Without one it counts as small.
	return weight
}
