package applier

import (
	"context"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// Archive makes rev history. It fails with a conflict if rev has changed since it was read.
func Archive(ctx context.Context, c client.Client, extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) error {
	archived := rev.DeepCopy()
	archived.Spec.LifecycleState = v1.LifecycleStateArchived
	// After a restore in the middle of a rollout, only the extension's note says that the revision before it succeeded.
	noted := revision.ParseStamp(extension.Annotations[v1.InstalledBundleAnnotation])
	succeeded := revision.HasSucceeded(rev) ||
		noted != nil && noted.Revision == rev.Spec.Revision && noted.Content() == revision.ContentOf(rev)
	if succeeded {
		setAnnotation(archived, v1.SucceededAnnotation, "true")
	}
	if revision.FailedVerification(rev) {
		setAnnotation(archived, v1.VerificationFailedAnnotation, "true")
	}
	if !succeeded && revision.IsStalled(rev) {
		setAnnotation(archived, v1.FailureAnnotation, condition.Of(rev.Status.Conditions, v1.TypeStalled).Message)
	}
	return patch(ctx, c, rev, archived)
}

// Adopt gives an owner to the revisions that a restore or an orphaning delete has left without one.
func Adopt(ctx context.Context, c client.Client, extension *v1.ClusterExtension, history revision.History) error {
	for _, rev := range history {
		if metav1.IsControlledBy(rev, extension) {
			continue
		}
		owned := rev.DeepCopy()
		if err := kube.Adopt(ctx, c, extension, owned); err != nil {
			return err
		}
		if err := patch(ctx, c, rev, owned); err != nil {
			return err
		}
	}
	return nil
}

// patch changes rev into want, in the cluster and in memory.
func patch(ctx context.Context, c client.Client, rev, want *v1.ClusterExtensionRevision) error {
	if err := c.Patch(ctx, want, client.MergeFromWithOptions(rev, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("updating revision %s: %w", rev.Name, err)
	}
	*rev = *want
	return nil
}

func setAnnotation(rev *v1.ClusterExtensionRevision, key, value string) {
	if value == "" {
		delete(rev.Annotations, key)
		return
	}
	metav1.SetMetaDataAnnotation(&rev.ObjectMeta, key, value)
}

// wasRefused reports whether a create certainly left its name free, so that the retry may use the same number.
func wasRefused(err error) bool {
	if code := kube.StatusOf(err).Code; code != 0 {
		return code < http.StatusInternalServerError && !apierrors.IsAlreadyExists(err)
	}
	return utilnet.IsConnectionRefused(err)
}
