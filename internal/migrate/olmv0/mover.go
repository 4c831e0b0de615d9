package olmv0

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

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
		if err != nil && kube.IsTransient(err) && ctx.Err() == nil {
			waitsFor, err = "the API server: "+err.Error(), nil
		}
		waited := time.Since(begun)
		switch {
		case err != nil || waitsFor == "":
			return err
		case m.Timeout > 0 && waited > m.Timeout:
			return fmt.Errorf("gave up after %s of waiting for %s", m.Timeout, waitsFor)
		case waited > quietWait && waitsFor != told:
			told = waitsFor
			m.Waits(waitsFor)
		}
		select {
		case <-ctx.Done():
			return errors.New("interrupted while waiting for " + waitsFor)
		case <-time.After(min(pollInterval+waited/10, time.Second)):
		}
	}
}

// awaitEnd waits for someone to let go of an object, for as long as that exists and is held.
func (m *Mover) awaitEnd(ctx context.Context, id v1.ObjectIdentity, who string, isHeld func(*object) bool) error {
	return m.await(ctx, func() (string, error) {
		if live, err := get(ctx, m.Client, id); live == nil || !isHeld(live) {
			return "", err
		}
		return fmt.Sprintf("%s to let go of %s", who, id), nil
	})
}

// awaitOrphaning waits while a deleted object lingers for the garbage collector to free its dependents.
func (m *Mover) awaitOrphaning(ctx context.Context, id v1.ObjectIdentity) error {
	return m.awaitEnd(ctx, id, "the garbage collector", func(live *object) bool {
		return isDeleted(live) && controllerutil.ContainsFinalizer(live, metav1.FinalizerOrphanDependents)
	})
}

func always(*object) bool { return true }

func isDeleted(live *object) bool { return live.GetDeletionTimestamp() != nil }

// conflicts allows for OLMv0, which writes its records in bursts.
var conflicts = wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.6, Jitter: 0.3}

// withLive calls act with an object if that exists, and reads it again after each conflict.
func (m *Mover) withLive(ctx context.Context, id v1.ObjectIdentity, act func(live *object) error) error {
	return retry.RetryOnConflict(conflicts, func() error {
		live, err := get(ctx, m.Client, id)
		if live == nil {
			return err
		}
		return act(live)
	})
}

// edit writes what change does to an object, if that exists and changes.
func (m *Mover) edit(ctx context.Context, id v1.ObjectIdentity, change func(*object), as ...client.PatchOption) error {
	return m.withLive(ctx, id, func(live *object) error {
		err := kube.Edit(ctx, m.Client, live, func() {
			change(live)
			// The API server stores no empty labels or owners, so these would look like a change each time.
			maps.DeleteFunc(asMap(live.Object["metadata"]), isEmptyCollection)
		}, as...)
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
		return nil
	})
}

func isEmptyCollection(_ string, value any) bool {
	return reflect.DeepEqual(value, map[string]any{}) || reflect.DeepEqual(value, []any{})
}

// remove is tryRemove for an object that may as well stay.
func (m *Mover) remove(ctx context.Context, id v1.ObjectIdentity, isFit func(*object) bool) error {
	keptFor, err := m.tryRemove(ctx, id, isFit)
	if keptFor != "" {
		m.Did(fmt.Sprintf("kept %s: %s", id, keptFor))
	}
	return err
}

// tryRemove has the guard delete an object if it exists and is fit to go, in the very state in which it was found so.
// Nothing goes with it. It returns the guard's reason if that keeps it.
func (m *Mover) tryRemove(ctx context.Context, id v1.ObjectIdentity, isFit func(*object) bool) (string, error) {
	var keptFor string
	removal := m.Guard.Begin(guard.Scope{Cause: guard.Migration, CRDs: v1.CRDPolicyKeep})
	err := m.withLive(ctx, id, func(live *object) error {
		if isDeleted(live) || !isFit(live) {
			return nil
		}
		target := guard.Object{ObjectIdentity: id, UID: live.GetUID(), ResourceVersion: live.GetResourceVersion()}
		verdict, err := removal.Remove(ctx, nil, target)
		if err != nil {
			return fmt.Errorf("deleting %s: %w", id, err)
		} else if verdict.Keeps() {
			keptFor = verdict.Why
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return keptFor, m.awaitOrphaning(ctx, id)
}

// ensure creates an object unless there is one of its name.
func (m *Mover) ensure(ctx context.Context, wanted client.Object, as ...client.CreateOption) error {
	id := identityOf(wanted)
	if err := m.awaitOrphaning(ctx, id); err != nil {
		return err
	}
	if live, err := get(ctx, m.Client, id); live != nil || err != nil {
		return err
	}
	if err := m.Client.Create(ctx, wanted, as...); client.IgnoreAlreadyExists(err) != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("creating %s: %w", id, err)
	}
	return nil
}

// each stops at the first error.
func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}
