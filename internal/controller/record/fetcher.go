package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/controller/metrics"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/registry"
)

// fetcher is the extension.Images and Charts of one extension. It works in the background, so that no pass waits long
// for a registry.
type fetcher struct {
	lifetime context.Context //nolint:containedctx // Jobs outlive the pass that starts them.
	registry *registry.Client
	// waiting counts the passes of all extensions that wait for a job.
	waiting *atomic.Int32
	wake    func()
	// asked holds the keys of the jobs that the present pass has asked for.
	asked []string
	jobs  map[string]*queue.Job[answer]
}

// answer is a tag's image, a bundle, a chart's versions, or what is wrong with a bundle, which pulling it again would not cure.
type answer struct {
	image    string
	bundle   registry.Fetched
	releases []catalog.Release
	fault    error
}

func (f *fetcher) Resolve(ctx context.Context, reference string, maxAge time.Duration) (string, error) {
	if strings.Contains(reference, "@") {
		return f.registry.Resolve(ctx, reference)
	}
	result, err := f.result(ctx, reference, maxAge, func(ctx context.Context) (found answer, err error) {
		found.image, err = metrics.Pull(ctx, metrics.Tag, reference, f.registry.Resolve)
		return found, err
	})
	return result.image, err
}

func (f *fetcher) Fetch(ctx context.Context, image string) (registry.Fetched, error) {
	result, err := f.result(ctx, image, 0, func(ctx context.Context) (found answer, err error) {
		found.bundle, err = metrics.Pull(ctx, metrics.Bundle, image, f.registry.Fetch)
		if errors.Is(err, registry.ErrUnusable) {
			return answer{fault: err}, nil
		}
		return found, err
	})
	return result.bundle, cmp.Or(err, result.fault)
}

func (f *fetcher) Releases(ctx context.Context, listing extension.Listing) ([]catalog.Release, error) {
	list := func(ctx context.Context, _ string) ([]catalog.Release, error) {
		return f.registry.Releases(ctx, listing.Chart, listing.Only)
	}
	key := fmt.Sprintln(listing.Chart, listing.Only, listing.Source, listing.Optional)
	result, err := f.result(ctx, key, listing.MaxAge, func(ctx context.Context) (found answer, err error) {
		found.releases, err = metrics.Pull(ctx, metrics.Tag, string(listing.Chart), list)
		if err != nil && listing.Optional {
			return answer{fault: err}, nil
		}
		return found, err
	})
	return result.releases, cmp.Or(err, result.fault)
}

const (
	// patience is how long a pass waits for a registry. Most jobs end sooner, and so cost no write of status.
	patience = 2 * time.Second
	// maxWaiting leaves workers for the other extensions, however many registries hang.
	maxWaiting = queue.Workers * 3 / 4
)

// result returns the latest answer of the job for a reference, which it starts if need be, or applier.ErrPulling before
// the first.
func (f *fetcher) result(
	ctx context.Context, reference string, interval time.Duration, run func(context.Context) (answer, error),
) (answer, error) {
	key := reference + " " + interval.String()
	f.asked = append(f.asked, key)
	if f.jobs[key] == nil {
		f.jobs[key] = queue.Start(f.lifetime, interval, f.wake, run) //nolint:contextcheck // It outlives this pass.
		if f.waiting.Add(1) <= maxWaiting {
			select {
			case <-f.jobs[key].Answered:
			case <-time.After(patience):
			case <-ctx.Done():
			}
		}
		f.waiting.Add(-1)
	}
	if latest := f.jobs[key].Latest(); latest != nil {
		return latest.Value, latest.Err
	}
	return answer{}, applier.ErrPulling
}

// sweep ends the work that the last pass did not ask for.
func (f *fetcher) sweep() {
	for key, job := range f.jobs {
		if !slices.Contains(f.asked, key) {
			job.Stop()
			delete(f.jobs, key)
		}
	}
	f.asked = nil
}
