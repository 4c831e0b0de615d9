package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

// failurePatience is how long the controller may keep failing before a move is called off.
const failurePatience = 15 * time.Second

// NoAnswer stands for a status that has not been written yet.
const NoAnswer = "the controller has not answered yet; is it running?"

// AwaitRehearsal calls rehearse until that waits for nothing, or has kept failing.
func (m *Mover) AwaitRehearsal(ctx context.Context, rehearse func() (failure, waitsFor string, _ error)) error {
	busy := time.Now()
	return m.Await(ctx, func() (string, error) {
		failure, waitsFor, err := rehearse()
		if failure == "" {
			busy = time.Now()
		} else if time.Since(busy) > failurePatience {
			return "", errors.New("the controller cannot run it: " + failure)
		}
		return waitsFor, err
	})
}

// Rehearse says what a paused extension still lacks for its first revision, and whether that is a failure.
func (m *Mover) Rehearse(ctx context.Context, name string) (failure, waitsFor string, _ error) {
	var live v1.ClusterExtension
	if err := m.Client.Get(ctx, client.ObjectKey{Name: name}, &live); err != nil {
		return "", "", err
	}
	if pause := live.Status.Hold(v1.GatePause); pause != nil && len(pause.Withheld) > 0 || !live.Spec.Rollout.Paused {
		return "", "", nil
	}
	detail := condition.Of(live.Status.Conditions, v1.TypeProgressing).Message
	if live.Status.Hold(v1.GateRegistry) == nil {
		failure = detail
	}
	return failure, "the extension: " + cmp.Or(detail, NoAnswer), nil
}

// RollOut ends an extension's pause, and waits until it is installed.
func (m *Mover) RollOut(ctx context.Context, name string) error {
	extension, key := &v1.ClusterExtension{}, client.ObjectKey{Name: name}
	if err := retry.RetryOnConflict(Conflicts, func() error {
		if err := m.Client.Get(ctx, key, extension); err != nil {
			return err
		}
		return kube.Edit(ctx, m.Client, extension, func() { extension.Spec.Rollout.Paused = false })
	}); err != nil {
		return err
	}
	if err := m.Follow(extension); err != nil {
		return err
	}
	if err := m.Client.Get(ctx, key, extension); err != nil {
		return err
	}
	if extension.Status.Install == nil {
		progress := condition.Of(extension.Status.Conditions, v1.TypeProgressing)
		return errors.New("the extension has not rolled out: " + progress.Message)
	}
	return nil
}

// Pause stops an extension's writes, if it exists.
func (m *Mover) Pause(ctx context.Context, id v1.ObjectIdentity) error {
	return m.switchOn(ctx, id, "spec", "rollout", "paused")
}

func (m *Mover) switchOn(ctx context.Context, id v1.ObjectIdentity, path ...string) error {
	return m.Edit(ctx, id, func(live *object) {
		_ = unstructured.SetNestedField(live.Object, true, path...) // The schema has only maps on the way.
	})
}

// Orphan deletes an extension, and leaves its objects.
func (m *Mover) Orphan(ctx context.Context, id v1.ObjectIdentity) error {
	path := []string{"spec", "uninstall", "orphan"}
	if err := m.switchOn(ctx, id, path...); err != nil {
		return err
	}
	if err := m.WithLive(ctx, id, func(live *object) error {
		if orphans, _, _ := unstructured.NestedBool(live.Object, path...); IsDeleted(live) {
			return nil
		} else if !orphans {
			return fmt.Errorf("someone has cleared spec.uninstall.orphan of %s; stop whatever applies it", id)
		}
		asRead := client.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())}
		return guard.RemoveRecord(ctx, m.Client, live, asRead)
	}); err != nil {
		return err
	}
	return m.AwaitEnd(ctx, id, "Revisor's controller", Always)
}
