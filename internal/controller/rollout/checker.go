package rollout

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/budget"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	// Checks that take slowCheck show in status, and let older revisions have their turn.
	slowCheck    = 10 * time.Second
	checkTimeout = 10 * time.Minute
)

var errSlowCheck = errors.New("the checks are still running; a webhook may hang, a CRD may have many objects, or other large bundles may be ahead")

// checker gives each new revision its verdict. It is keyed by revision.
type checker struct {
	Options
	waker  queue.Waker
	memory queue.Memory[attempts]
}

// attempts paces the checks that failed, and those that came to no verdict.
type attempts struct {
	failed, undecided queue.Retry
	// migrating is the extension's name while the revision waits for a storage migration.
	migrating string
}

func (c *checker) setup(mgr manager.Manager) error {
	candidates := func(ctx context.Context, extension string, below int64) (requests []reconcile.Request) {
		history, _ := c.Revisions(ctx, extension) // This fails only before the controller has started.
		for _, rev := range history.Candidates() {
			if rev.Spec.Revision < below {
				requests = append(requests, queue.Request(rev.Name))
			}
		}
		return requests
	}
	c.Permits.changed = func(extension string) { c.waker.Add(0, candidates(context.Background(), extension, math.MaxInt64)...) }
	verdict := func(rev *v1.ClusterExtensionRevision) metav1.ConditionStatus {
		return condition.Of(rev.Status.Conditions, v1.TypeValidated).Status
	}
	return builder.ControllerManagedBy(mgr).Named("checks").WithOptions(queue.Options()).
		For(&v1.ClusterExtensionRevision{}, queue.Updates(func(before, after *v1.ClusterExtensionRevision) bool {
			return before.Generation != after.Generation || verdict(before) != "" && verdict(after) == ""
		})).
		Watches(&v1.ClusterExtensionRevision{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
			newer, _ := object.(*v1.ClusterExtensionRevision)
			return candidates(ctx, newer.Labels[v1.OwnerNameLabel], newer.Spec.Revision)
		}), queue.Updates(func(before, after *v1.ClusterExtensionRevision) bool {
			return before.Generation != after.Generation || verdict(before) != verdict(after)
		})).
		WatchesRawSource(c.waker.Source()).
		Complete(c)
}

// subject is a revision whose turn it is to be checked.
type subject struct {
	ext            *v1.ClusterExtension
	rev, installed *v1.ClusterExtensionRevision
	permit         extension.Permit
	// hasPassed is true if its status says so already, since it has only been recalled.
	hasPassed bool
	history   revision.History
	// noted is the baseline for its verification, or nil. It is set once the checks have passed.
	noted *v1.Verification
}

func (s *subject) checkedStatus(findings engine.Findings) revisionStatus {
	status := checkedStatus(s.rev, findings, time.Now())
	status.Verification = s.noted
	return status
}

// due returns nil unless the revision is a candidate that every gate lets through, and all newer ones have had their turn.
func (c *checker) due(ctx context.Context, name client.ObjectKey) *subject {
	s := &subject{ext: &v1.ClusterExtension{}, rev: &v1.ClusterExtensionRevision{}}
	// Only what does not exist is missing from a cache.
	if c.Cache.Get(ctx, name, s.rev) != nil || revision.IsArchived(s.rev) || revision.HasSucceeded(s.rev) ||
		c.Cache.Get(ctx, client.ObjectKey{Name: s.rev.Labels[v1.OwnerNameLabel]}, s.ext) != nil ||
		s.ext.DeletionTimestamp != nil {
		return nil
	}
	history, _ := c.Revisions(ctx, s.ext.Name)
	s.permit = c.Permits.of(s.ext.Name).granted
	for _, rev := range slices.Backward(history.Candidates()) {
		switch {
		case revision.IsPending(rev) || !s.permit.Allows(s.ext, rev, time.Now()):
		case rev.Name == name.Name:
			s.hasPassed = revision.HasBegun(s.rev)
			s.rev, s.installed, s.history = rev, history.Installed(), history
			return s
		case meta.FindStatusCondition(rev.Status.Conditions, v1.TypeValidated) == nil:
			return nil
		}
	}
	return nil
}

func (c *checker) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	s := c.due(ctx, request.NamespacedName)
	tried := c.memory.Of(request.Name)
	if s == nil {
		c.Migrations.stop(tried.migrating)
		c.memory.Forget(request.Name)
		return reconcile.Result{}, nil
	}
	findings, err := c.check(ctx, s)
	if errors.Is(err, applier.ErrMigrating) {
		tried.migrating = s.ext.Name
		_ = c.setStatus(ctx, s.rev, migratingStatus(s.rev, err)) // The next poll writes it again.
		return reconcile.Result{RequeueAfter: migrationPoll}, nil
	}
	tried.migrating = ""
	if err == nil && len(findings.Faults) == 0 {
		// The checks may have taken long. Whatever opens the gates again also brings another pass.
		again := c.due(ctx, request.NamespacedName)
		if again == nil || again.ext.Generation != s.ext.Generation {
			return reconcile.Result{RequeueAfter: queue.Soon}, nil
		}
		if again.hasPassed && !equality.Semantic.DeepEqual(s.noted, s.rev.Status.Verification) {
			// The end of its recall lets it write, and so the new baseline must be in place.
			if c.setStatus(ctx, s.rev, s.checkedStatus(findings)) != nil {
				return reconcile.Result{RequeueAfter: tried.undecided.Next()}, nil
			}
		}
		c.Permits.use(s.ext.Name, s.rev, again.permit)
		if again.hasPassed {
			c.memory.Forget(request.Name)
			return reconcile.Result{}, nil
		}
	}
	if err == nil {
		// This write comes before the first to any object. It fails if the revision was archived meanwhile.
		err = c.setStatus(ctx, s.rev, s.checkedStatus(findings))
	}
	switch {
	case err == nil && len(findings.Faults) == 0:
		c.memory.Forget(request.Name)
		return reconcile.Result{}, nil
	case err == nil:
		tried.undecided = queue.Retry{}
		return reconcile.Result{RequeueAfter: tried.failed.Next()}, nil
	case tried.undecided.HasLasted() && c.setStatus(ctx, s.rev, uncheckedStatus(s.rev, err, time.Now())) != nil:
		c.Events.Warning(s.ext, s.rev, v1.ReasonRetrying, "%v", err)
	}
	return reconcile.Result{RequeueAfter: tried.undecided.Next()}, nil
}

// check runs the checks. If they are slow it says so, and it ends them when the revision is no longer due.
func (c *checker) check(ctx context.Context, s *subject) (findings engine.Findings, err error) {
	checking, stop := context.WithTimeout(ctx, checkTimeout)
	defer stop()
	done, unchanging := make(chan struct{}), s.rev.DeepCopy()
	history := s.history.Except(revision.History{s.rev}.Has) // Its status may be written meanwhile.
	go func() {
		defer close(done)
		var share budget.Share
		defer share.Release()
		if err = share.Need(checking, budget.WeightOf(unchanging)); err == nil {
			findings, err = c.Migrations.Check(checking, s.ext, extension.ToRollOut(s.ext, unchanging), s.installed)
		}
		if err == nil && len(findings.Faults) == 0 {
			s.noted, err = c.Verifier.note(checking, extension.ChangeTo(s.ext, history, unchanging))
		}
	}()
	for {
		select {
		case <-done:
			return findings, err
		case <-time.After(slowCheck):
			if c.due(ctx, client.ObjectKeyFromObject(s.rev)) == nil {
				stop()
			} else if meta.FindStatusCondition(s.rev.Status.Conditions, v1.TypeValidated) == nil {
				_ = c.setStatus(ctx, s.rev, uncheckedStatus(s.rev, errSlowCheck, time.Now())) // The verdict follows anyway.
			}
		}
	}
}
