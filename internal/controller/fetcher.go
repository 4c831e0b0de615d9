package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/controller/metrics"
	"github.com/revisor-k8s/revisor/internal/registry"
)

// fetcher resolves tags and pulls bundles in the background.
type fetcher struct {
	registry *registry.Client
	// decoding is shared with renders.
	decoding decodingTurns
	tags     jobs[string]
	pulls    jobs[pulled]
}

// pulled is a bundle in its stored form, or what is wrong with it, which pulling it again would not cure.
type pulled struct {
	content []byte
	fault   error
}

func newFetcher(lifetime context.Context, registry *registry.Client, wake func(string)) *fetcher {
	return &fetcher{
		registry: registry, decoding: newDecodingTurns(),
		tags:  jobs[string]{lifetime: lifetime, wake: wake},
		pulls: jobs[pulled]{lifetime: lifetime, wake: wake},
	}
}

// pin returns a reference by digest. known is the digest that a revision has for it, or "".
// Beside an error it may return an earlier answer.
func (f *fetcher) pin(ctx context.Context, extension, reference, known string, poll time.Duration) (string, error) {
	switch {
	case strings.Contains(reference, "@"):
		return f.registry.Resolve(ctx, reference)
	case known != "" && poll == 0:
		return known, nil
	case known == "":
		// Until the tag has given a revision, a new push may be the cure.
		poll = slowestRetry
	}
	image, err := f.tags.result(ctx, extension, reference+" "+poll.String(), poll, func(ctx context.Context) (string, error) {
		return metrics.Pull(ctx, metrics.Tag, reference, f.registry.Resolve)
	})
	return cmp.Or(image, known), err
}

func (f *fetcher) pull(ctx context.Context, extension, image string) ([]byte, error) {
	result, err := f.pulls.result(ctx, extension, image, 0, func(ctx context.Context) (pulled, error) {
		files, err := metrics.Pull(ctx, metrics.Bundle, image, f.registry.PullBundle)
		if errors.Is(err, registry.ErrUnusable) {
			return pulled{fault: err}, nil
		} else if err != nil {
			return pulled{}, err
		}
		size := 0
		for _, content := range files {
			size += len(content)
		}
		done, err := f.decoding.await(ctx, size)
		if err != nil {
			return pulled{}, err
		}
		defer done()
		parsed, err := bundle.Parse(files)
		if err != nil {
			return pulled{fault: fmt.Errorf("%s: %w", image, err)}, nil
		}
		content, err := parsed.Encode()
		return pulled{content: content}, err
	})
	return result.content, cmp.Or(err, result.fault)
}

// sweep ends the work that the extension's last pass did not ask for.
func (f *fetcher) sweep(extension string) {
	f.tags.sweep(extension)
	f.pulls.sweep(extension)
}
