package queue

import (
	"context"
	"errors"
	"runtime/debug"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
)

// A Job is a network request that runs outside the passes, so that a peer which never answers delays no edit.
type Job[T any] struct {
	Stop context.CancelFunc
	// Answered closes after the first attempt.
	Answered chan struct{}
	latest   atomic.Pointer[Answer[T]]
}

// Answer is how a Job's last attempt ended. After a failure, Value is that of the last success.
type Answer[T any] struct {
	Value T
	Err   error
}

// Start repeats run while it fails, or regardless if there is an interval, and calls wake after each attempt.
func Start[T any](ctx context.Context, interval time.Duration, wake func(), run func(context.Context) (T, error)) *Job[T] {
	ctx, stop := context.WithCancel(ctx)
	job := &Job[T]{Stop: stop, Answered: make(chan struct{})}
	go func() {
		var retry Retry
		for answer := (Answer[T]{}); ctx.Err() == nil; {
			value, err := attempt(ctx, run)
			delay := interval
			answer.Err = err
			if err == nil {
				answer.Value, retry = value, Retry{}
			} else {
				delay = retry.Next()
			}
			if job.latest.Swap(new(answer)) == nil {
				close(job.Answered)
			}
			wake()
			if delay == 0 {
				return
			}
			select {
			case <-time.After(delay):
			case <-ctx.Done():
			}
		}
	}()
	return job
}

// attempt survives a panic as a pass does, so that one bundle cannot end the care of all.
func attempt[T any](ctx context.Context, run func(context.Context) (T, error)) (_ T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = errors.New("Revisor has met a fault of its own; please report it, with the controller's log")
			log.FromContext(ctx).Error(err, "A job panicked", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	return run(ctx)
}

// Latest is nil until the Job has answered.
func (j *Job[T]) Latest() *Answer[T] { return j.latest.Load() }
