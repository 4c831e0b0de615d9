// Package queue is what the reconcilers have in common: how they are queued, how they retry, and their Events.
package queue

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const (
	// Workers is how many passes of one controller run at once.
	Workers = 16
	// Retries slow down from the first of these to the second, which stays under 10 s with its jitter.
	Soon         = 250 * time.Millisecond
	slowestRetry = 8 * time.Second
	jitter       = 0.25
	// SettleTime is how long an unfinished state may go without a word in status. Most are over sooner.
	SettleTime = 2 * time.Second
)

// Queue is a controller's.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Options are those of every controller.
func Options() controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: Workers, UsePriorityQueue: new(true), RateLimiter: Limiter(slowestRetry),
	}
}

// Limiter paces the retries after errors.
func Limiter(slowest time.Duration) workqueue.TypedRateLimiter[reconcile.Request] {
	return jittered{workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](Soon, slowest)}
}

type jittered struct {
	workqueue.TypedRateLimiter[reconcile.Request]
}

func (j jittered) When(request reconcile.Request) time.Duration {
	return wait.Jitter(j.TypedRateLimiter.When(request), jitter)
}

// Retry paces the passes that wait for something which no watch reports. Its zero value has not waited yet.
type Retry struct {
	delay time.Duration
	since time.Time
}

// Next returns the delay before the next pass.
func (r *Retry) Next() time.Duration {
	r.since, r.delay = cmp.Or(r.since, time.Now()), min(max(2*r.delay, Soon), slowestRetry)
	return wait.Jitter(r.delay, jitter)
}

// HasLasted reports whether status must tell of the wait.
func (r *Retry) HasLasted() bool { return r.delay > 0 && time.Since(r.since) >= SettleTime/2 }

// Soonest returns the shortest of the delays that are set.
func Soonest(a, b time.Duration) time.Duration {
	if a <= 0 || b > 0 && b < a {
		return max(b, 0)
	}
	return a
}

// Request is for a cluster-scoped object.
func Request(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}

// Owner queues the extension that an object's labels name.
func Owner() handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		return []reconcile.Request{Request(object.GetLabels()[v1.OwnerNameLabel])}
	})
}

// Updates lets through every event but the updates that matter denies.
func Updates[T client.Object](matter func(before, after T) bool) builder.Predicates {
	return builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, _ := e.ObjectOld.(T)
		after, _ := e.ObjectNew.(T)
		return before.GetUID() != after.GetUID() || matter(before, after)
	}})
}

// Waker queues an object without writing to it. It does nothing before its controller starts, which queues them all anyway.
type Waker struct {
	queue atomic.Pointer[priorityqueue.PriorityQueue[reconcile.Request]]
}

// Source connects the Waker to a controller.
func (w *Waker) Source() source.Source {
	return source.Func(func(_ context.Context, q Queue) error {
		ranked, _ := q.(priorityqueue.PriorityQueue[reconcile.Request]) // Options asks for one.
		w.queue.Store(&ranked)
		return nil
	})
}

// Wake queues a cluster-scoped object.
func (w *Waker) Wake(name string) { w.Add(0, Request(name)) }

// WakeFirst puts it ahead of those that wait to begin something.
func (w *Waker) WakeFirst(name string) { w.Add(1, Request(name)) }

// Last is the priority that lets a user's edit overtake a change that concerns every extension.
const Last = -1

// Add queues any objects.
func (w *Waker) Add(priority int, requests ...reconcile.Request) {
	if q := w.queue.Load(); q != nil {
		(*q).AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, requests...)
	}
}

// Memory holds one reconciler's T for each name. A queue never runs two passes for one name, so a T needs no lock.
type Memory[T any] struct{ values sync.Map }

// Of returns a name's T, which is zero at first.
func (m *Memory[T]) Of(name string) *T {
	value, _ := m.values.LoadOrStore(name, new(T))
	return value.(*T) //nolint:forcetypeassert // Nothing else is stored.
}

// Forget frees it.
func (m *Memory[T]) Forget(name string) { m.values.Delete(name) }
