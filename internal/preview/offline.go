package preview

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/revision"
)

// Offline is a bundle that has been rendered with no cluster.
type Offline struct {
	*bundle.Bundle
	// Manifests has those of the hooks last.
	Manifests []*unstructured.Unstructured
	Generated revision.Generated
}

// DiffOffline compares two bundles, as an upgrade from one to the other. options are those of a chart's render.
// It gives the manifests the form that a revision has.
func DiffOffline(ctx context.Context, from, to Offline, options chart.Options) (result Result, err error) {
	result = Result{Extension: to.Package, From: &Side{Version: from.Version}, To: Side{Version: to.Version}}
	for _, manifest := range slices.Concat(from.Manifests, to.Manifests) {
		revision.Normalize(manifest, to.Package)
	}
	if result.Report, err = diff.Compare(from.Manifests, to.Manifests); err != nil {
		return Result{}, err
	}
	result.Changed = len(result.Objects) > 0
	result.MarkGenerated(to.Generated)
	if from.Package != to.Package {
		result.warn(fmt.Sprintf("these are different packages, %s and %s", from.Package, to.Package))
	}
	result.Risks, err = check.UpgradeRisks(check.Release{Version: from.Version, Objects: from.Manifests},
		check.Release{Version: to.Version, Objects: to.Manifests})
	if err != nil || from.MediaType != v1.MediaTypeHelm || to.MediaType != v1.MediaTypeHelm {
		return result, err
	}
	ignored, err := chart.FindIgnored(ctx, chart.Version{Archive: from.Chart, Values: options.Values},
		chart.Version{Archive: to.Chart, Values: options.Values}, options)
	result.addRisks(extension.IgnoredRisks(ignored))
	return result, err
}
