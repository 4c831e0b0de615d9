package steps

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
)

const (
	// markerOwner is an extension that does not exist, so a pass over it does nothing.
	markerOwner = "idleness-marker"
	// quietRounds is two, since what one queue hands to another may come after the first round's marker.
	quietRounds = 2
)

// activity counts what the controller has done so far.
type activity struct {
	// records and rollouts are the passes that the two main queues have finished.
	records, rollouts float64
	// requests are those to the API server and to the registry.
	requests float64
}

// awaitIdle waits until a step can tell that something did not happen: status speaks of every spec, and markers have
// gone through the controller's watch and queues while it made no request. The wait thus grows with the machine's load.
// A retry that is scheduled for later does not count as work.
func (w *world) awaitIdle() error {
	if w.controller == nil {
		return errors.New("no controller has been started")
	}
	if w.controller.stopped {
		return nil // A step expected its end. Any other exit is an error below.
	}
	quiet := 0
	return w.eventually(func() error {
		for ; quiet < quietRounds; quiet++ {
			if err := w.quietRound(); err != nil {
				quiet = 0
				return err
			}
		}
		return nil
	})
}

// awaitIdleIfRunning is for steps that also make sense before the controller starts.
func (w *world) awaitIdleIfRunning() error {
	if w.controller == nil {
		return nil
	}
	return w.awaitIdle()
}

func (w *world) quietRound() error {
	before, err := w.awaitEmptyQueues(nil)
	if err != nil {
		return err
	}
	if err := w.statusIsCurrent(); err != nil {
		return err
	}
	marker := &revisorv1.ClusterExtensionRevision{
		ObjectMeta: metav1.ObjectMeta{GenerateName: markerOwner + "-", Labels: revisorv1.OwnerLabels(markerOwner)},
		Spec:       revisorv1.ClusterExtensionRevisionSpec{Revision: 1, LifecycleState: revisorv1.LifecycleStateArchived, Phases: []revisorv1.Phase{}},
	}
	if err := w.client.Create(w.ctx, marker); err != nil {
		return err
	}
	created, err := w.awaitEmptyQueues(&before)
	if err := errors.Join(err, w.eventually(func() error { return client.IgnoreNotFound(w.client.Delete(w.ctx, marker)) })); err != nil {
		return err
	}
	after, err := w.awaitEmptyQueues(&created)
	if err == nil && after.requests != before.requests {
		err = fmt.Errorf("the controller is still busy, after %v requests", after.requests)
	}
	return err
}

// awaitEmptyQueues waits until no work is queued or in hand, and both main queues have made a pass since an earlier look.
func (w *world) awaitEmptyQueues(since *activity) (now activity, err error) {
	err = w.eventually(func() error {
		metrics, err := w.controller.metrics(w.ctx, "controller_runtime_reconcile_time_seconds",
			"controller_runtime_active_workers", "workqueue_depth", "rest_client_requests_total")
		if w.controller.Exited() {
			return finalError{fmt.Errorf("the controller has exited, with code %d", w.controller.ExitCode())}
		}
		if err != nil {
			return err
		}
		now = activity{
			records:  metrics[`controller_runtime_reconcile_time_seconds_count{controller="record"}`],
			rollouts: metrics[`controller_runtime_reconcile_time_seconds_count{controller="rollout"}`],
			requests: metrics["rest_client_requests_total"] + float64(w.registry.Requests()),
		}
		switch work := metrics["workqueue_depth"] + metrics["controller_runtime_active_workers"]; {
		case metrics["rest_client_requests_total"] == 0:
			return errors.New("the controller's metrics count no request")
		case work > 0:
			return fmt.Errorf("the controller has %v items of work", work)
		case since != nil && (now.records == since.records || now.rollouts == since.rollouts):
			return errors.New("the controller has not reacted to a revision")
		}
		return nil
	})
	return now, err
}

func (w *world) statusIsCurrent() error {
	var extensions revisorv1.ClusterExtensionList
	if err := w.client.List(w.ctx, &extensions); err != nil && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
		return err
	}
	for _, e := range extensions.Items {
		progressing := meta.FindStatusCondition(e.Status.Conditions, revisorv1.TypeProgressing)
		if e.DeletionTimestamp == nil && (progressing == nil || progressing.ObservedGeneration != e.Generation) {
			return fmt.Errorf("the status of %s does not speak of generation %d yet", e.Name, e.Generation)
		}
	}
	return nil
}
