package extension

import (
	"cmp"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/revision"
)

// Destination returns the version at which some catalogs would bring an extension to rest, and what its status would
// warn of. The extension must have a catalog source. It is pure.
func Destination(
	extension *v1.ClusterExtension, history revision.History, catalogs []catalog.Listed,
) (version string, warnings []string, _ error) {
	resolved, err := choose(extension.Spec.Source.Catalog, catalogs, knownBy(extension, history))
	return cmp.Or(resolved.Last.Version, resolved.Bundle.Version), resolved.Warnings, err
}

// Hops returns the catalog's bundles that an extension goes through, or else the one at which it stays.
// A rollback has none. The extension must have a catalog source. It is pure.
func Hops(extension *v1.ClusterExtension, history revision.History, catalogs []catalog.Listed) (hops []catalog.Member, _ error) {
	resolved, err := choose(extension.Spec.Source.Catalog, catalogs, knownBy(extension, history))
	pkg := packageIn(catalogs, resolved.Bundle.Catalog, resolved.Bundle.Package)
	next := entryIn(pkg, &resolved.Bundle)
	if err != nil || resolved.Rollback || next == nil {
		return nil, err
	}
	hops = []catalog.Member{{Package: pkg.Name, Bundle: next}}
	for _, version := range resolved.Path[min(1, len(resolved.Path)):] {
		at := slices.IndexFunc(pkg.Bundles, func(b catalog.Bundle) bool { return b.Version.String() == version })
		hops = append(hops, catalog.Member{Package: pkg.Name, Bundle: &pkg.Bundles[at]})
	}
	return hops, nil
}
