package preview

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// unmetReferences warns of each ConfigMap and Secret that the new pods need, and that neither the bundle nor the
// cluster has. That blocks nothing: it may be on its way, as in the same commit.
func (e Env) unmetReferences(ctx context.Context, before, after extension.Rendered) (warnings []string) {
	cure := "create it, unless the operator does"
	if after.Revision != nil && len(after.Revision.Spec.Hooks) > 0 {
		cure = "create it, unless a hook or the operator does"
	}
	needed := check.Unshipped(before.Objects)
	for _, reference := range check.Unshipped(after.Objects) {
		id := reference.Object
		err := e.Cluster.Get(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, kube.Metadata(id.GroupVersionKind()))
		switch need := fmt.Sprintf("%s needs %s, which the bundle does not ship", reference.Workload, id); {
		case apierrors.IsNotFound(err):
			warnings = append(warnings, need+" and the cluster lacks; "+cure)
		case err != nil && !slices.Contains(needed, reference):
			warnings = append(warnings, need+" and you may not read; make sure that it exists")
		}
	}
	return warnings
}
