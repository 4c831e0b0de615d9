package registry

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

// The memory for bundles is shared by the whole process, so large ones take turns.
const (
	// largeBundle is more than nine in ten real bundles have.
	largeBundle = 1 << 20
	// fileBudget is for the files of large bundles. A slow registry can hold up only those.
	fileBudget = 2 * bundle.MaxBytes
	// A bundle takes many times its size while it is decoded. So two are decoded at once, or one that is large.
	maxDecodings = 2
)

var (
	fileBytes = semaphore.NewWeighted(fileBudget)
	decodings = semaphore.NewWeighted(maxDecodings)
)

// A holding is one bundle's share of the fileBudget.
type holding struct{ size, reserved int64 }

// grow returns when the bundle may have that many more bytes. It reserves all that a bundle can need,
// since several that each waited for a little more would wait for ever.
func (h *holding) grow(ctx context.Context, bytes int64) error {
	if h.size += bytes; h.size <= largeBundle || h.reserved > 0 {
		return nil
	}
	if err := fileBytes.Acquire(ctx, bundle.MaxBytes); err != nil {
		return err
	}
	h.reserved = bundle.MaxBytes
	return nil
}

func (h *holding) release() { fileBytes.Release(h.reserved) }

// AwaitDecoding returns when a bundle of that size may be decoded.
func AwaitDecoding(ctx context.Context, size int) (done func(), err error) {
	weight := int64(1)
	if size > largeBundle {
		weight = maxDecodings
	}
	return func() { decodings.Release(weight) }, decodings.Acquire(ctx, weight)
}
