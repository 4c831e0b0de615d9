package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// uninstall deletes an extension's objects, then its record, and then lets it go.
func (r *reconciler) uninstall(ctx context.Context, ext *v1.ClusterExtension, known *memory) (again time.Duration, err error) {
	if !extension.IsUninstalling(ext) || !controllerutil.ContainsFinalizer(ext, v1.TeardownFinalizer) {
		return 0, nil
	}
	if known.uninstalling != ext.UID {
		if known.keepRecord, err = r.mustKeepAll(ctx, ext); err != nil {
			return 0, err
		}
		known.uninstalling = ext.UID
	}
	var removal engine.Removal
	orphaned := known.keepRecord || ext.Spec.Uninstall.Orphan
	if !orphaned {
		removal.Remaining, err = extension.UninstallWaits(ctx, r.Links, ext)
	}
	switch {
	case orphaned || err != nil:
	case len(removal.Remaining) > 0:
		again, err = r.rollOut(ctx, ext, known) // Its dependents count on it meanwhile, so it is still repaired.
	default:
		removal, err = r.tearDown(ctx, ext, known)
	}
	if err == nil && len(removal.Remaining) == 0 && !known.keepRecord {
		err = r.Applier.Remove(ctx, ext)
	}
	if err != nil {
		removal.Remaining = append(removal.Remaining, v1.ObjectStatus{
			ObjectIdentity: v1.ObjectIdentity{Kind: v1.ClusterExtensionKind, Name: ext.Name}, Message: err.Error(),
		})
	}
	if len(removal.Remaining) > 0 {
		if removal.Retry {
			again = known.retry.Next()
		}
		if early := time.Until(ext.DeletionTimestamp.Add(queue.SettleTime)); early > 0 {
			return queue.Soonest(again, early), err
		}
		return again, errors.Join(err, kube.SetStatus(ctx, r.Client, ext, &ext.Status,
			extension.Uninstalling(ext, removal.Remaining)))
	}

	if err := kube.Edit(ctx, r.Client, ext, func() { controllerutil.RemoveFinalizer(ext, v1.TeardownFinalizer) }); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	known.departing = nil
	r.reportKept(ext, removal.Kept)
	if orphaned {
		r.Events.Normal(ext, nil, "Orphaned", "Left the operator running")
	} else {
		r.Events.Normal(ext, nil, "Uninstalled", "Removed the operator")
	}
	return 0, nil
}

func (r *reconciler) reportKept(ext *v1.ClusterExtension, kept []v1.ObjectStatus) {
	byReason := map[string][]string{}
	for _, object := range kept {
		reason := "DataKept"
		if object.Kind == "CustomResourceDefinition" {
			reason = "CRDsKept"
		}
		byReason[reason] = append(byReason[reason], engine.DescribeKept(object))
	}
	for reason, lines := range byReason {
		r.Events.Warning(ext, nil, reason, "%s", strings.Join(lines, "\n"))
	}
}

// mustKeepAll is true under --cascade=orphan, and when the CRD of extensions is being deleted.
// That deletes every extension, but whoever removes Revisor has not asked to remove the operators.
func (r *reconciler) mustKeepAll(ctx context.Context, ext *v1.ClusterExtension) (bool, error) {
	crd := kube.Metadata(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	err := r.Client.Get(ctx, client.ObjectKey{Name: "clusterextensions." + v1.GroupVersion.Group}, crd)
	if err != nil || crd.DeletionTimestamp != nil ||
		controllerutil.ContainsFinalizer(ext, metav1.FinalizerOrphanDependents) {
		return true, client.IgnoreNotFound(err)
	}
	// The finalizer that says so is gone in milliseconds, but by then the revisions have lost their owner.
	revisions, err := kube.ListMetadata(ctx, r.Client, v1.GroupVersion.WithKind(v1.ClusterExtensionRevisionKind),
		client.MatchingLabels{v1.OwnerNameLabel: ext.Name})
	if err == nil && len(revisions) == 0 && r.Releases != nil {
		return r.Releases.Orphaned(ctx, ext)
	}
	return slices.ContainsFunc(revisions, func(rev *metav1.PartialObjectMetadata) bool { return len(rev.OwnerReferences) == 0 }), err
}
