package inventory

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// kindWatch feeds the inventory with one kind. As a reflector's store it keeps no object whole.
type kindWatch struct {
	api   *kube.API
	store *store
	stop  context.CancelFunc
	// synced ends with the first list that works. failed ends with the first that does not, or with the watch.
	synced, failed context.Context //nolint:containedctx // They are signals that may be given twice.
	markSynced     context.CancelFunc
}

func (v *Inventory) startWatch(api *kube.API) *kindWatch {
	ctx, stop := context.WithCancelCause(v.lifetime)
	failed, fail := context.WithCancelCause(ctx)
	w := &kindWatch{api: api, store: v.store, failed: failed, stop: func() { stop(ErrNotServed) }}
	w.synced, w.markSynced = context.WithCancel(context.Background())
	owned := v1.OwnerKindLabel + "=" + v1.OwnerKind()
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = owned
			list, err := v.list(ctx, api, options)
			if apierrors.IsNotFound(err) {
				v.withdraw(api.Kind.GroupKind())
			} else if err != nil {
				fail(fmt.Errorf("watching %s: %w", api.Resource.GroupResource(), err))
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = owned
			if NeedsBody(api) {
				return v.Dynamic.Resource(api.Resource).Watch(ctx, options)
			}
			return v.Metadata.Resource(api.Resource).Watch(ctx, options)
		},
	}
	reflector := cache.NewReflectorWithOptions(source, nil, w, cache.ReflectorOptions{Name: api.Resource.String()})
	go reflector.RunWithContext(ctx)
	return w
}

// wait returns when the inventory has the kind's objects. A nil watch has nothing to wait for.
func (w *kindWatch) wait(ctx context.Context) error {
	if w == nil || w.synced.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	select {
	case <-w.synced.Done():
		return nil
	case <-w.failed.Done():
		return context.Cause(w.failed)
	case <-ctx.Done():
		resource := w.api.Resource.GroupResource()
		return fmt.Errorf("waiting for a watch on %s, which Revisor must be allowed to list: %w", resource, ctx.Err())
	}
}

func observeItem(api *kube.API, item any) *Object {
	return Observe(api, item.(metav1.Object)) //nolint:forcetypeassert // Lists and watches hold only API objects.
}

// Transformer drops most of a spec, which no probe reads, while the reflector collects all that exist.
func (w *kindWatch) Transformer() cache.TransformFunc {
	return func(object any) (any, error) {
		if body, ok := object.(*unstructured.Unstructured); ok {
			unstructured.RemoveNestedField(body.Object, "spec", "template", "spec")
			if revision.TraitsOf(w.api.Kind.GroupKind()).Probe == revision.ProbeStatus {
				delete(body.Object, "spec")
			}
		}
		return object, nil
	}
}

func (w *kindWatch) Add(object any) error { return w.Update(object) }

func (w *kindWatch) Update(object any) error {
	w.store.changed(observeItem(w.api, object))
	return nil
}

func (w *kindWatch) Delete(object any) error {
	w.store.deleted(observeItem(w.api, object))
	return nil
}

func (w *kindWatch) Replace(objects []any, resourceVersion string) error {
	observed := make([]*Object, len(objects))
	for i, object := range objects {
		observed[i] = observeItem(w.api, object)
	}
	w.store.listed(w.api.Kind.GroupKind(), observed, resourceVersion)
	w.markSynced()
	return nil
}

func (w *kindWatch) Resync() error { return nil }
