package rollout

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
)

// The write of a CRD waits for the check of its stored objects, which may be many, or behind a webhook that hangs.
// So it goes on in the background once it has taken writePatience, and the pass gets on with the repairs.
const (
	writePatience = time.Second
	writeTimeout  = 10 * time.Minute
)

type pendingWrite struct {
	stop   context.CancelFunc
	done   chan struct{}
	result syncResult
}

func (w *pendingWrite) isDone() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

func (w *pendingWrite) hasFailed() bool {
	return w.isDone() && (w.result.err != nil || w.result.kept != "")
}

func (p *pass) startWrite(
	ctx context.Context, it *item, existing *inventory.Object, send func(context.Context) syncResult,
) syncResult {
	lifetime, stop := context.WithTimeout(p.lifetime, writeTimeout)
	pending, extension := &pendingWrite{stop: stop, done: make(chan struct{})}, p.extension.Name
	it.pending = pending
	go func() {
		defer stop()
		defer close(pending.done)
		pending.result = send(lifetime) //nolint:contextcheck // It may outlast the pass.
	}()
	select {
	case <-pending.done:
	case <-time.After(writePatience):
	case <-ctx.Done():
	}
	result, _ := it.pendingResult(existing)
	if it.pending != nil {
		go func() {
			<-pending.done
			p.options.Wake(extension)
		}()
	}
	return result
}

// pendingResult returns what there is to say of a write that has begun. One that went well needs no word.
func (it *item) pendingResult(existing *inventory.Object) (result syncResult, known bool) {
	pending := it.pending
	if pending == nil {
		return syncResult{}, false
	}
	if pending.isDone() {
		it.pending = nil
		if !apierrors.IsConflict(pending.result.err) {
			it.lastRefusal = syncResult{err: pending.result.err, kept: pending.result.kept}
		}
		return pending.result, pending.hasFailed()
	}
	// The last refusal is repeated, so that status stays the same from one attempt to the next.
	result = syncResult{object: existing, err: it.lastRefusal.err, kept: it.lastRefusal.kept}
	if result.kept == "" {
		result.health = inventory.Unready("is being checked against its stored objects, and written")
	}
	return result, true
}

// isBeingWritten reports whether a background write is under way, or has gone well without a pass knowing.
func (it *item) isBeingWritten() bool { return it.pending != nil && !it.pending.hasFailed() }
