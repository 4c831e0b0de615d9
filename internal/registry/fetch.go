package registry

import (
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
)

// Fetched is a bundle in the form that is stored, with what is known of it before a render.
type Fetched struct {
	Content []byte
	Version string
	// Signer is empty unless a policy asks for a signature.
	Signer string
	Member catalog.Member
	// Warnings are about requirements that cannot be read.
	Warnings []string
}

// unparsable is the fault of a bundle's files, which pulling them again would not cure.
type unparsable struct{ error }

func (unparsable) Is(target error) bool { return target == ErrUnusable }

// Fetch pulls, verifies and reads a bundle.
func (c *Client) Fetch(ctx context.Context, image string) (Fetched, error) {
	pulled, err := c.PullSignedBundle(ctx, image)
	if err != nil {
		return Fetched{}, err
	}
	size := 0
	for _, content := range pulled.Files {
		size += len(content)
	}
	done, err := AwaitDecoding(ctx, size)
	if err != nil {
		return Fetched{}, err
	}
	defer done()
	parsed, err := bundle.Parse(pulled.Files)
	if err != nil {
		return Fetched{}, unparsable{fmt.Errorf("%s: %w", image, err)}
	}
	fetched := Fetched{Version: parsed.Version, Signer: pulled.Signer}
	fetched.Member, fetched.Warnings = catalog.MemberOf(parsed)
	fetched.Content, err = parsed.Encode()
	return fetched, err
}

// A bundle takes many times its size while it is decoded. So two are decoded at once, or one that is large.
const (
	maxDecodings = 2
	largeBundle  = 1 << 20
)

var decodings = semaphore.NewWeighted(maxDecodings)

// AwaitDecoding returns when a bundle of that size may be decoded.
func AwaitDecoding(ctx context.Context, size int) (done func(), err error) {
	weight := int64(1)
	if size > largeBundle {
		weight = maxDecodings
	}
	return func() { decodings.Release(weight) }, decodings.Acquire(ctx, weight)
}
