package controller

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
)

// uninstall is how far the rollout controller has come with a deleted extension's objects.
// The record controller reports it, and lets the extension go at the end.
type uninstall struct {
	extension types.UID
	// keepRecord is true under --cascade=orphan and when our CRD is deleted: nothing else is to be deleted.
	keepRecord bool
	removal    rollout.Removal
}

type uninstalls struct{ byName sync.Map }

func (u *uninstalls) get(extension *v1.ClusterExtension) (uninstall, bool) {
	value, _ := u.byName.Load(extension.Name)
	progress, _ := value.(uninstall)
	return progress, progress.extension == extension.UID
}

func (u *uninstalls) forget(extension string) { u.byName.Delete(extension) }

func (r *rolloutReconciler) tearDown(ctx context.Context, extension *v1.ClusterExtension, state *rolloutState) (reconcile.Result, error) {
	if !controllerutil.ContainsFinalizer(extension, v1.TeardownFinalizer) {
		return reconcile.Result{}, nil
	}
	var err error
	progress, begun := r.uninstalls.get(extension)
	if !begun {
		progress = uninstall{extension: extension.UID}
		if progress.keepRecord, err = r.wasOrphaned(ctx, extension); err != nil {
			return reconcile.Result{}, err
		}
		if !progress.keepRecord {
			if progress.keepRecord, err = r.apiIsLeaving(ctx); err != nil {
				return reconcile.Result{}, err
			}
		}
	}
	progress.removal = rollout.Removal{}
	if !progress.keepRecord && !extension.Spec.Uninstall.Orphan {
		if progress.removal, err = r.engine.Teardown(ctx, extension); err != nil {
			return reconcile.Result{}, err
		}
	}
	r.uninstalls.byName.Store(extension.Name, progress)
	r.wakeRecord(extension.Name)
	if progress.removal.Retry {
		return reconcile.Result{RequeueAfter: state.retry.next()}, nil
	}
	return reconcile.Result{}, nil
}

// wasOrphaned reports whether the extension was deleted with --cascade=orphan.
// The finalizer that says so is gone in milliseconds, but by then the revisions have lost their owner.
func (r *rolloutReconciler) wasOrphaned(ctx context.Context, extension *v1.ClusterExtension) (bool, error) {
	if controllerutil.ContainsFinalizer(extension, metav1.FinalizerOrphanDependents) {
		return true, nil
	}
	history, err := r.revisions(ctx, extension.Name)
	if err != nil {
		return false, err
	}
	if len(history) == 0 && r.releases != nil {
		return r.releases.Orphaned(ctx, extension)
	}
	for _, cached := range slices.Backward(history) {
		current := &metav1.PartialObjectMetadata{}
		current.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.ClusterExtensionRevisionKind))
		err := r.client.Get(ctx, client.ObjectKeyFromObject(cached), current)
		if client.IgnoreNotFound(err) != nil {
			return false, err
		}
		if err == nil && len(current.OwnerReferences) == 0 {
			return true, nil
		}
	}
	return false, nil
}

// apiIsLeaving reports whether the CRD of extensions is being deleted. That deletes every extension,
// but whoever removes Revisor has not asked to remove the operators.
func (r *rolloutReconciler) apiIsLeaving(ctx context.Context) (bool, error) {
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	err := r.client.Get(ctx, client.ObjectKey{Name: "clusterextensions." + v1.GroupVersion.Group}, crd)
	return apierrors.IsNotFound(err) || crd.DeletionTimestamp != nil, client.IgnoreNotFound(err)
}

// finalize says what an uninstall waits for, and removes the record and the finalizer when that is nothing.
func (r *recordReconciler) finalize(ctx context.Context, extension *v1.ClusterExtension) (reconcile.Result, error) {
	progress, begun := r.uninstalls.get(extension)
	if !begun || !controllerutil.ContainsFinalizer(extension, v1.TeardownFinalizer) {
		return reconcile.Result{}, nil
	}
	if remaining := progress.removal.Remaining; len(remaining) > 0 {
		if wait := time.Until(extension.DeletionTimestamp.Add(settleTime)); wait > 0 {
			return reconcile.Result{RequeueAfter: wait}, nil
		}
		status := *extension.Status.DeepCopy()
		setConditions(&status.Conditions, extension.Generation,
			isTrue(v1.TypeProgressing, v1.ReasonUninstalling, "uninstalling: "+summarize(linesOf(remaining))))
		return reconcile.Result{}, r.writeStatus(ctx, extension, status)
	}
	if !progress.keepRecord {
		if err := r.applier.Remove(ctx, extension); err != nil {
			return reconcile.Result{}, err
		}
	}
	if err := r.editMetadata(ctx, extension, func() { controllerutil.RemoveFinalizer(extension, v1.TeardownFinalizer) }); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if kept := progress.removal.Kept; len(kept) > 0 {
		r.events.warning(extension, nil, "CRDsKept", "%s", strings.Join(kept, "\n"))
	}
	if progress.keepRecord || extension.Spec.Uninstall.Orphan {
		r.events.normal(extension, nil, "Orphaned", "Left the operator running")
	} else {
		r.events.normal(extension, nil, "Uninstalled", "Removed the operator")
	}
	return reconcile.Result{}, nil
}
