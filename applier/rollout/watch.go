package rollout

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

func ownedSelector() string { return v1.OwnerKindLabel + "=" + v1.OwnerKind() }

// kindWatch feeds the inventory with one kind. As a reflector's store it keeps no object whole.
type kindWatch struct {
	kind      *kind
	inventory *inventory
	stop      context.CancelFunc
	stopped   <-chan struct{}
	synced    chan struct{}
	syncOnce  sync.Once
	// failed is closed, and failure set, when the first list fails.
	failed   chan struct{}
	failure  error
	failOnce sync.Once
}

func (s *kinds) startWatch(k *kind) *kindWatch {
	ctx, stop := context.WithCancel(s.lifetime)
	w := &kindWatch{kind: k, inventory: s.inventory, stop: stop, stopped: ctx.Done(), synced: make(chan struct{}), failed: make(chan struct{})}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = ownedSelector()
			list, err := s.clients.list(ctx, k, options)
			if apierrors.IsNotFound(err) {
				s.withdraw(k.gvk.GroupKind())
			} else if err != nil {
				w.failOnce.Do(func() {
					w.failure = err
					close(w.failed)
				})
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = ownedSelector()
			return s.clients.watch(ctx, k, options)
		},
	}
	go cache.NewReflectorWithOptions(source, nil, w, cache.ReflectorOptions{Name: k.resource.String()}).RunWithContext(ctx)
	return w
}

// wait returns when the inventory has the kind's objects. A nil watch has nothing to wait for.
func (w *kindWatch) wait(ctx context.Context) error {
	if w == nil {
		return nil
	}
	select {
	case <-w.synced:
		return nil
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	select {
	case <-w.synced:
		return nil
	case <-w.stopped:
		return errNotServed
	case <-w.failed:
		return fmt.Errorf("watching %s: %w", w.kind.resource.GroupResource(), w.failure)
	case <-ctx.Done():
		return fmt.Errorf("waiting for a watch on %s, which Revisor must be allowed to list: %w", w.kind.resource.GroupResource(), ctx.Err())
	}
}

func (w *kindWatch) observe(object any) *live {
	return observe(w.kind, object.(metav1.Object)) //nolint:forcetypeassert // A reflector hands over only API objects.
}

// Transformer drops most of a workload, which no probe reads, while the reflector collects all that exist.
func (w *kindWatch) Transformer() cache.TransformFunc {
	return func(object any) (any, error) {
		if body, ok := object.(*unstructured.Unstructured); ok {
			unstructured.RemoveNestedField(body.Object, "spec", "template", "spec")
		}
		return object, nil
	}
}

func (w *kindWatch) Add(object any) error { return w.Update(object) }

func (w *kindWatch) Update(object any) error {
	w.inventory.changed(w.observe(object))
	return nil
}

func (w *kindWatch) Delete(object any) error {
	w.inventory.deleted(w.observe(object))
	return nil
}

func (w *kindWatch) Replace(objects []any, resourceVersion string) error {
	observed := make([]*live, len(objects))
	for i, object := range objects {
		observed[i] = w.observe(object)
	}
	w.inventory.listed(w.kind.gvk.GroupKind(), observed, resourceVersion)
	w.syncOnce.Do(func() { close(w.synced) })
	return nil
}

func (w *kindWatch) Resync() error { return nil }
