package controller

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/migrate"
	"github.com/revisor-k8s/revisor/internal/render"
)

// moveIn reports whether the pass must end here, since the extension is on its way from another installer.
func (r *recordReconciler) moveIn(ctx context.Context, extension *v1.ClusterExtension) (bool, error) {
	revisions, err := r.revisions(ctx, extension.Name)
	if err != nil {
		return false, err
	}
	return r.mover.Move(ctx, extension, revisions)
}

// holdUp reports why an extension's record cannot be had. The rest of its status stays, as the last that is known.
func (r *recordReconciler) holdUp(ctx context.Context, extension *v1.ClusterExtension, state *recordState, cause error) (reconcile.Result, error) {
	if cause == nil || apierrors.IsConflict(cause) || apierrors.IsAlreadyExists(cause) {
		return reconcile.Result{}, cause
	}
	var result reconcile.Result
	progressing := isFalse(v1.TypeProgressing, v1.ReasonPaused, cause.Error())
	if !errors.Is(cause, migrate.ErrPaused) {
		progressing, result.RequeueAfter = isTrue(v1.TypeProgressing, v1.ReasonRetrying, cause.Error()), state.retry.next()
	}
	status := *extension.Status.DeepCopy()
	setConditions(&status.Conditions, extension.Generation, progressing, extensionDegraded(nil, progressing))
	return result, r.writeStatus(ctx, extension, status)
}

// certProviderOf returns the provider that an extension names for itself, or else the controller's.
func (r *recordReconciler) certProviderOf(extension *v1.ClusterExtension) (render.CertProvider, error) {
	provider := r.certProvider
	if name := extension.Annotations[v1.CertProviderAnnotation]; name != "" {
		if err := provider.Set(name); err != nil {
			return render.CertProvider(name), fmt.Errorf("the annotation %s: %w", v1.CertProviderAnnotation, err)
		}
	}
	return provider, nil
}
