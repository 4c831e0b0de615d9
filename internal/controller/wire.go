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
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/controller/catalog"
	"github.com/revisor-k8s/revisor/internal/controller/certs"
	"github.com/revisor-k8s/revisor/internal/controller/delegation"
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
	"github.com/revisor-k8s/revisor/revision"
)

// wire builds every controller and adds it to mgr.
func wire(ctx context.Context, mgr manager.Manager, options Options) error {
	direct, err := client.NewWithWatch(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	revisions, err := indexRevisions(ctx, mgr.GetCache())
	if err != nil {
		return fmt.Errorf("watching revisions: %w", err)
	}
	recordWaker, rolloutWaker := &queue.Waker{}, &queue.Waker{}
	permits := rollout.NewPermits(func(name string) {
		recordWaker.Wake(name)
		rolloutWaker.WakeFirst(name)
	})
	revisions = permits.Listing(revisions)
	wake := func(name string) {
		rolloutWaker.WakeFirst(name) // A repair, or the end of a rollout, must not wait for a thousand others to begin.
		if options.Applier == Helm {
			recordWaker.Wake(name)
		}
	}
	writer, store := &kube.Writer{Extensions: mgr.GetCache(), Wake: wake}, applier.NewStore(direct, options.SystemNamespace)

	proxies := proxy.NewProvider(options.Environment)
	if err := errors.Join(certs.Setup(ctx, mgr, direct, writer), clusterproxy.Setup(mgr, proxies, writer, options.SystemNamespace)); err != nil {
		return err
	}
	registry, credentials, err := newRegistryClient(ctx, mgr, proxies, options.Registries)
	if err != nil {
		return err
	}
	catalogs, err := catalog.Setup(mgr, registry, options.SystemNamespace)
	if err != nil {
		return err
	}
	proxies.OnChange(func() { catalogs.Retry(ctx) })
	credentials.OnChange(func() { catalogs.Retry(ctx) })

	shared := rollout.Options{
		Cache: mgr.GetCache(), Client: direct, Events: queue.Events{Recorder: mgr.GetEventRecorder("revisor")},
		Revisions: revisions, Applier: applier.NewRecorder(direct, store, revisions), Permits: permits,
	}
	engineOptions := check.EngineOptions(mgr.GetConfig(), direct, store, writer)
	engineOptions.Wake, engineOptions.Confined = wake, options.Delegation
	engineOptions.Complete = func(ctx context.Context, manifest *unstructured.Unstructured) error {
		return certs.AddCABundle(ctx, direct, manifest)
	}
	signatures := signatureCheck{
		registry: registry,
		history: func(ctx context.Context, ext *v1.ClusterExtension) (revision.History, error) {
			// The recorder's own History may be called only by the pass that records. Helm's checks run in that pass.
			if history, err := revisions(ctx, ext.Name); len(history) > 0 || err != nil || options.Applier != Helm {
				return history, err
			}
			return shared.Applier.History(ctx, ext)
		},
	}
	engineOptions.Checkers, shared.Verify = append(engineOptions.Checkers, signatures), signatures.verify
	if shared.Engine, err = startEngine(ctx, mgr, engineOptions); err != nil {
		return err
	}
	shared.Migrations = rollout.NewMigrations(ctx, shared.Engine)
	releases, err := helm.NewReleases(mgr.GetConfig(), direct, options.SystemNamespace)
	if err != nil {
		return err
	}
	mover := migrate.Mover{Client: direct, Writer: writer, OLMNamespace: options.OLMNamespace, CertProvider: options.CertProvider, Releases: releases}
	if mover.Guard, err = guard.New(mgr.GetConfig(), writer); err != nil {
		return err
	}
	if options.Applier == Helm {
		mover.Releases, shared.Releases = nil, releases
		stored := helm.New(helm.Options{Releases: releases, Store: store, Check: shared.Migrations.Check})
		if err := stored.Watch(ctx, mgr.GetConfig(), recordWaker.Wake); err != nil {
			return err
		}
		shared.Applier = &rollout.HelmApplier{Options: shared, Helm: stored}
	}
	apis, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	recorder := &record.Reconciler{
		Cache: shared.Cache, Client: direct, Events: shared.Events, Waker: recordWaker,
		Registry: registry, RewriteImages: options.Registries.RewriteImages, Proxies: proxies, Applier: shared.Applier, Revisions: revisions, Mover: mover,
		Sources: extension.Sources{Catalogs: catalogs.List, Discovery: apis, Get: kube.Getter(direct), Store: store, CertProvider: options.CertProvider, Helm: options.Applier == Helm},
	}
	recorder.Sources.Census, recorder.Sources.Workloads = check.NewCensus(mgr.GetConfig()), shared.Engine.Workloads
	recorder.Grant = shared.Permits.Grant
	published := &publisher{options: options, client: direct, proxies: proxies, rewrites: recorder.Rewrites}
	if err := published.setup(mgr); err != nil {
		return err
	}
	if err := delegation.Setup(mgr, direct, revisions, options.Delegation); err != nil {
		return err
	}
	return errors.Join(recorder.Setup(ctx, mgr), rollout.Setup(mgr, shared, rolloutWaker), pace.Setup(mgr, direct, shared.Events, proxies))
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
