package registry

import (
	"context"
	"fmt"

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
	var held holding
	defer held.release() // The files are in memory until they are parsed.
	pulled, err := c.pullBundle(ctx, image, &held)
	if err != nil {
		return Fetched{}, err
	}
	done, err := AwaitDecoding(ctx, int(held.size))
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
