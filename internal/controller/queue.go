package controller

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const (
	workers = 16
	// While blocked on something that is not watched, retries slow down from the first of these to the second.
	fastestRetry = 250 * time.Millisecond
	slowestRetry = 10 * time.Second
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func controllerOptions() controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		UsePriorityQueue:        new(true),
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](fastestRetry, slowestRetry),
	}
}

func requestFor(extension string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: extension}}
}

func enqueueOwner() handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		if owner := object.GetLabels()[v1.OwnerNameLabel]; owner != "" {
			return []reconcile.Request{requestFor(owner)}
		}
		return nil
	})
}

// quietly retries a lost race without logging it as an error.
func quietly(result reconcile.Result, err error) (reconcile.Result, error) {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return reconcile.Result{RequeueAfter: fastestRetry}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}

// soonest returns the shortest of the delays that are set.
func soonest(delays ...time.Duration) time.Duration {
	var result time.Duration
	for _, delay := range delays {
		if delay > 0 && (result == 0 || delay < result) {
			result = delay
		}
	}
	return result
}

// backoff is the delay before the next retry. Its zero value has not failed yet.
type backoff time.Duration

func (b *backoff) next() time.Duration {
	*b = backoff(min(max(2*time.Duration(*b), fastestRetry), slowestRetry))
	return time.Duration(*b)
}

// isBefore reports whether the cache's resource version is older than one that we wrote.
func isBefore(cached, written string) bool {
	order, err := resourceversion.CompareResourceVersion(cached, written)
	return err == nil && order < 0
}

// waker queues an extension without writing to it.
type waker struct {
	queue atomic.Pointer[priorityqueue.PriorityQueue[reconcile.Request]]
}

func (w *waker) source() source.Source {
	return source.Func(func(_ context.Context, q queue) error {
		ranked, ok := q.(priorityqueue.PriorityQueue[reconcile.Request])
		if !ok {
			return errors.New("the controller's queue has no priorities")
		}
		w.queue.Store(&ranked)
		return nil
	})
}

// The wakers do nothing before the controller starts, which queues every extension anyway.

func (w *waker) wake(extension string) { w.add(extension, 0) }

// wakeFirst puts an extension ahead of those that wait to begin something.
func (w *waker) wakeFirst(extension string) { w.add(extension, 1) }

// wakeLast lets a user's edit overtake a change that concerns every extension.
func (w *waker) wakeLast(extension string) { w.add(extension, -1) }

func (w *waker) add(extension string, priority int) {
	if q := w.queue.Load(); q != nil {
		(*q).AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, requestFor(extension))
	}
}

// hasBacklog reports whether an extension that is queued now has to wait for a whole round of others.
func (w *waker) hasBacklog() bool {
	q := w.queue.Load()
	return q != nil && (*q).Len() >= workers
}

// perExtension holds a T for each extension. The queue never runs two passes for one, so a T needs no lock.
type perExtension[T any] struct {
	mu     sync.Mutex
	values map[string]*T
}

func (p *perExtension[T]) of(extension string) *T {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.values == nil {
		p.values = map[string]*T{}
	}
	if p.values[extension] == nil {
		p.values[extension] = new(T)
	}
	return p.values[extension]
}

func (p *perExtension[T]) forget(extension string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.values, extension)
}
