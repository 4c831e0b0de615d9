package controller

import (
	"errors"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// rewordTime is how long status keeps its words for a failure or a rollout that goes on.
//
// The text of a failed request can differ each time, by a port or a request's id. Each new text would be written,
// and each write would bring the next attempt at once, in place of the backoff.
const rewordTime = 2 * time.Second

// failure is the failed request that status last told of.
type failure struct {
	err        error
	generation int64
	since      time.Time
}

// steady returns the problem to report: the earlier one, if this is a request that has failed again so soon.
func (f *failure) steady(problem error, generation int64) error {
	var refusal apierrors.APIStatus
	if _, broken := errors.AsType[*url.Error](problem); !broken && !errors.As(problem, &refusal) {
		*f = failure{}
		return problem
	}
	if f.generation != generation || time.Since(f.since) > rewordTime {
		*f = failure{err: problem, generation: generation, since: time.Now()}
	}
	return f.err
}
