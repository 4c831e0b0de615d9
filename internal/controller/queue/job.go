package queue

import (
	"context"
	"sync/atomic"
	"time"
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
			value, err := run(ctx)
			delay := interval
			if answer.Err = err; err == nil {
				answer.Value, retry = value, Retry{}
			} else {
				delay = retry.Next()
			}
			if job.latest.Swap(new(answer)) == nil {
				close(job.Answered)
			}
			if wake(); delay == 0 {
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

// Latest is nil until the Job has answered.
func (j *Job[T]) Latest() *Answer[T] { return j.latest.Load() }
