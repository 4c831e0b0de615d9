package controller

import (
	"context"
	"sync"
	"time"

	"github.com/revisor-k8s/revisor/applier"
)

// patience is how long a pass waits for a new job. Most end sooner, and a registry that hangs costs a worker only this.
const patience = 2 * time.Second

// jobs runs each extension's network requests outside its passes.
type jobs[T any] struct {
	lifetime context.Context //nolint:containedctx // Jobs outlive the pass that starts them.
	wake     func(extension string)
	running  perExtension[map[string]*job[T]]
}

type job[T any] struct {
	stop     context.CancelFunc
	answered chan struct{}
	// wanted is true if a pass has asked for the job since the last sweep.
	wanted bool

	mu    sync.Mutex
	value T
	err   error
}

// result returns the latest result of the job with this key, which it starts if need be, or applier.ErrPulling
// before the first. The job repeats, and wakes the extension, while it fails. With an interval it repeats regardless.
// After a failure the value is that of the last success.
func (j *jobs[T]) result(ctx context.Context, extension, key string, interval time.Duration, run func(context.Context) (T, error)) (T, error) {
	byKey := j.running.of(extension)
	current := (*byKey)[key]
	if current == nil {
		lifetime, stop := context.WithCancel(j.lifetime)
		current = &job[T]{stop: stop, answered: make(chan struct{}), err: applier.ErrPulling}
		if *byKey == nil {
			*byKey = map[string]*job[T]{}
		}
		(*byKey)[key] = current
		go current.repeat(lifetime, interval, run, func() { j.wake(extension) }) //nolint:contextcheck // It outlives this pass.
		select {
		case <-current.answered:
		case <-time.After(patience):
		case <-ctx.Done():
		}
	}
	current.wanted = true
	current.mu.Lock()
	defer current.mu.Unlock()
	return current.value, current.err
}

func (j *job[T]) repeat(ctx context.Context, interval time.Duration, run func(context.Context) (T, error), wake func()) {
	var retry backoff
	for first := true; ; first = false {
		value, err := run(ctx)
		j.mu.Lock()
		if j.err = err; err == nil {
			j.value = value
		}
		j.mu.Unlock()
		if first {
			close(j.answered)
		}
		wake()

		delay := interval
		if err != nil {
			delay = retry.next()
		} else if retry = 0; interval == 0 {
			return
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return
		}
	}
}

// sweep ends the extension's jobs that no pass has asked for since the last sweep.
func (j *jobs[T]) sweep(extension string) {
	byKey := *j.running.of(extension)
	for key, current := range byKey {
		if !current.wanted {
			current.stop()
			delete(byKey, key)
		}
		current.wanted = false
	}
	if len(byKey) == 0 {
		j.running.forget(extension)
	}
}
