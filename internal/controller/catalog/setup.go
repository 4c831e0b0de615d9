// Package catalog reconciles ClusterCatalogs, and holds their indexes.
package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/controller/catalog/store"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/template"
)

// workers is generous, since a pull holds one for as long as its registry hangs.
const workers = 32

// Catalogs gives the indexes that are at hand.
type Catalogs struct {
	cache   client.Reader
	library *library
	waker   queue.Waker
}

// Setup adds the ClusterCatalog controller to mgr, whose cache must hold only the ConfigMaps that have store.Label.
func Setup(mgr manager.Manager, registry *registry.Client, systemNamespace string) (*Catalogs, error) {
	c := &Catalogs{cache: mgr.GetCache()}
	c.library = &library{api: mgr.GetAPIReader(), served: map[string]*content{}, staged: map[string]*content{}}
	r := &reconciler{
		client: mgr.GetClient(), api: mgr.GetAPIReader(), registry: registry, library: c.library,
		saved:   store.Cluster{Reader: mgr.GetAPIReader(), Writer: mgr.GetClient(), Namespace: systemNamespace},
		cluster: template.Cluster{Reader: mgr.GetAPIReader(), Config: mgr.GetConfig()},
	}
	if err := setupViewerAccess(mgr); err != nil {
		return nil, err
	}
	saveAgain := func(_ context.Context, e event.DeleteEvent, q queue.Queue) {
		q.Add(queue.Request(e.Object.GetLabels()[store.Label]))
	}
	options := queue.Options()
	options.MaxConcurrentReconciles, options.RateLimiter = workers, queue.Limiter(time.Minute)
	return c, builder.ControllerManagedBy(mgr).Named("clustercatalog").WithOptions(options).
		For(&v1.ClusterCatalog{}, builder.WithPredicates(r.edits())).
		WatchesMetadata(&corev1.ConfigMap{}, handler.Funcs{DeleteFunc: saveAgain}).
		WatchesRawSource(c.waker.Source()).
		Complete(r)
}

// edits lets through what others change. Our own status would cut a backoff short.
func (r *reconciler) edits() predicate.Predicate {
	return predicate.Funcs{
		UpdateFunc: func(e event.UpdateEvent) bool {
			before, _ := e.ObjectOld.(*v1.ClusterCatalog)
			after, _ := e.ObjectNew.(*v1.ClusterCatalog)
			disabled := catalog.Enabled(before) && !catalog.Enabled(after)
			const key = v1.CatalogImageTemplateAnnotation
			moved := before.Spec.Source.Image.Ref != after.Spec.Source.Image.Ref ||
				before.Annotations[key] != after.Annotations[key]
			if disabled || moved || before.UID != after.UID {
				r.abortPull(after.Name)
				return true
			}
			return before.Generation != after.Generation ||
				before.Annotations[v1.CatalogRefreshAnnotation] != after.Annotations[v1.CatalogRefreshAnnotation] ||
				after.Labels[v1.CatalogNameLabel] != after.Name ||
				len(after.Status.Conditions) < len(before.Status.Conditions)
		},
		DeleteFunc: func(e event.DeleteEvent) bool {
			r.abortPull(e.Object.GetName())
			return true
		},
	}
}

// Retry has the catalogs that are failing pulled again now. It is for when the proxy or the credentials have changed.
func (c *Catalogs) Retry(ctx context.Context) {
	var list v1.ClusterCatalogList
	_ = c.cache.List(ctx, &list) // If this fails, their backoff still ends.
	for _, item := range list.Items {
		if condition.Of(item.Status.Conditions, v1.TypeProgressing).Reason == v1.ReasonRetrying {
			c.waker.Wake(item.Name)
		}
	}
}

// List returns every catalog, by name.
func (c *Catalogs) List(ctx context.Context) ([]catalog.Listed, error) {
	var list v1.ClusterCatalogList
	if err := c.cache.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("listing catalogs: %w", err)
	}
	// The cache's order is random, and would show in messages.
	slices.SortFunc(list.Items, func(a, b v1.ClusterCatalog) int { return cmp.Compare(a.Name, b.Name) })
	listed := make([]catalog.Listed, len(list.Items))
	for i := range list.Items {
		listed[i].ClusterCatalog = &list.Items[i]
		if !catalog.Enabled(&list.Items[i]) {
			continue
		}
		if served, err := c.library.get(ctx, &list.Items[i], time.After(restorePatience)); err != nil {
			listed[i].Problem = err
		} else {
			listed[i].Index = served.index
		}
	}
	return listed, nil
}
