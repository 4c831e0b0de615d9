package cli

import (
	"context"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/revision"
)

// unmet says what other extensions would lack if this one ran next, or were uninstalled if that is nil.
func (c *cluster) unmet(ctx context.Context, state extensionState, next *v1.ClusterExtensionRevision) []string {
	const doubt = "cannot tell whether another extension needs what goes: "
	own := state.revisions.Running()
	if own == nil || next != nil && next.Spec.Key.BundleDigest == own.Spec.Key.BundleDigest {
		return nil
	}
	var all v1.ClusterExtensionRevisionList
	if err := c.List(ctx, &all); err != nil {
		return []string{doubt + err.Error()}
	}
	histories := map[string]revision.History{}
	for _, rev := range revision.NewHistory(all.Items) {
		owner := rev.Labels[v1.OwnerNameLabel]
		histories[owner] = append(histories[owner], rev)
	}
	running := map[string]*v1.ClusterExtensionRevision{}
	var origins []string
	for name, history := range histories {
		if rev := history.Running(); rev != nil {
			if running[name] = rev; rev.Annotations[v1.CatalogNameAnnotation] != "" {
				origins = append(origins, rev.Annotations[v1.CatalogNameAnnotation])
			}
		}
	}
	var catalogs []catalog.Listed
	if len(running) > 1 && len(origins) > 0 {
		catalogs, _ = c.allCatalogs(ctx, origins...) // Without them, each bundle's own word counts.
	}
	return extension.Unmet(running, catalogs, state.extension.Name, next)
}
