package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/controller/metrics"
	"github.com/revisor-k8s/revisor/internal/helm"
	"github.com/revisor-k8s/revisor/revision"
)

// checkTimeout keeps a check that hangs from holding up drift repair for good.
const checkTimeout = 2 * time.Minute

// rolloutReconciler goes from an extension's revisions to its objects.
// It sets the revisions' Validated, Progressing, Available, Degraded and Succeeded.
type rolloutReconciler struct {
	cache      client.Reader
	client     client.Client
	status     statusWriter
	events     eventWriter
	waker      *waker
	uninstalls *uninstalls
	revisions  applier.Lister
	engine     *rollout.Engine
	wakeRecord func(extension string)
	// releases and turns are nil unless the Helm applier is in use.
	releases *helm.Releases
	turns    keymutex.KeyMutex

	state perExtension[rolloutState]
}

type rolloutState struct {
	// written is the resource versions of the revisions as the last pass left them.
	written map[types.UID]string
	retry   backoff

	// Checks that fail are repeated at nextCheck, or when the spec changes, and not on every event.
	nextCheck         time.Time
	checkRetry        backoff
	checkedGeneration int64
	obstacles         []v1.ObjectIdentity

	pacing pacing
	// began is the start of the last checks that passed. Status has the time only to the second.
	began time.Time
}

func (r *rolloutReconciler) setup(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("rollout").WithOptions(controllerOptions()).
		For(&v1.ClusterExtension{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1.ClusterExtensionRevision{}, enqueueOwner()).
		WatchesRawSource(r.waker.source()).
		Complete(takingTurns(r.turns, r))
}

func (r *rolloutReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	extension := &v1.ClusterExtension{}
	if err := r.cache.Get(ctx, request.NamespacedName, extension); apierrors.IsNotFound(err) {
		r.engine.Forget(request.Name)
		r.state.forget(request.Name)
		r.uninstalls.forget(request.Name)
		metrics.Forget(request.Name)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	state := r.state.of(extension.Name)
	if extension.DeletionTimestamp != nil {
		return quietly(r.tearDown(ctx, extension, state))
	}

	history, err := r.revisions(ctx, extension.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	// Acting on a verdict older than our own could enforce a revision that has been replaced.
	if slices.ContainsFunc(history, func(rev *v1.ClusterExtensionRevision) bool {
		return isBefore(rev.ResourceVersion, state.written[rev.UID])
	}) {
		return reconcile.Result{}, nil
	}
	p := &rolloutPass{rolloutReconciler: r, extension: extension, history: history, state: state}
	err = p.run(ctx)
	state.written = map[types.UID]string{}
	for _, rev := range history {
		state.written[rev.UID] = rev.ResourceVersion
	}
	return quietly(reconcile.Result{RequeueAfter: p.again}, err)
}

// rolloutPass is one reconcile of one extension. Its history follows its writes.
type rolloutPass struct {
	*rolloutReconciler
	extension *v1.ClusterExtension
	history   revision.History
	state     *rolloutState
	again     time.Duration
}

func (p *rolloutPass) run(ctx context.Context) error {
	if p.extension.Spec.Rollout.Paused {
		return p.observePaused(ctx)
	}
	if err := p.checkCandidates(ctx); err != nil {
		return err
	}
	// A revision without a key only says what another installer left running.
	if running := p.history.Running(); running != nil && revision.HasKey(running) {
		if err := p.enforce(ctx, running); err != nil {
			return err
		}
	}
	for _, rev := range p.history {
		if deadline := deadlineOf(rev); !deadline.IsZero() && time.Until(deadline) > 0 {
			p.againIn(time.Until(deadline))
		}
		var err error
		if revision.IsArchived(rev) {
			err = p.writeStatus(ctx, rev, archivedStatus(rev))
		} else if revision.IsPending(rev) {
			err = p.writeStatus(ctx, rev, pendingStatus(rev))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *rolloutPass) againIn(delay time.Duration) {
	p.again = soonest(p.again, max(delay, time.Millisecond))
}

// checkCandidates checks the active revisions above the running one, newest first, until one passes.
func (p *rolloutPass) checkCandidates(ctx context.Context) error {
	state := p.state
	due := !time.Now().Before(state.nextCheck) || state.checkedGeneration != p.extension.Generation
	candidates := slices.DeleteFunc(p.history.Candidates(), needsNoChecks)
	if len(candidates) == 0 || due {
		state.obstacles = nil
	}
	if len(candidates) == 0 {
		state.checkRetry = 0
		return nil
	}
	for _, rev := range slices.Backward(candidates) {
		if !due && meta.IsStatusConditionFalse(rev.Status.Conditions, v1.TypeValidated) {
			continue
		}
		began := time.Now()
		findings, err := p.check(ctx, rev)
		state.checkedGeneration, state.nextCheck = p.extension.Generation, time.Now().Add(state.checkRetry.next())
		if err != nil && time.Duration(state.checkRetry) < settleTime {
			break // An older candidate must not run only because the API server stumbled over this one.
		}
		if err != nil {
			findings.Faults = []string{err.Error()}
		}
		// This write comes before the first to any object. It fails if the revision was archived meanwhile.
		if err := p.writeStatus(ctx, rev, checkedStatus(rev, findings, time.Now())); err != nil {
			return err
		}
		state.obstacles = append(state.obstacles, findings.Obstacles...)
		if len(findings.Faults) == 0 {
			state.began = began
			break
		}
	}
	if slices.ContainsFunc(p.history.Candidates(), func(rev *v1.ClusterExtensionRevision) bool { return !needsNoChecks(rev) }) {
		p.againIn(time.Until(state.nextCheck))
	} else {
		state.obstacles = nil
	}
	return nil
}

func needsNoChecks(rev *v1.ClusterExtensionRevision) bool {
	return revision.IsPending(rev) || !revision.HasKey(rev)
}

func (p *rolloutPass) check(ctx context.Context, rev *v1.ClusterExtensionRevision) (rollout.Findings, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return p.engine.Check(ctx, p.extension, rev)
}

func (p *rolloutPass) enforce(ctx context.Context, running *v1.ClusterExtensionRevision) error {
	report, err := p.engine.Enforce(ctx, p.extension, running, p.state.obstacles)
	if err != nil {
		return err
	}
	if len(report.Repaired) > 0 {
		metrics.Repaired(p.extension.Name, report.Repaired)
		p.events.warning(p.extension, running, "DriftRepaired", "Repaired %s", strings.Join(linesOf(report.Repaired), ", "))
	}
	if report.ObstacleGone {
		p.state.nextCheck = time.Time{}
		p.againIn(0)
	}
	worthWriting := p.isWorthWriting(ctx, running, &report)
	if report.Retry {
		p.againIn(p.state.retry.next())
	} else {
		p.state.retry = 0
	}
	if !worthWriting {
		return nil
	}
	hadSucceeded := revision.HasSucceeded(running)
	if err := p.writeStatus(ctx, running, enforcedStatus(running, report, time.Now())); err != nil {
		return err
	}
	if report.Complete && !hadSucceeded {
		validated := meta.FindStatusCondition(running.Status.Conditions, v1.TypeValidated)
		metrics.RolledOut(running, time.Since(cmp.Or(p.state.began, validated.LastTransitionTime.Time)))
	}
	if isFinished(report) {
		return p.archiveBefore(ctx, running)
	}
	if installed := p.history.Installed(); installed != nil && installed != running {
		return p.inspect(ctx, installed)
	}
	return nil
}

func (p *rolloutPass) archiveBefore(ctx context.Context, running *v1.ClusterExtensionRevision) error {
	for _, rev := range p.history.Live() {
		if rev.Spec.Revision < running.Spec.Revision {
			if err := applier.Archive(ctx, p.client, rev); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

func (p *rolloutPass) inspect(ctx context.Context, installed *v1.ClusterExtensionRevision) error {
	report, err := p.engine.Inspect(ctx, p.extension, installed)
	if err != nil {
		return err
	}
	p.engine.Explain(ctx, &report)
	return p.writeStatus(ctx, installed, inspectedStatus(installed, report))
}

// observePaused writes no object. It stops the deadline's clock, and keeps Available true to life.
func (p *rolloutPass) observePaused(ctx context.Context) error {
	for _, rev := range p.history.Live() {
		if !revision.IsPending(rev) && !revision.HasSucceeded(rev) {
			if err := p.writeStatus(ctx, rev, pausedStatus(rev)); err != nil {
				return err
			}
		}
	}
	if installed := p.history.Installed(); installed != nil {
		return p.inspect(ctx, installed)
	}
	return nil
}

func (p *rolloutPass) writeStatus(ctx context.Context, rev *v1.ClusterExtensionRevision, status revisionStatus) error {
	if equality.Semantic.DeepEqual(rev.Status, status) {
		return nil
	}
	if err := p.status.setRevision(ctx, rev, status); err != nil {
		if revision.IsArchived(rev) && apierrors.IsNotFound(err) {
			return nil // Retention got there first.
		}
		return fmt.Errorf("writing the status of revision %s: %w", rev.Name, err)
	}
	return nil
}
