package rollout

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// RecordHooks returns the engine's option of that name. The client must not read from a cache.
func RecordHooks(c client.Client) func(context.Context, *v1.ClusterExtension, *v1.HookProgress) error {
	return func(ctx context.Context, ext *v1.ClusterExtension, progress *v1.HookProgress) error {
		latest := ext
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			status := latest.Status
			status.Hooks = progress
			conflict := kube.SetStatus(ctx, c, latest, &latest.Status, status)
			if !apierrors.IsConflict(conflict) {
				return conflict
			}
			// The rest of the status is another reconciler's.
			latest = &v1.ClusterExtension{}
			if err := c.Get(ctx, client.ObjectKeyFromObject(ext), latest); err != nil {
				return err
			}
			if latest.UID != ext.UID || !equality.Semantic.DeepEqual(latest.Status.Hooks, ext.Status.Hooks) {
				return errors.New("it has been recorded by somebody else meanwhile")
			}
			return conflict
		})
		if err == nil {
			ext.Status.Hooks = latest.Status.Hooks
		}
		return err
	}
}

// reread replaces a cached extension with the API server's. By a stale record, a hook would run twice.
func (r *reconciler) reread(ctx context.Context, ext *v1.ClusterExtension) error {
	latest := &v1.ClusterExtension{}
	if err := r.Client.Get(ctx, client.ObjectKeyFromObject(ext), latest); err != nil {
		return err
	}
	if latest.UID != ext.UID {
		return errors.New("the extension has been replaced")
	}
	*ext = *latest
	return nil
}

// noteDeleteHooks keeps in memory the hooks that an uninstall would run. A deletion in the foreground, as Argo CD's,
// takes the revisions and the store before the extension.
func (r *reconciler) noteDeleteHooks(
	ctx context.Context, ext *v1.ClusterExtension, history revision.History, known *memory,
) (err error) {
	rev := revision.Departing(ext, history)
	switch {
	case rev == nil || known.departing != nil && known.departing.UID == rev.UID:
	case len(revision.HooksOf(rev, v1.HookPreDelete, v1.HookPostDelete)) == 0:
		known.departing = nil
	default:
		known.departing, err = r.Engine.WithDeleteHooks(ctx, rev)
	}
	return err
}

// tearDown removes an extension's objects, between its delete hooks.
func (r *reconciler) tearDown(ctx context.Context, ext *v1.ClusterExtension, known *memory) (engine.Removal, error) {
	if ext.Spec.Uninstall.Hooks == v1.UninstallHooksSkip {
		return r.Engine.Uninstall(ctx, ext, nil)
	}
	history, err := r.Revisions(ctx, ext.Name)
	if err == nil {
		err = r.noteDeleteHooks(ctx, ext, history, known)
	}
	if last := ext.Status.Hooks; err == nil && known.departing == nil && last != nil &&
		last.Action == v1.HookDelete && last.Stage != v1.StageDone {
		err = fmt.Errorf("revision %d is gone, and its delete hooks have not all run", last.Revision)
	}
	if err != nil {
		return engine.Removal{}, fmt.Errorf("%w; to go on without them, run `revisor uninstall %s --hooks Skip`", err, ext.Name)
	}
	if known.departing != nil {
		if err := r.reread(ctx, ext); err != nil {
			return engine.Removal{}, err
		}
	}
	return r.Engine.Uninstall(ctx, ext, extension.WithoutSkippedHooks(ext, known.departing))
}
