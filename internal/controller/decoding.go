package controller

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// A bundle takes many times its size while it is decoded. So two are decoded at once, or one that is large.
const (
	maxDecodings = 2
	largeBundle  = 1 << 20
)

type decodingTurns struct{ slots *semaphore.Weighted }

func newDecodingTurns() decodingTurns { return decodingTurns{semaphore.NewWeighted(maxDecodings)} }

// await returns when a bundle of that size may be decoded.
func (d decodingTurns) await(ctx context.Context, size int) (done func(), err error) {
	weight := int64(1)
	if size > largeBundle {
		weight = maxDecodings
	}
	return func() { d.slots.Release(weight) }, d.slots.Acquire(ctx, weight)
}
