package controller

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/check"
	catalogs "github.com/revisor-k8s/revisor/internal/controller/catalog"
	"github.com/revisor-k8s/revisor/internal/controller/certs"
	clusterproxy "github.com/revisor-k8s/revisor/internal/controller/proxy"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/resolve"
)

// wire builds every controller and adds it to mgr.
func wire(ctx context.Context, mgr manager.Manager, options Options) error {
	clients, err := newClients(mgr)
	if err != nil {
		return err
	}
	revisions, err := indexRevisions(ctx, mgr.GetCache())
	if err != nil {
		return fmt.Errorf("watching revisions: %w", err)
	}
	proxies := proxy.NewProvider(options.Environment)
	if err := certs.Setup(ctx, mgr, clients.writerFor); err != nil {
		return err
	}
	if err := clusterproxy.Setup(mgr, proxies, options.SystemNamespace); err != nil {
		return err
	}
	registry, credentials, err := newRegistryClient(mgr, proxies, options.Registries)
	if err != nil {
		return err
	}
	store := applier.NewStore(clients.direct, options.SystemNamespace)
	events := eventWriter{mgr.GetEventRecorder("revisor")}
	recordWaker, rolloutWaker, uninstalls := &waker{}, &waker{}, &uninstalls{}

	catalogResolver, dependencies, err := catalogs.Setup(ctx, mgr, catalogs.Options{
		Registry: registry, SystemNamespace: options.SystemNamespace, CachePath: options.CachePath, Wake: recordWaker.wake,
	})
	if err != nil {
		return err
	}
	proxies.OnChange(catalogResolver.Retry)
	credentials.OnChange(catalogResolver.Retry)

	record := &recordReconciler{
		cache: mgr.GetCache(), client: clients.direct, status: clients.status, events: events, waker: recordWaker, uninstalls: uninstalls,
		applier: applier.NewRecorder(clients.direct, store, revisions),
		proxies: proxies, certProvider: options.CertProvider,
		resolvers:    map[v1.SourceType]resolve.Resolver{v1.SourceTypeImage: resolve.Image{}, v1.SourceTypeCatalog: catalogResolver},
		dependencies: dependencies,
		fetcher:      newFetcher(ctx, registry, recordWaker.wake),
		busy:         rolloutWaker.hasBacklog,
	}
	proxies.OnChange(func() { record.wakeAll(ctx) })

	wake := rolloutWaker.wakeFirst // A repair, or the end of a rollout, must not wait for a thousand others to begin.
	if options.Applier == Helm {
		wake = func(extension string) { rolloutWaker.wakeFirst(extension); recordWaker.wake(extension) }
	}
	engine, err := rollout.New(ctx, rollout.Options{
		Config: mgr.GetConfig(),
		Wake:   wake,
		Guards: []rollout.Guard{check.Guard{Client: clients.direct, WriterFor: clients.writerFor}},
		Manifest: func(ctx context.Context, entry v1.PhaseObject) (*unstructured.Unstructured, error) {
			return applier.Manifest(ctx, store, entry)
		},
		Complete: func(ctx context.Context, manifest *unstructured.Unstructured) error {
			return certs.AddCABundle(ctx, clients.direct, manifest)
		},
		ExtensionExists: func(ctx context.Context, name string) (bool, error) {
			err := clients.direct.Get(ctx, client.ObjectKey{Name: name}, &v1.ClusterExtension{})
			return !apierrors.IsNotFound(err), client.IgnoreNotFound(err)
		},
	})
	if err != nil {
		return err
	}
	if err := mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		_ = engine.Start(ctx) // The first rollout tries again, and reports the cause.
		return nil
	})); err != nil {
		return err
	}
	enforce := &rolloutReconciler{
		cache: mgr.GetCache(), client: clients.direct, status: clients.status, events: events, waker: rolloutWaker, uninstalls: uninstalls,
		revisions: revisions, engine: engine, wakeRecord: recordWaker.wake,
	}
	if err := chooseApplier(record, enforce, clients, store, options); err != nil {
		return err
	}
	if err := record.setup(mgr, store); err != nil {
		return err
	}
	return enforce.setup(mgr)
}
