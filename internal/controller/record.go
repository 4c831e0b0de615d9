package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	catalogs "github.com/revisor-k8s/revisor/internal/controller/catalog"
	"github.com/revisor-k8s/revisor/internal/controller/metrics"
	"github.com/revisor-k8s/revisor/internal/migrate"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/recipe"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/resolve"
	"github.com/revisor-k8s/revisor/revision"
)

// recordReconciler goes from an extension's source to its revisions. It sets the extension's
// Installed, Progressing, Available, Degraded and UpgradeAvailable, and the conditions of its resolver.
type recordReconciler struct {
	cache        client.Reader
	client       client.Client
	status       statusWriter
	events       eventWriter
	waker        *waker
	uninstalls   *uninstalls
	applier      applier.Applier
	resolvers    map[v1.SourceType]resolve.Resolver
	dependencies *catalogs.Dependencies
	fetcher      *fetcher
	proxies      *proxy.Provider
	certProvider render.CertProvider
	revisions    applier.Lister
	mover        migrate.Mover
	turns        keymutex.KeyMutex
	// busy reports whether rollouts have to queue.
	busy func() bool

	state perExtension[recordState]
}

type recordState struct {
	// written is the extension's resource version after our last write.
	written string
	retry   backoff
	failure failure
}

func (r *recordReconciler) setup(mgr manager.Manager, store *applier.Store) error {
	observe := func(secret client.Object, q queue, tell func(metav1.Object)) {
		tell(secret)
		q.Add(requestFor(secret.GetLabels()[v1.OwnerNameLabel]))
	}
	return builder.ControllerManagedBy(mgr).Named("record").WithOptions(controllerOptions()).
		For(&v1.ClusterExtension{}).
		Watches(&v1.ClusterExtensionRevision{}, enqueueOwner()).
		WatchesMetadata(&corev1.Secret{}, handler.Funcs{
			CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { observe(e.Object, q, store.Observe) },
			UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { observe(e.ObjectNew, q, store.Observe) },
			DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { observe(e.Object, q, store.ObserveDeletion) },
		}).
		WatchesRawSource(r.waker.source()).
		Complete(takingTurns(r.turns, r))
}

// wakeAll queues every extension.
func (r *recordReconciler) wakeAll(ctx context.Context) {
	var list v1.ClusterExtensionList
	// This fails only before the controller has started, which queues them all anyway.
	_ = r.cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		r.waker.wakeLast(list.Items[i].Name)
	}
}

func (r *recordReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	extension := &v1.ClusterExtension{}
	if err := r.cache.Get(ctx, request.NamespacedName, extension); apierrors.IsNotFound(err) {
		r.fetcher.sweep(request.Name)
		r.dependencies.Forget(request.Name)
		r.state.forget(request.Name)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	state := r.state.of(extension.Name)
	if isBefore(extension.ResourceVersion, state.written) {
		return reconcile.Result{}, nil // Our own write is on its way through the watch.
	}
	defer func() { state.written = extension.ResourceVersion }()
	defer r.fetcher.sweep(extension.Name)

	if extension.DeletionTimestamp != nil {
		if moving, err := r.moveIn(ctx, extension); moving || err != nil {
			return quietly(reconcile.Result{}, err)
		}
		return quietly(r.finalize(ctx, extension))
	}
	return quietly(r.record(ctx, extension, state))
}

func (r *recordReconciler) record(ctx context.Context, extension *v1.ClusterExtension, state *recordState) (reconcile.Result, error) {
	proxies := r.proxies.Current()
	if !proxies.Loaded {
		return reconcile.Result{}, nil
	}
	if err := r.editMetadata(ctx, extension, func() { controllerutil.AddFinalizer(extension, v1.TeardownFinalizer) }); err != nil {
		return reconcile.Result{}, err
	}
	if moving, err := r.moveIn(ctx, extension); moving || err != nil {
		return r.holdUp(ctx, extension, state, err)
	}
	history, err := r.applier.History(ctx, extension)
	if err != nil {
		return r.holdUp(ctx, extension, state, err)
	}

	request, facts := r.prepare(ctx, extension, history, proxies)
	facts.outcome, err = r.applier.Apply(ctx, request)
	for _, rev := range facts.outcome.Created {
		metrics.RevisionCreated(rev)
		r.events.normal(extension, rev, "RevisionCreated", "Created revision %d: %s", rev.Spec.Revision, rev.Annotations[v1.ChangeCauseAnnotation])
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return reconcile.Result{}, err
	}
	facts.problem = state.failure.steady(cmp.Or(err, facts.problem, facts.outcome.Problem), extension.Generation)

	status := extensionStatus(extension, facts)
	if len(extension.Status.Conditions) == 0 && saysOnlyStarting(status, facts.outcome.History) && r.busy() {
		return reconcile.Result{RequeueAfter: slowestRetry}, nil // No old status misleads meanwhile, and the write would delay the queue.
	}
	if err := r.writeStatus(ctx, extension, status); err != nil {
		return reconcile.Result{}, err
	}
	if installed := resolve.BundleOf(facts.outcome.History.Installed()); installed != nil {
		note := func() {
			metav1.SetMetaDataAnnotation(&extension.ObjectMeta, v1.InstalledBundleAnnotation, installed.Note())
		}
		if err := r.editMetadata(ctx, extension, note); err != nil {
			return reconcile.Result{}, err
		}
	}
	if facts.problem == nil || reasonFor(facts.problem) != v1.ReasonRetrying {
		state.retry = 0
		return reconcile.Result{RequeueAfter: facts.outcome.Again}, nil
	}
	return reconcile.Result{RequeueAfter: state.retry.next()}, nil
}

// prepare works out what the spec asks for. What it cannot work out is left out of the request, and is the facts' problem.
func (r *recordReconciler) prepare(
	ctx context.Context, extension *v1.ClusterExtension, history revision.History, proxies proxy.State,
) (applier.Request, extensionFacts) {
	known := resolve.KnownOf(extension, history)
	certProvider, providerErr := r.certProviderOf(extension)
	request := applier.Request{
		Extension: extension, History: history, FreezeProxy: proxies.Frozen != "",
		Renderer: boundedRenderer{decoding: r.fetcher.decoding, Renderer: recipe.Renderer{
			Namespace: extension.Spec.Namespace, Settings: proxies.Settings, CertProvider: certProvider,
			Fetch: func(ctx context.Context, image string) ([]byte, error) {
				return r.fetcher.pull(ctx, extension.Name, image)
			},
		}},
	}
	if installed := known.Installed; installed != nil {
		request.Installed = &applier.Bundle{Image: installed.Image, Reference: installed.Reference, Catalog: installed.Catalog}
	}

	facts := extensionFacts{frozen: proxies.Frozen}
	var configErr, sourceErr error
	request.Config, configErr = recipe.ConfigOf(extension)
	facts.resolved, sourceErr = r.resolvers[extension.Spec.Source.SourceType].Resolve(ctx, extension, known)
	facts.resolved.Warnings = append(facts.resolved.Warnings, r.dependencies.Warnings(ctx, extension.Name, history.Running())...)
	if extension.Spec.Rollout.PinnedRevision != 0 {
		return request, facts // The pinned revision's bundle and config run, whatever the spec's are.
	}
	if kept := migrate.Kept(extension, history); kept != nil {
		facts.resolved.Bundle, sourceErr = *kept, nil
	}
	if sourceErr == nil {
		request.Bundle, sourceErr = r.pin(ctx, extension.Name, &facts.resolved, known)
	}
	if sourceErr == nil {
		if sourceErr = r.dependencies.Admit(ctx, request, &facts.resolved); sourceErr != nil {
			request.Bundle = nil
		}
	}
	request.Resolving = errors.Is(sourceErr, applier.ErrPulling)
	facts.problem = cmp.Or(providerErr, configErr, sourceErr)
	return request, facts
}

// pin finds the digest of a resolved bundle. If only a poll fails, the last digest stays, with a warning.
func (r *recordReconciler) pin(ctx context.Context, extension string, resolved *resolve.Result, known resolve.Known) (*applier.Bundle, error) {
	chosen := resolved.Bundle
	if chosen.Image == "" {
		var err error
		chosen.Image, err = r.fetcher.pin(ctx, extension, chosen.Reference, known.ImageOf(chosen.Reference), resolved.Poll)
		if chosen.Image == "" {
			return nil, err
		}
		if err != nil && !errors.Is(err, applier.ErrPulling) {
			resolved.Warnings = append(slices.Clip(resolved.Warnings), fmt.Sprintf("polling for a new image: %v", err))
		}
	}
	return &applier.Bundle{Image: chosen.Image, Reference: chosen.Reference, Catalog: chosen.Catalog}, nil
}

// editMetadata writes what edit changes in the extension, if anything.
func (r *recordReconciler) editMetadata(ctx context.Context, extension *v1.ClusterExtension, edit func()) error {
	before := extension.DeepCopy()
	edit()
	if equality.Semantic.DeepEqual(before.ObjectMeta, extension.ObjectMeta) {
		return nil
	}
	return r.client.Patch(ctx, extension, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func (r *recordReconciler) writeStatus(ctx context.Context, extension *v1.ClusterExtension, status v1.ClusterExtensionStatus) error {
	before := extension.Status
	if equality.Semantic.DeepEqual(before, status) {
		return nil
	}
	if err := r.status.setExtension(ctx, extension, status); err != nil {
		return fmt.Errorf("writing the extension's status: %w", err)
	}
	r.events.statusChanged(extension, before)
	return nil
}

// boundedRenderer makes renders wait their turn.
type boundedRenderer struct {
	applier.Renderer
	decoding decodingTurns
}

func (b boundedRenderer) Render(ctx context.Context, bundle []byte, config applier.Config) (applier.Rendered, error) {
	done, err := b.decoding.await(ctx, len(bundle))
	if err != nil {
		return applier.Rendered{}, err
	}
	defer done()
	return b.Renderer.Render(ctx, bundle, config)
}
