// Package catalog reconciles ClusterCatalogs, resolves extensions against them, and checks bundles' dependencies.
package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	runtimesource "sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/controller/catalog/store"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/resolve"
)

const (
	// workers is generous, since a pull holds one for as long as its registry hangs.
	workers      = 32
	fastestRetry = 250 * time.Millisecond
	slowestRetry = time.Minute
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Options configure Setup.
type Options struct {
	Registry        *registry.Client
	SystemNamespace string
	CachePath       string
	// Wake queues an extension whose catalogs or dependencies have changed.
	Wake func(extension string)
}

// Catalogs is the resolve.Resolver of sourceType: Catalog.
type Catalogs struct {
	cache   client.Reader
	library *library
	retries chan struct{}
}

// Setup adds the ClusterCatalog controller to mgr.
func Setup(ctx context.Context, mgr manager.Manager, options Options) (*Catalogs, *Dependencies, error) {
	c := &Catalogs{
		cache:   mgr.GetCache(),
		library: &library{disk: store.Disk{CachePath: options.CachePath}, api: mgr.GetAPIReader(), served: map[string]*content{}},
		retries: make(chan struct{}, 1),
	}
	r := &reconciler{
		client: mgr.GetClient(), api: mgr.GetAPIReader(), registry: options.Registry, library: c.library, visits: map[string]*visit{},
		saved: store.Cluster{Reader: mgr.GetAPIReader(), Writer: mgr.GetClient(), Namespace: options.SystemNamespace},
	}
	metadataClient, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, nil, err
	}
	indexes, err := watchNames(mgr, metadataClient, corev1.SchemeGroupVersion.WithResource("configmaps"), options.SystemNamespace, store.Label)
	if err != nil {
		return nil, nil, err
	}
	err = builder.ControllerManagedBy(mgr).Named("clustercatalog").
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](fastestRetry, slowestRetry),
		}).
		For(&v1.ClusterCatalog{}, builder.WithPredicates(r.edits())).
		WatchesRawSource(&runtimesource.Informer{Informer: indexes, Handler: handler.Funcs{
			DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) {
				q.Add(requestFor(e.Object.GetLabels()[store.Label]))
			},
		}}).
		WatchesRawSource(runtimesource.Func(c.serveRetries)).
		Complete(r)
	if err != nil {
		return nil, nil, fmt.Errorf("setting up the catalog controller: %w", err)
	}
	if err := c.wakeOnChange(ctx, mgr, options.Wake); err != nil {
		return nil, nil, fmt.Errorf("watching catalogs: %w", err)
	}
	dependencies, err := newDependencies(ctx, mgr, metadataClient, c, options.Wake)
	return c, dependencies, err
}

func requestFor(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}

// edits lets through what others change. Our own status would cut a backoff short.
func (r *reconciler) edits() predicate.Predicate {
	return predicate.Funcs{
		UpdateFunc: func(e event.UpdateEvent) bool {
			before, wasCatalog := e.ObjectOld.(*v1.ClusterCatalog)
			after, isCatalog := e.ObjectNew.(*v1.ClusterCatalog)
			if !wasCatalog || !isCatalog {
				return false
			}
			if before.UID != after.UID || before.Spec.Source.Image.Ref != after.Spec.Source.Image.Ref || catalog.Enabled(before) && !catalog.Enabled(after) {
				r.abortPull(after.Name)
				return true
			}
			return before.Generation != after.Generation ||
				before.Annotations[v1.CatalogRefreshAnnotation] != after.Annotations[v1.CatalogRefreshAnnotation] ||
				after.Labels[v1.CatalogNameLabel] != after.Name || len(after.Status.Conditions) < len(before.Status.Conditions)
		},
		DeleteFunc: func(e event.DeleteEvent) bool {
			r.abortPull(e.Object.GetName())
			return true
		},
	}
}

// Retry has the catalogs that are failing pulled again now. It is for when the proxy or the credentials have changed.
func (c *Catalogs) Retry() {
	select {
	case c.retries <- struct{}{}:
	default:
	}
}

func (c *Catalogs) serveRetries(ctx context.Context, q queue) error {
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-c.retries:
			}
			var list v1.ClusterCatalogList
			_ = c.cache.List(ctx, &list) // If this fails, their backoff still ends.
			for _, item := range list.Items {
				if progressing := meta.FindStatusCondition(item.Status.Conditions, v1.TypeProgressing); progressing != nil && progressing.Reason == v1.ReasonRetrying {
					q.Add(requestFor(item.Name))
				}
			}
		}
	}()
	return nil
}

func (c *Catalogs) wakeOnChange(ctx context.Context, mgr manager.Manager, wake func(string)) error {
	informer, err := mgr.GetCache().GetInformer(ctx, &v1.ClusterCatalog{})
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(onChange(func() {
		var list v1.ClusterExtensionList
		_ = c.cache.List(ctx, &list, client.UnsafeDisableDeepCopy) // This fails only while the manager starts or stops.
		for i := range list.Items {
			if list.Items[i].Spec.Source.Catalog != nil {
				wake(list.Items[i].Name)
			}
		}
	}))
	return err
}

// onChange passes over the objects that are there at the start, when every extension is queued anyway.
func onChange(changed func()) toolscache.ResourceEventHandlerDetailedFuncs {
	return toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(_ any, atStart bool) {
			if !atStart {
				changed()
			}
		},
		UpdateFunc: func(_, _ any) { changed() },
		DeleteFunc: func(any) { changed() },
	}
}

// Resolve picks the extension's next bundle from the indexes that are at hand.
func (c *Catalogs) Resolve(ctx context.Context, extension *v1.ClusterExtension, known resolve.Known) (resolve.Result, error) {
	listed, err := c.list(ctx)
	if err != nil {
		return resolve.Result{Conditions: unknownConditions(known)}, err
	}
	return Decide(extension.Spec.Source.Catalog, listed, known)
}

func (c *Catalogs) list(ctx context.Context) ([]catalog.Listed, error) {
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
		if served, err := c.library.get(ctx, &list.Items[i]); err != nil {
			listed[i].Problem = err
		} else {
			listed[i].Index = served.index
		}
	}
	return listed, nil
}

// entry returns what a resolved bundle's catalog says of it, or nil.
func (c *Catalogs) entry(ctx context.Context, bundle resolve.Bundle) *catalog.Bundle {
	var origin v1.ClusterCatalog
	if bundle.Catalog == "" || c.cache.Get(ctx, client.ObjectKey{Name: bundle.Catalog}, &origin) != nil || !catalog.Enabled(&origin) {
		return nil
	}
	served, err := c.library.get(ctx, &origin)
	if err != nil {
		return nil
	}
	return entryIn(served.index.Packages[bundle.Package], &bundle)
}

// watchNames keeps only the names and labels of a resource's objects.
func watchNames(mgr manager.Manager, metadataClient metadata.Interface, resource schema.GroupVersionResource, namespace, label string) (toolscache.SharedIndexInformer, error) {
	informer := metadatainformer.NewFilteredMetadataInformer(metadataClient, resource, namespace, 0, nil,
		func(options *metav1.ListOptions) { options.LabelSelector = label }).Informer()
	err := informer.SetTransform(func(object any) (any, error) {
		if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
			partial.Annotations, partial.ManagedFields = nil, nil
		}
		return object, nil
	})
	return informer, cmp.Or(err, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		informer.RunWithContext(ctx)
		return nil
	})))
}
