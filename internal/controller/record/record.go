// Package record goes from an extension's spec to its revisions, and writes the extension's status.
package record

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/controller/links"
	"github.com/revisor-k8s/revisor/internal/controller/metrics"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/migrate"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/registry"
)

// Reconciler is keyed by extension.
type Reconciler struct {
	// Cache is the manager's, and Client goes to the API server.
	Cache  client.Reader
	Client client.Client
	Config *rest.Config
	Events queue.Events
	Waker  *queue.Waker
	// Sources lacks what each pass fills in: the images, the extensions, the policies, the proxy and the mirrors.
	Sources   extension.Sources
	Links     links.Cached
	Registry  *registry.Client
	Proxies   *proxy.Provider
	Applier   applier.Applier
	Revisions applier.Lister
	Mover     migrate.Mover
	// Grant tells the reconcilers that write which revisions may begin.
	Grant func(extension string, permit extension.Permit)
	// RewriteImages applies the Registry's mirrors to the operators' own images.
	RewriteImages bool

	lifetime context.Context //nolint:containedctx // Pulls outlive the pass that starts them.
	metadata metadata.Interface
	memory   queue.Memory[memory]
	mirrors  liveMirrors
	waiting  atomic.Int32
	// dependents holds the names of the extensions that have requirements, and so must hear of what comes and goes.
	dependents sync.Map
}

type memory struct {
	// written is the extension's resource version after our last write.
	written string
	retry   queue.Retry
	fetcher *fetcher
	risks   extension.RiskMemo
	// values watches the sources of valuesFrom.
	values kube.Watches
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	ext, known := &v1.ClusterExtension{}, r.memory.Of(request.Name)
	if known.fetcher == nil {
		wake := func() { r.Waker.Wake(request.Name) }
		known.fetcher = &fetcher{
			lifetime: r.lifetime, registry: r.Registry, waiting: &r.waiting, wake: wake, jobs: map[string]*queue.Job[answer]{},
		}
		known.values = kube.Watches{Client: r.metadata, Lifetime: r.lifetime, Changed: wake}
	}
	if err := r.Cache.Get(ctx, request.NamespacedName, ext); err != nil {
		known.fetcher.sweep()
		known.values.StopUnused()
		r.memory.Forget(request.Name)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if kube.IsOlder(ext.ResourceVersion, known.written) {
		return reconcile.Result{RequeueAfter: queue.Soon / 10}, nil // Our own write is on its way through the watch.
	}
	again, err := r.run(ctx, ext, known)
	known.written = ext.ResourceVersion
	known.fetcher.sweep()
	switch {
	case err == nil || ext.DeletionTimestamp != nil && apierrors.IsNotFound(err):
		return reconcile.Result{RequeueAfter: again}, nil
	case errors.Is(err, migrate.ErrPaused):
		return reconcile.Result{}, r.setStatus(ctx, ext,
			extension.Interrupted(ext, condition.False(v1.TypeProgressing, v1.ReasonPaused, err.Error())))
	case known.retry.HasLasted() && ext.DeletionTimestamp == nil:
		log.FromContext(ctx).Error(err, "Cannot record the extension")
		// It may be what fails.
		_ = r.setStatus(ctx, ext, extension.Interrupted(ext,
			condition.True(v1.TypeProgressing, v1.ReasonRetrying, err.Error())))
	}
	return reconcile.Result{RequeueAfter: known.retry.Next()}, nil
}

func (r *Reconciler) run(ctx context.Context, ext *v1.ClusterExtension, known *memory) (again time.Duration, err error) {
	proxies, deleted := r.Proxies.Current(), ext.DeletionTimestamp != nil
	if !deleted && !proxies.Loaded {
		return 0, nil
	}
	revisions, err := r.Revisions(ctx, ext.Name)
	if err != nil {
		return 0, err
	}
	if !deleted {
		// A revision without an owner tells an uninstall to keep everything, so none may be left once there can be an
		// uninstall.
		if err := applier.Adopt(ctx, r.Client, ext, revisions); err != nil {
			return 0, err
		}
		if err := kube.Edit(ctx, r.Client, ext, func() { controllerutil.AddFinalizer(ext, v1.TeardownFinalizer) }); err != nil {
			return 0, err
		}
	}
	// While it is on its way from another installer, it has no ordinary pass.
	if moving, err := r.Mover.Move(ctx, ext, revisions); moving || err != nil {
		return 0, err
	}
	if deleted {
		return 0, r.letGo(ctx, ext)
	}
	return r.record(ctx, ext, proxies, known)
}

// letGo hands a deleted extension to the rollout controller. Nothing is recorded after that.
func (r *Reconciler) letGo(ctx context.Context, ext *v1.ClusterExtension) error {
	if extension.IsUninstalling(ext) || !controllerutil.ContainsFinalizer(ext, v1.TeardownFinalizer) {
		return nil
	}
	return kube.SetStatus(ctx, r.Client, ext, &ext.Status, extension.Uninstalling(ext, nil))
}

// record is the ordinary pass.
func (r *Reconciler) record(
	ctx context.Context, ext *v1.ClusterExtension, proxies proxy.State, known *memory,
) (time.Duration, error) {
	history, err := r.Applier.History(ctx, ext)
	if err != nil {
		return 0, err
	}
	var policies v1.ClusterRolloutPolicyList
	if err := r.Cache.List(ctx, &policies, client.UnsafeDisableDeepCopy); err != nil {
		return 0, err
	}
	sources := r.Sources
	sources.Policies, sources.Memo = policy.Read(policies.Items), &known.risks
	sources.Images, sources.Extensions, sources.Proxies = known.fetcher, r.extensionsFor(ext.Name), proxies
	sources.Charts, sources.Links, sources.GetValues = known.fetcher, r.Links, r.valuesReader(&known.values)
	sources.Proxies.Settings = proxies.Settings.WithHostRoots()
	if r.RewriteImages {
		if sources.Mirrors, err = r.mirrors.current(ctx); err != nil {
			return 0, err
		}
	}

	facts := extension.Gather(ctx, sources, ext, history, time.Now())
	known.values.StopUnused()
	decision := extension.Plan(facts)
	// This comes first, since the revisions that follow may push out the only other sign of a failure.
	if err := r.annotate(ctx, ext, extension.Note(facts, history), decision); err != nil {
		return 0, err
	}
	r.Grant(ext.Name, decision.Permit)
	applied, err := r.Applier.Apply(ctx, facts.Request(decision))
	for _, rev := range applied.Created {
		metrics.RevisionCreated(rev)
		r.Events.Normal(ext, rev, "RevisionCreated", "Created revision %d: %s", rev.Spec.Revision,
			rev.Annotations[v1.ChangeCauseAnnotation])
	}
	if kube.IsRace(err) && !known.retry.HasLasted() {
		return 0, err
	}
	facts.Problem = cmp.Or(err, facts.Problem)
	if err := r.setStatus(ctx, ext, extension.Status(facts, decision, applied)); err != nil {
		return 0, err
	}
	if err := r.annotate(ctx, ext, extension.Note(facts, applied.History), decision); err != nil {
		return 0, err
	}
	return nextPass(facts, decision, applied, &known.retry), nil
}

// annotate keeps on the extension what must outlast its status and its revisions.
func (r *Reconciler) annotate(ctx context.Context, ext *v1.ClusterExtension, installed string, decision extension.Decision) error {
	return kube.Edit(ctx, r.Client, ext, func() {
		failures := extension.EncodeFailures(decision.Failures)
		if failures == "" && len(ext.Status.FailedBundles) > 0 {
			failures = "[]" // Without the annotation status would count, and that is not up to date yet.
		}
		wanted := map[string]string{v1.InstalledBundleAnnotation: installed, v1.FailuresAnnotation: failures}
		wanted[v1.OffersAnnotation] = extension.EncodeSightings(decision.Sightings)
		for key, value := range wanted {
			if value == "" {
				delete(ext.Annotations, key)
			} else {
				metav1.SetMetaDataAnnotation(&ext.ObjectMeta, key, value)
			}
		}
	})
}

// nextPass returns when there is more to do that no watch will tell of, or zero.
func nextPass(facts extension.Facts, decision extension.Decision, applied applier.Result, retry *queue.Retry) time.Duration {
	again := applied.Again
	if until := decision.NextEvent(); !until.IsZero() {
		again = queue.Soonest(again, max(time.Until(until), queue.Soon))
	}
	if extension.IsTransient(cmp.Or(facts.Problem, applied.Problem)) ||
		decision.Hold(v1.GateDependencies, v1.GateDependsOn, v1.GateUpgradeable) != nil {
		return queue.Soonest(again, retry.Next())
	}
	if condition.Of(facts.Conditions, v1.TypeIncompatibleWithNextOpenShift).Reason == v1.ReasonRetrying {
		return queue.Soonest(again, retry.Next())
	}
	*retry = queue.Retry{}
	return again
}

// setStatus tells in an Event of a new Progressing, and of Degraded when it turns True for a cause of its own.
func (r *Reconciler) setStatus(ctx context.Context, ext *v1.ClusterExtension, status v1.ClusterExtensionStatus) error {
	before := ext.Status.Conditions
	if err := kube.SetStatus(ctx, r.Client, ext, &ext.Status, status); err != nil {
		return err
	}
	progress, old := condition.Of(status.Conditions, v1.TypeProgressing), condition.Of(before, v1.TypeProgressing)
	switch {
	case progress.Reason == v1.ReasonRollingOut: // RevisionCreated has announced it.
	case old.Reason == progress.Reason && old.Message == progress.Message:
	case extension.NeedsAttention(progress):
		r.Events.Warning(ext, nil, progress.Reason, "%s", progress.Message)
	default:
		r.Events.Normal(ext, nil, progress.Reason, "%s", progress.Message)
	}
	if !extension.NeedsAttention(progress) && meta.IsStatusConditionTrue(status.Conditions, v1.TypeDegraded) &&
		!meta.IsStatusConditionTrue(before, v1.TypeDegraded) {
		r.Events.Warning(ext, nil, v1.TypeDegraded, "%s", condition.Of(status.Conditions, v1.TypeDegraded).Message)
	}
	return nil
}
