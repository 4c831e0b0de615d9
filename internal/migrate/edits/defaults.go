package edits

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

// WithDefaults returns a manifest as the API server would store it, by a dry run.
func WithDefaults(ctx context.Context, c client.Client, manifest *object) (*object, error) {
	wanted := manifest.DeepCopy()
	if hasKeys(manifest) { // The dry run would be refused if it is immutable.
		if manifest.GetKind() == "Secret" && (manifest.Object["type"] == nil || manifest.Object["type"] == "") {
			wanted.Object["type"] = string(corev1.SecretTypeOpaque)
		}
		return wanted, nil
	}
	return wanted, retry.RetryOnConflict(move.Conflicts, func() error {
		live := kube.Metadata(manifest.GroupVersionKind())
		if err := c.Get(ctx, client.ObjectKeyFromObject(manifest), live); apierrors.IsNotFound(err) {
			return c.Create(ctx, wanted, client.DryRunAll)
		} else if err != nil {
			return err
		}
		wanted.SetResourceVersion(live.ResourceVersion)
		return c.Update(ctx, wanted, client.DryRunAll)
	})
}
