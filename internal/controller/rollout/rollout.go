// Package rollout goes from revisions to objects. One reconciler checks each new revision, and another enforces the
// running one, so that a check which hangs delays no repair. They write the revisions' status: Validated, Progressing,
// Available, Degraded, Stalled and Succeeded, and the watch that follows a rollout.
package rollout

import (
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/controller/links"
	"github.com/revisor-k8s/revisor/internal/controller/metrics"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/helm"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// Options are what the reconcilers work with.
type Options struct {
	// Cache is the manager's, and Client goes to the API server.
	Cache     client.Reader
	Client    client.Client
	Events    queue.Events
	Engine    *engine.Engine
	Revisions applier.Lister
	Permits   *Permits
	Links     links.Cached
	// Verify asks the signature policy about a revision whose bundle has not run.
	Verify func(context.Context, *v1.ClusterExtension, *v1.ClusterExtensionRevision) error
	// Verifier reads custom resources, for spec.rollout.verify.
	Verifier *Verifier
	// Migrations runs the Engine's checks, and the storage migrations that they call for.
	Migrations *Migrations
	// Applier removes an uninstalled extension's record. Releases is nil unless that may be a Helm release.
	Applier  applier.Applier
	Releases *helm.Releases
}

// Setup adds both controllers to mgr. waker is for the one that enforces.
func Setup(mgr manager.Manager, options Options, waker *queue.Waker) error {
	checks := &checker{Options: options}
	if err := checks.setup(mgr); err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).Named("rollout").WithOptions(queue.Options()).
		For(&v1.ClusterExtension{}, queue.Updates(func(before, after *v1.ClusterExtension) bool {
			return before.Generation != after.Generation ||
				before.Annotations[v1.RetryHookAnnotation] != after.Annotations[v1.RetryHookAnnotation] ||
				extension.IsUninstalling(before) != extension.IsUninstalling(after)
		})).
		Watches(&v1.ClusterExtensionRevision{}, queue.Owner(), queue.Updates(func(before, after *v1.ClusterExtensionRevision) bool {
			// A failure's text can differ each time, and must not cut its backoff short.
			return before.Generation != after.Generation || !maps.Equal(before.Annotations, after.Annotations) ||
				!condition.SameState(before.Status.Conditions, after.Status.Conditions)
		})).
		Watches(options.Links.Neighbours()).
		WatchesRawSource(waker.Source()).
		Complete(&reconciler{Options: options, recheck: checks.waker.WakeFirst})
}

// reconciler enforces. It is keyed by extension.
type reconciler struct {
	Options
	recheck func(name string)
	memory  queue.Memory[memory]
}

type memory struct {
	progress
	// versions is the resource versions of the revisions as the last pass left them.
	versions map[types.UID]string
	// deleted is the revisions that a write has found gone, while the cache still lists them.
	deleted   map[types.UID]bool
	obstacles obstacles
	// failure is why the last pass ended early.
	failure  error
	failures queue.Retry
	// uninstalling is the extension whose uninstall has begun. keepRecord is true if nothing else is to be deleted.
	uninstalling types.UID
	keepRecord   bool
	// departing has the delete hooks that an uninstall would run, or is nil.
	departing *v1.ClusterExtensionRevision
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	ext := &v1.ClusterExtension{}
	if err := r.Cache.Get(ctx, request.NamespacedName, ext); err != nil {
		r.Engine.Forget(request.Name)
		r.Migrations.stop(request.Name)
		r.memory.Forget(request.Name)
		r.Permits.forget(request.Name)
		metrics.Forget(request.Name)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	known, step := r.memory.Of(ext.Name), r.rollOut
	if ext.DeletionTimestamp != nil {
		step = r.uninstall
	}
	again, err := step(ctx, ext, known)
	known.failure = nil
	if err == nil {
		known.failures = queue.Retry{}
		return reconcile.Result{RequeueAfter: again}, nil
	}
	if known.failures.HasLasted() {
		known.failure = err
		log.FromContext(ctx).Error(err, "Cannot roll out the extension")
		r.Events.Warning(ext, nil, v1.ReasonRetrying, "%v", err) // Status may be what cannot be written.
	}
	return reconcile.Result{RequeueAfter: known.failures.Next()}, nil
}

func (r *reconciler) rollOut(ctx context.Context, ext *v1.ClusterExtension, known *memory) (time.Duration, error) {
	history, err := r.Revisions(ctx, ext.Name)
	if err != nil {
		return 0, err
	}
	if slices.ContainsFunc(history, func(rev *v1.ClusterExtensionRevision) bool {
		return kube.IsOlder(rev.ResourceVersion, known.versions[rev.UID])
	}) {
		return queue.Soon / 10, nil // Our own write is on its way through the watch.
	}
	defer func() {
		known.versions = map[types.UID]string{}
		for _, rev := range history {
			known.versions[rev.UID] = rev.ResourceVersion
		}
	}()
	if running := history.Running(); running != nil && engine.TracksHooks(ext, running, history.Installed()) {
		if err := r.reread(ctx, ext); err != nil || ext.DeletionTimestamp != nil {
			return 0, err
		}
	}
	defer func() { _ = r.noteDeleteHooks(ctx, ext, history, known) }() // The uninstall tries again, and says what fails.
	p := &pass{
		Options: r.Options, ext: ext, history: history, progress: &known.progress, failure: known.failure,
		setStatus: r.setStatus,
	}
	if err := p.recall(ctx); err != nil {
		return 0, err
	}
	known.obstacles = known.obstacles.updated(history, r.Permits.of(ext.Name).granted.Contents)
	p.obstacles = slices.Concat(slices.Collect(maps.Values(known.obstacles))...)
	report, err := p.run(ctx)
	if err != nil || ext.Spec.Rollout.Paused {
		return p.again, err
	}
	if report.ObstacleGone {
		for _, candidate := range history.Candidates() {
			r.recheck(candidate.Name)
		}
	}
	return p.again, r.retire(ctx, ext, history, isFinished(report), known)
}

// retire archives what the running revision has replaced, and gives a status to the revisions that are not enforced.
func (r *reconciler) retire(
	ctx context.Context, ext *v1.ClusterExtension, history revision.History, finished bool, known *memory,
) error {
	running, superseded := history.Running(), revision.Superseded(history)
	deleted := known.deleted
	known.deleted = map[types.UID]bool{}
	for _, rev := range history {
		if deleted[rev.UID] {
			known.deleted[rev.UID] = true
			continue
		}
		var err error
		isReplaced := finished && !revision.IsArchived(rev) && rev.Spec.Revision < running.Spec.Revision
		if isReplaced || superseded.Has(rev) {
			err = applier.Archive(ctx, r.Client, ext, rev)
		}
		if err == nil && revision.IsArchived(rev) {
			err = r.setStatus(ctx, rev, archivedStatus(rev))
		} else if err == nil && revision.IsPending(rev) {
			err = r.setStatus(ctx, rev, pendingStatus(rev))
		}
		if apierrors.IsNotFound(err) { // Retention has got there first.
			known.deleted[rev.UID] = true
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (o Options) setStatus(ctx context.Context, rev *v1.ClusterExtensionRevision, status revisionStatus) error {
	return kube.SetStatus(ctx, o.Client, rev, &rev.Status, status)
}
