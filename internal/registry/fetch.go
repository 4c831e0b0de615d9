package registry

import (
	"context"
	"errors"
	"fmt"

	"github.com/revisor-k8s/revisor/internal/budget"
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

// Fetch pulls, verifies and reads a bundle.
func (c *Client) Fetch(ctx context.Context, image string) (Fetched, error) {
	var held budget.Download
	defer held.Release() // The files are in memory until they are parsed.
	pulled, files, err := c.pullBundle(ctx, image, &held)
	if err != nil {
		return Fetched{}, err
	}
	weight := files.Weight()
	if weight > bundle.MaxBytes {
		weight = 0 // Parse refuses it unread.
	}
	var share budget.Share
	defer share.Release()
	fetched := Fetched{Signer: pulled.Signer}
	err = share.Decode(ctx, weight, func() error {
		parsed, err := bundle.Parse(files)
		if err != nil {
			return &explainedError{fmt.Sprintf("%s: %v", image, err), errors.Join(ErrUnusable, err)}
		}
		fetched.Version = parsed.Version
		fetched.Member, fetched.Warnings = catalog.MemberOf(parsed)
		fetched.Content, err = parsed.Encode()
		return err
	})
	return fetched, err
}
