// Package deps finds what extensions need of each other, and carries out --with-dependencies.
package deps

import (
	"context"
	"fmt"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/access"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/extension"
)

// Losses returns what other extensions would lack if one went from its running revision to next, or were uninstalled
// if that is nil.
func Losses(
	ctx context.Context, c access.Client, name string, running, next *v1.ClusterExtensionRevision,
) ([]extension.Loss, error) {
	if running == nil || next != nil && next.Spec.Key.BundleDigest == running.Spec.Key.BundleDigest {
		return nil, nil
	}
	extensions, histories, err := c.Fleet(ctx)
	if err != nil {
		return nil, err
	}
	all := map[string]*v1.ClusterExtensionRevision{}
	var origins []string
	for owner, history := range histories {
		if rev := history.Running(); rev != nil {
			all[owner] = rev
			origins = append(origins, rev.Annotations[v1.CatalogNameAnnotation])
		}
	}
	var catalogs []catalog.Listed
	if len(all) > 1 {
		catalogs, _ = c.Catalogs(ctx, "", origins...) // Without them, each bundle's own word counts.
	}
	losses := extension.Losses(all, catalogs, name, next)
	return append(losses, extension.LeftRanges(extensions, histories[name], next)...), nil
}

// Warnings words the answer of Losses.
func Warnings(losses []extension.Loss, err error) (warnings []string) {
	if err != nil {
		return []string{"cannot tell whether another extension needs what goes: " + err.Error()}
	}
	for _, loss := range losses {
		warnings = append(warnings, fmt.Sprintf("%s %s needs %s, and would lose it", loss.Extension, loss.Version,
			loss.Requirement))
	}
	return warnings
}
