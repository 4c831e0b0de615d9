package rollout

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// The write of a CRD waits for the check of its stored objects, which may be many, or behind a webhook that hangs.
// So it goes on in the background once it has taken flightPatience, and the pass gets on with the repairs.
const (
	flightPatience = time.Second
	flightTimeout  = 10 * time.Minute
)

type flight struct {
	stop   context.CancelFunc
	landed chan struct{}
	result outcome
}

func (f *enforcer) fly(ctx context.Context, it *item, existing *live, send func(context.Context) outcome) outcome {
	lifetime, stop := context.WithTimeout(f.kinds.lifetime, flightTimeout)
	current, abandoned, extension := &flight{stop: stop, landed: make(chan struct{})}, make(chan bool, 1), f.extension.Name
	it.flight = current
	go func() {
		defer stop()
		current.result = send(lifetime) //nolint:contextcheck // It may outlast the pass.
		if close(current.landed); <-abandoned {
			f.options.Wake(extension)
		}
	}()
	select {
	case <-current.landed:
		abandoned <- false
		return it.land()
	case <-time.After(flightPatience):
	case <-ctx.Done():
	}
	abandoned <- true
	return it.whileFlying(existing)
}

// flightOutcome returns what there is to say of a write that an earlier pass began. One that went well needs no word.
func (it *item) flightOutcome(existing *live) (result outcome, known bool) {
	if it.flight == nil {
		return outcome{}, false
	}
	select {
	case <-it.flight.landed:
		result = it.land()
		return result, result.err != nil || result.kept != ""
	default:
		return it.whileFlying(existing), true
	}
}

// isBeingWritten reports whether a background write is under way, or has gone well without a pass knowing.
func (it *item) isBeingWritten() bool {
	if it.flight == nil {
		return false
	}
	select {
	case <-it.flight.landed:
		return it.flight.result.err == nil && it.flight.result.kept == ""
	default:
		return true
	}
}

func (it *item) land() outcome {
	result := it.flight.result
	if it.flight = nil; !apierrors.IsConflict(result.err) {
		it.refusal = outcome{err: result.err, kept: result.kept}
	}
	return result
}

// whileFlying repeats the last refusal, so that status stays the same from one attempt to the next.
func (it *item) whileFlying(existing *live) outcome {
	result := it.refusal
	if result.object = existing; result.kept == "" {
		result.health = health{readiness: impaired, message: "is being checked against its stored objects, and written"}
	}
	return result
}
