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
	pulled, err := c.pullContent(ctx, image, &held)
	if err != nil {
		return Fetched{}, err
	}
	files, parse := pulled.files, bundle.Parse
	if archive := pulled.archive; archive != nil {
		files, parse = bundle.Files{"": archive}, func(bundle.Files) (*bundle.Bundle, error) { return chart.Read(archive) }
	}
	weight := files.Weight()
	if weight > bundle.MaxBytes {
		weight = 0 // Parse refuses it unread.
	}
	var share budget.Share
	defer share.Release()
	fetched := Fetched{Signer: pulled.signer}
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

// content is a chart's archive, or else a bundle's files.
type content struct {
	archive []byte
	files   bundle.Files
	signer  string
}

func (c *Client) pullContent(ctx context.Context, image string, held *budget.Download) (pulled content, err error) {
	if isIndexed(image) {
		pulled.archive, image, err = c.pullIndexed(ctx, image, held)
		if err != nil || image == "" {
			return pulled, err
		}
	}
	opened, err := c.Image(ctx, image)
	if err != nil {
		return pulled, err
	}
	pulled.signer = opened.Signer
	room := func(bytes int64) error { return held.Grow(ctx, bytes) }
	pulled.archive, err = opened.chartArchive(room)
	if err == nil && pulled.archive == nil {
		pulled.files, err = opened.bundleFiles(room)
	}
	return pulled, err
}
