package record

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/controller/metrics"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/registry"
)

// fetcher is the extension.Images of one extension. It works in the background, so that no pass waits long for a registry.
type fetcher struct {
	lifetime context.Context //nolint:containedctx // Jobs outlive the pass that starts them.
	registry *registry.Client
	wake     func()
	// asked holds the keys of the jobs that the present pass has asked for.
	asked []string
	tags  jobs[string]
	pulls jobs[pulled]
}

// pulled is a bundle, or what is wrong with it, which pulling it again would not cure.
type pulled struct {
	registry.Fetched
	fault error
}

func (f *fetcher) Resolve(ctx context.Context, reference string, maxAge time.Duration) (string, error) {
	if strings.Contains(reference, "@") {
		return f.registry.Resolve(ctx, reference)
	}
	return f.tags.result(ctx, f, reference+" "+maxAge.String(), maxAge, func(ctx context.Context) (string, error) {
		return metrics.Pull(ctx, metrics.Tag, reference, f.registry.Resolve)
	})
}

func (f *fetcher) Fetch(ctx context.Context, image string) (registry.Fetched, error) {
	result, err := f.pulls.result(ctx, f, image, 0, func(ctx context.Context) (pulled, error) {
		fetched, err := metrics.Pull(ctx, metrics.Bundle, image, f.registry.Fetch)
		if errors.Is(err, registry.ErrUnusable) {
			return pulled{fault: err}, nil
		}
		return pulled{Fetched: fetched}, err
	})
	return result.Fetched, cmp.Or(err, result.fault)
}

// sweep ends the work that the last pass did not ask for.
func (f *fetcher) sweep() {
	f.tags.keep(f.asked)
	f.pulls.keep(f.asked)
	f.asked = nil
}

// patience is how long a pass waits for a new job. Most end sooner, and a registry that hangs costs a worker only this.
const patience = 2 * time.Second

type jobs[T any] map[string]*queue.Job[T]

// result returns the latest answer of the job with this key, which it starts if need be, or applier.ErrPulling before the first.
func (j jobs[T]) result(ctx context.Context, f *fetcher, key string, interval time.Duration, run func(context.Context) (T, error)) (none T, _ error) {
	if f.asked = append(f.asked, key); j[key] == nil {
		j[key] = queue.Start(f.lifetime, interval, f.wake, run) //nolint:contextcheck // It outlives this pass.
		select {
		case <-j[key].Answered:
		case <-time.After(patience):
		case <-ctx.Done():
		}
	}
	if answer := j[key].Latest(); answer != nil {
		return answer.Value, answer.Err
	}
	return none, applier.ErrPulling
}

func (j jobs[T]) keep(keys []string) {
	for key, job := range j {
		if !slices.Contains(keys, key) {
			job.Stop()
			delete(j, key)
		}
	}
}
