// Package move has what the moves from OLMv0 and from Helm have in common: steps that can be repeated, the form of
// their records, and the words of their plans.
package move

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
)

type object = unstructured.Unstructured

// Mover makes the writes of a move. Each writes nothing if it has been made before.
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

// IdentityOf names an object that knows its kind.
func IdentityOf(of client.Object) v1.ObjectIdentity {
	return kube.IdentityOf(of.GetObjectKind().GroupVersionKind(), of)
}

// Get returns nil if there is no such object.
func Get(ctx context.Context, c client.Reader, id v1.ObjectIdentity) (*object, error) {
	live := &object{}
	live.SetGroupVersionKind(id.GroupVersionKind())
	err := c.Get(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, live)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil //nolint:nilnil // Absence is an answer.
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", id, err)
	}
	return live, nil
}

const (
	pollInterval = 100 * time.Millisecond
	// quietWait is how long a wait goes on before it is told of.
	quietWait = 2 * time.Second
)

// Await calls check until that says it waits for nothing.
func (m *Mover) Await(ctx context.Context, check func() (waitsFor string, err error)) error {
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

// AwaitEnd waits for someone to let go of an object, for as long as that exists and is held.
func (m *Mover) AwaitEnd(ctx context.Context, id v1.ObjectIdentity, who string, isHeld func(*object) bool) error {
	return m.Await(ctx, func() (string, error) {
		if live, err := Get(ctx, m.Client, id); live == nil || !isHeld(live) {
			return "", err
		}
		return fmt.Sprintf("%s to let go of %s", who, id), nil
	})
}

// AwaitOrphaning waits while a deleted object lingers for the garbage collector to free its dependents.
func (m *Mover) AwaitOrphaning(ctx context.Context, id v1.ObjectIdentity) error {
	return m.AwaitEnd(ctx, id, "the garbage collector", func(live *object) bool {
		return IsDeleted(live) && controllerutil.ContainsFinalizer(live, metav1.FinalizerOrphanDependents)
	})
}

// Always is true for any object.
func Always(*object) bool { return true }

// IsDeleted reports whether an object only lingers for its finalizers.
func IsDeleted(live *object) bool { return live.GetDeletionTimestamp() != nil }

// Conflicts allows for OLMv0, which writes its records in bursts.
var Conflicts = wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.6, Jitter: 0.3}

// WithLive calls act with an object if that exists, and reads it again after each conflict.
func (m *Mover) WithLive(ctx context.Context, id v1.ObjectIdentity, act func(live *object) error) error {
	return retry.RetryOnConflict(Conflicts, func() error {
		live, err := Get(ctx, m.Client, id)
		if live == nil {
			return err
		}
		return act(live)
	})
}

// Edit writes what change does to an object, if that exists and changes.
func (m *Mover) Edit(ctx context.Context, id v1.ObjectIdentity, change func(*object), as ...client.PatchOption) error {
	return m.WithLive(ctx, id, func(live *object) error {
		err := kube.Edit(ctx, m.Client, live, func() {
			change(live)
			// The API server stores no empty labels or owners, so these would look like a change each time.
			metadata, _ := live.Object["metadata"].(map[string]any)
			maps.DeleteFunc(metadata, isEmptyCollection)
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

// Remove is TryRemove for an object that may as well stay.
func (m *Mover) Remove(ctx context.Context, id v1.ObjectIdentity, isFit func(*object) bool) error {
	keptFor, err := m.TryRemove(ctx, id, isFit)
	if keptFor != "" {
		m.Did(fmt.Sprintf("kept %s: %s", id, keptFor))
	}
	return err
}

// TryRemove has the guard delete an object if it exists and is fit to go, in the very state in which it was found so.
// Nothing goes with it. It returns the guard's reason if that keeps it.
func (m *Mover) TryRemove(ctx context.Context, id v1.ObjectIdentity, isFit func(*object) bool) (string, error) {
	var keptFor string
	removal := m.Guard.Begin(guard.Scope{Cause: guard.Migration, CRDs: v1.CRDPolicyKeep})
	err := m.WithLive(ctx, id, func(live *object) error {
		if IsDeleted(live) || !isFit(live) {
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
	return keptFor, m.AwaitOrphaning(ctx, id)
}

// Ensure creates an object unless there is one of its name.
func (m *Mover) Ensure(ctx context.Context, wanted client.Object, as ...client.CreateOption) error {
	id := IdentityOf(wanted)
	if err := m.AwaitOrphaning(ctx, id); err != nil {
		return err
	}
	if live, err := Get(ctx, m.Client, id); live != nil || err != nil {
		return err
	}
	if err := m.Client.Create(ctx, wanted, as...); client.IgnoreAlreadyExists(err) != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("creating %s: %w", id, err)
	}
	return nil
}
