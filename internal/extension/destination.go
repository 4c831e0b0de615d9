package extension

import (
	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/revision"
)

// Destination returns the version at which some catalogs would bring an extension to rest, and what its status would warn of.
// The extension must have a catalog source. It is pure.
func Destination(extension *v1.ClusterExtension, history revision.History, catalogs []catalog.Listed) (version string, warnings []string, _ error) {
	resolved, err := choose(extension.Spec.Source.Catalog, catalogs, KnownOf(extension, history))
	if version = resolved.Bundle.Version; len(resolved.Path) > 0 {
		version = resolved.Path[len(resolved.Path)-1]
	}
	return version, resolved.Warnings, err
}
