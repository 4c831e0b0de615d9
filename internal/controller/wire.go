package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/controller/catalog"
	"github.com/revisor-k8s/revisor/internal/controller/certs"
	"github.com/revisor-k8s/revisor/internal/controller/delegation"
	"github.com/revisor-k8s/revisor/internal/controller/links"
	"github.com/revisor-k8s/revisor/internal/controller/pace"
	clusterproxy "github.com/revisor-k8s/revisor/internal/controller/proxy"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/controller/record"
	"github.com/revisor-k8s/revisor/internal/controller/rollout"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/helm"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/migrate"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/verify"
	"github.com/revisor-k8s/revisor/revision"
)

// wiring holds what the reconcilers share while they are being built.
type wiring struct {
	Options
	mgr manager.Manager
	// direct goes to the API server, and revisions reads the cache.
	direct    client.WithWatch
	revisions applier.Lister
	store     *applier.Store
	writer    *kube.Writer
	proxies   *proxy.Provider
	registry  *registry.Client
	catalogs  *catalog.Catalogs

	recordWaker, rolloutWaker queue.Waker
	rollout                   rollout.Options
	mover                     migrate.Mover
}

// wire builds every controller and adds it to mgr.
func wire(ctx context.Context, mgr manager.Manager, options Options) error {
	w := &wiring{Options: options, mgr: mgr, proxies: proxy.NewProvider(options.Environment)}
	for _, step := range []func(context.Context) error{w.connect, w.addSources, w.addEngine, w.addHelm, w.addRecorder} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return errors.Join(
		certs.Setup(ctx, mgr, w.direct, w.writer),
		delegation.Setup(mgr, w.direct, w.revisions, options.Delegation),
		rollout.Setup(mgr, w.rollout, &w.rolloutWaker),
		pace.Setup(mgr, w.direct, w.rollout.Events, w.proxies),
	)
}

// wake tells of a change to one of an extension's objects.
func (w *wiring) wake(name string) {
	w.rolloutWaker.WakeFirst(name) // A repair, or the end of a rollout, must not wait for a thousand others to begin.
	if w.Applier == Helm {
		w.recordWaker.Wake(name)
	}
}

func (w *wiring) connect(ctx context.Context) (err error) {
	w.direct, err = client.NewWithWatch(w.mgr.GetConfig(), client.Options{
		Scheme: w.mgr.GetScheme(), Mapper: w.mgr.GetRESTMapper(), HTTPClient: w.mgr.GetHTTPClient(),
	})
	if err != nil {
		return err
	}
	cached, err := indexRevisions(ctx, w.mgr.GetCache())
	if err != nil {
		return fmt.Errorf("watching revisions: %w", err)
	}
	permits := rollout.NewPermits(func(name string) {
		w.recordWaker.Wake(name)
		w.rolloutWaker.WakeFirst(name)
	})
	w.revisions, w.store = permits.Listing(cached), applier.NewStore(w.direct, w.SystemNamespace)
	w.writer = &kube.Writer{Extensions: w.mgr.GetCache(), Wake: w.wake}
	w.rollout = rollout.Options{
		Cache: w.mgr.GetCache(), Client: w.direct, Events: queue.Events{Recorder: w.mgr.GetEventRecorder("revisor")},
		Revisions: w.revisions, Applier: applier.NewRecorder(w.direct, w.store, w.revisions), Permits: permits,
	}
	w.rollout.Links, err = links.New(ctx, w.mgr.GetCache())
	return err
}

// addSources adds the controllers of the proxy and the catalogs.
func (w *wiring) addSources(ctx context.Context) error {
	if err := clusterproxy.Setup(w.mgr, w.proxies, w.writer, w.SystemNamespace); err != nil {
		return err
	}
	images, credentials, err := newRegistryClient(ctx, w.mgr, w.proxies, w.Registries)
	if err != nil {
		return err
	}
	w.proxies.OnChange(func() { w.catalogs.Retry(ctx) })
	credentials.OnChange(func() { w.catalogs.Retry(ctx) })
	w.registry = images
	w.catalogs, err = catalog.Setup(w.mgr, images, w.SystemNamespace)
	return err
}

func (w *wiring) addEngine(ctx context.Context) (err error) {
	signatures := signatureCheck{registry: w.registry, history: w.history}
	options := check.EngineOptions(w.mgr.GetConfig(), w.direct, w.store, w.writer)
	options.Wake, options.Confined, options.Checkers = w.wake, w.Delegation, append(options.Checkers, signatures)
	options.RecordHooks = rollout.RecordHooks(w.direct)
	options.Complete = func(ctx context.Context, manifest *unstructured.Unstructured) error {
		return certs.AddCABundle(ctx, w.direct, manifest)
	}
	clients, err := kube.NewClients(w.mgr.GetConfig(), w.writer)
	if err != nil {
		return err
	}
	w.rollout.Verifier = rollout.NewVerifier(ctx, verify.NewScanner(clients), w.store, w.rolloutWaker.Wake)
	w.rollout.Engine, err = startEngine(ctx, w.mgr, options)
	w.rollout.Verify, w.rollout.Migrations = signatures.verify, rollout.NewMigrations(ctx, w.rollout.Engine)
	return err
}

// history is for the checks. The recorder's own History is only for the pass that records, in which Helm's checks run.
func (w *wiring) history(ctx context.Context, ext *v1.ClusterExtension) (revision.History, error) {
	if history, err := w.revisions(ctx, ext.Name); len(history) > 0 || err != nil || w.Applier != Helm {
		return history, err
	}
	return w.rollout.Applier.History(ctx, ext)
}

// addHelm has Helm releases store the renders under --applier=helm, and otherwise has them moved in.
func (w *wiring) addHelm(ctx context.Context) error {
	releases, err := helm.NewReleases(w.mgr.GetConfig(), w.direct, w.SystemNamespace)
	if err != nil || w.Applier != Helm {
		w.mover.Releases = releases
		return err
	}
	stored := &helm.Applier{Releases: releases, Store: w.store, Check: w.rollout.Migrations.Check}
	w.rollout.Releases = releases
	w.rollout.Applier = &rollout.HelmApplier{Options: w.rollout, Helm: stored}
	return stored.Watch(ctx, w.mgr.GetConfig(), w.recordWaker.Wake)
}

func (w *wiring) addRecorder(ctx context.Context) (err error) {
	config := w.mgr.GetConfig()
	w.mover.Client, w.mover.Writer = w.direct, w.writer
	w.mover.OLMNamespace, w.mover.CertProvider = w.OLMNamespace, w.CertProvider
	if w.mover.Guard, err = guard.New(config, w.writer); err != nil {
		return err
	}
	apis, err := discovery.NewDiscoveryClientForConfigAndClient(config, w.mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	recorder := &record.Reconciler{
		Cache: w.mgr.GetCache(), Client: w.direct, Config: config, Events: w.rollout.Events, Waker: &w.recordWaker,
		Links: w.rollout.Links, Registry: w.registry, RewriteImages: w.Registries.RewriteImages, Proxies: w.proxies,
		Applier: w.rollout.Applier, Revisions: w.revisions, Mover: w.mover, Grant: w.rollout.Permits.Grant,
		Sources: extension.Sources{
			Catalogs: w.catalogs.List, Discovery: apis, Get: kube.Getter(w.direct), Store: w.store,
			Census: check.NewCensus(config), Workloads: w.rollout.Engine.Workloads,
			Templates: chart.As(config, apis), CertProvider: w.CertProvider, Helm: w.Applier == Helm,
		},
	}
	published := &publisher{options: w.Options, client: w.direct, proxies: w.proxies, rewrites: recorder.Rewrites}
	return errors.Join(published.setup(w.mgr), recorder.Setup(ctx, w.mgr))
}

// startEngine returns an engine that opens its watches once mgr leads, and keeps trying those that it cannot.
func startEngine(ctx context.Context, mgr manager.Manager, options engine.Options) (*engine.Engine, error) {
	started, err := engine.New(ctx, options)
	if err != nil {
		return nil, err
	}
	return started, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		var retry queue.Retry
		for err := started.Start(ctx); err != nil; err = started.Start(ctx) {
			log.FromContext(ctx).Error(err, "Cannot watch every kind yet")
			select {
			case <-time.After(retry.Next()):
			case <-ctx.Done():
				return nil
			}
		}
		return nil
	}))
}
