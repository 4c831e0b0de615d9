package registry

import (
	"context"
	"errors"
	"fmt"

	"github.com/revisor-k8s/revisor/internal/budget"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/chart"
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
	ctx, cancel := context.WithTimeout(ctx, bundleTimeout)
	defer cancel()
	pulled, err := c.Image(ctx, image)
	if err != nil {
		return Fetched{}, err
	}
	room := func(bytes int64) error { return held.Grow(ctx, bytes) }
	archive, err := pulled.chartArchive(room)
	if err != nil {
		return Fetched{}, err
	}
	files, parse := bundle.Files{"": archive}, func(bundle.Files) (*bundle.Bundle, error) { return chart.Read(archive) }
	if archive == nil {
		if files, err = pulled.bundleFiles(room); err != nil {
			return Fetched{}, err
		}
		parse = bundle.Parse
	}
	weight := files.Weight()
	if weight > bundle.MaxBytes {
		weight = 0 // Parse refuses it unread.
	}
	var share budget.Share
	defer share.Release()
	fetched := Fetched{Signer: pulled.Signer}
	err = share.Decode(ctx, weight, func() error {
		parsed, err := parse(files)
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
