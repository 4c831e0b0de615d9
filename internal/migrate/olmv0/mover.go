package olmv0

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// Mover carries out records.
type Mover struct {
	Client client.Client
	Guard  *guard.Guard
	// Namespace is Revisor's.
	Namespace string
	// Timeout bounds each wait. Zero is for ever.
	Timeout time.Duration
	// Follow returns when an extension has rolled out, or has failed to.
	Follow func(*v1.ClusterExtension) error
	// Did tells of a step that is complete, and Waits of what one has been waiting for.
	Did, Waits func(what string)
}

// A step is taken in one stage, and writes nothing if it has been taken before.
type step struct {
	stage Stage
	// did is empty for one that is not worth a word.
	did string
	do  func(context.Context, *Record) error
}

func (m *Mover) take(ctx context.Context, r *Record, steps []step) error {
	for _, s := range steps {
		if s.stage != r.Stage {
			continue
		}
		if err := s.do(ctx, r); err != nil {
			return err
		}
		if s.did != "" {
			m.Did(s.did)
		}
	}
	return nil
}

func (m *Mover) reach(stage Stage) func(context.Context, *Record) error {
	return func(ctx context.Context, r *Record) error { return m.save(ctx, r, stage) }
}

const (
	pollInterval = 100 * time.Millisecond
	// quietWait is how long a wait goes on before it is told of.
	quietWait = 2 * time.Second
)

// await calls check until that says it waits for nothing.
func (m *Mover) await(ctx context.Context, check func() (waitsFor string, err error)) error {
	var told string
	for begun := time.Now(); ; {
		waitsFor, err := check()
		switch waited := time.Since(begun); {
		case err != nil && kube.IsTransient(err) && ctx.Err() == nil:
			waitsFor = "the API server: " + err.Error()
			fallthrough
		case err == nil && waitsFor != "":
			if m.Timeout > 0 && waited > m.Timeout {
				return fmt.Errorf("gave up after %s of waiting for %s", m.Timeout, waitsFor)
			}
			if waited > quietWait && waitsFor != told {
				told = waitsFor
				m.Waits(waitsFor)
			}
			select {
			case <-ctx.Done():
				return errors.New("interrupted while waiting for " + waitsFor)
			case <-time.After(min(pollInterval+waited/10, time.Second)):
			}
		default:
			return err
		}
	}
}

// conflicts allows for OLMv0, which writes its records in bursts.
var conflicts = wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.6, Jitter: 0.3}

// edit writes what change does to an object, if that exists and changes.
func (m *Mover) edit(ctx context.Context, id v1.ObjectIdentity, change func(*unstructured.Unstructured) error, options ...client.PatchOption) error {
	return retry.RetryOnConflict(conflicts, func() error {
		object, err := get(ctx, m.Client, id)
		if object == nil {
			return err
		}
		changed := object.DeepCopy()
		if err := change(changed); err != nil {
			return err
		}
		tidy(changed)
		if err := kube.Edit(ctx, m.Client, object, func() { *object = *changed }, options...); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
		return nil
	})
}

// tidy removes the empty metadata that the API server would not store, so that no change looks like one.
func tidy(object *unstructured.Unstructured) {
	if len(object.GetLabels()) == 0 {
		object.SetLabels(nil)
	}
	if len(object.GetAnnotations()) == 0 {
		object.SetAnnotations(nil)
	}
	if len(object.GetOwnerReferences()) == 0 {
		object.SetOwnerReferences(nil)
	}
	if len(object.GetFinalizers()) == 0 {
		object.SetFinalizers(nil)
	}
}

// A fitness says whether an object is the one that a step is to delete.
type fitness func(*unstructured.Unstructured) (bool, error)

// remove is tryRemove for an object that may as well stay.
func (m *Mover) remove(ctx context.Context, id v1.ObjectIdentity, fit fitness) error {
	keptFor, err := m.tryRemove(ctx, id, fit)
	if keptFor != "" {
		m.Did(fmt.Sprintf("kept %s: %s", id, keptFor))
	}
	return err
}

// tryRemove has the guard delete an object if it exists and is fit to go, in the very state in which it was found so.
// Nothing goes with it. keptFor is the guard's reason to keep it.
func (m *Mover) tryRemove(ctx context.Context, id v1.ObjectIdentity, fit fitness) (keptFor string, err error) {
	removal := m.Guard.Begin(guard.Scope{Cause: guard.Migration, CRDs: v1.CRDPolicyKeep})
	var deleted bool
	err = retry.RetryOnConflict(conflicts, func() error {
		object, err := get(ctx, m.Client, id)
		if deleted = object != nil && object.GetDeletionTimestamp() != nil; object == nil || deleted {
			return err
		}
		if goes, err := fit(object); !goes || err != nil {
			return err
		}
		verdict, err := removal.Remove(ctx, nil, guard.Object{
			ObjectIdentity: id, UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(),
		})
		if err != nil {
			return fmt.Errorf("deleting %s: %w", id, err)
		}
		if deleted = !verdict.Keeps(); !deleted {
			keptFor = verdict.Why
		}
		return nil
	})
	if deleted && err == nil {
		_, err = m.awaitOrphaning(ctx, id)
	}
	return keptFor, err
}

// awaitOrphaning waits while a deleted object lingers for the garbage collector to free its dependents.
func (m *Mover) awaitOrphaning(ctx context.Context, id v1.ObjectIdentity) (exists bool, err error) {
	err = m.await(ctx, func() (string, error) {
		object, err := get(ctx, m.Client, id)
		exists = object != nil
		if exists && object.GetDeletionTimestamp() != nil &&
			slices.Contains(object.GetFinalizers(), metav1.FinalizerOrphanDependents) {
			return "the garbage collector to let go of " + id.String(), nil
		}
		return "", err
	})
	return exists, err
}

func always(*unstructured.Unstructured) (bool, error) { return true, nil }

// ensure creates an object unless there is one of its name.
func (m *Mover) ensure(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	id := identityOf(object)
	if exists, err := m.awaitOrphaning(ctx, id); exists || err != nil {
		return err
	}
	err := m.Client.Create(ctx, object, options...)
	if err != nil && !apierrors.IsAlreadyExists(err) && !meta.IsNoMatchError(err) {
		return fmt.Errorf("creating %s: %w", id, err)
	}
	return nil
}

func (m *Mover) awaitEnd(ctx context.Context, id v1.ObjectIdentity, who string) error {
	return m.await(ctx, func() (string, error) {
		object, err := get(ctx, m.Client, id)
		if object == nil {
			return "", err
		}
		return fmt.Sprintf("%s to let go of %s", who, id), nil
	})
}

func text(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}
