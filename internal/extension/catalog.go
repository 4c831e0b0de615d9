package extension

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/revision"
)

// resolution is the bundle that an extension's source leads to.
type resolution struct {
	Bundle revision.Bundle
	// Rollback is true when Bundle was picked from those that ran, against the upgrade graph.
	Rollback bool
	// Path is the versions that the graph leads through, from Bundle on. Available is nil if nothing is newer than what
	// is installed.
	Path      []string
	Available *v1.AvailableVersions
	// Hops are the bundles of Path, and Last is where it ends.
	Hops []revision.Bundle
	Last revision.Bundle
	// Skipped is the failed versions that were left out to get to Bundle.
	Skipped []string
	// Conditions are for the extension's status: the deprecation ones and UpgradeAvailable.
	Conditions []metav1.Condition
	Warnings   []string
}

// chooser holds what one choice of a bundle goes by.
type chooser struct {
	known
	catalogs []catalog.Listed
	query    catalog.Query
}

// choose picks an extension's bundle from the catalogs, or from its history where they have no say.
// It does not look at dependencies.
func choose(filter *v1.CatalogFilter, catalogs []catalog.Listed, known known) (resolution, error) {
	unresolved := resolution{Conditions: unknownConditions(known)}
	query, selector, err := catalog.QueryFor(filter, entryOf(known.installed, filter.PackageName))
	if err != nil {
		return unresolved, err
	}
	c := chooser{known: known, catalogs: catalogs, query: query}
	// Counting from what has rolled out, not from what is rolling out, is what makes each hop wait for the one before.
	c.query.Installed, c.query.Edited = c.listed(known.installed), known.edited
	c.query.Passed = known.passed
	back := c.rollbackTarget()
	if filter.Digest != "" {
		if back, err = c.aimAt(filter.Digest, selector.Select(catalogs).Loaded); err != nil {
			return unresolved, err
		}
	}
	if back != nil {
		chosen := c.fromHistory(back)
		chosen.Rollback = true
		return chosen, nil
	}

	current := cmp.Or(known.latest, known.installed)
	if lost := c.lostOrigin(current, selector); lost != "" {
		for _, bundle := range []*revision.Bundle{current, known.installed} {
			if stays := c.listed(bundle); stays != nil && query.Range.Holds(stays.Version) {
				return c.fromHistory(bundle, fmt.Sprintf("%s gets no updates: %s", query.Package, lost)), nil
			}
		}
		return unresolved, fmt.Errorf("cannot look for version %q: %s", query.Range, lost)
	}

	switch choice, err := selector.Select(catalogs).Resolve(c.query); {
	case err == nil:
		return c.fromCatalog(choice), nil
	case c.isNamed(current), c.isWithdrawn(current):
		// It runs what was asked for. That a catalog has dropped the version since is no failure.
		return c.fromHistory(current, fmt.Sprintf("%s stays at %s: %v", query.Package, current.Version, err)), nil
	default:
		return unresolved, err
	}
}

// listed places a bundle, which may be nil, in the graph. That goes by the catalog's name and version for it, which
// need not be the bundle's own.
func (c chooser) listed(bundle *revision.Bundle) *catalog.Bundle {
	if bundle == nil {
		return nil
	}
	pkg := packageIn(c.catalogs, bundle.Catalog, c.query.Package)
	return cmp.Or(entryIn(pkg, bundle), entryOf(bundle, c.query.Package))
}

// isNamed reports whether the spec asks for exactly the version of a bundle, which may be nil.
func (c chooser) isNamed(bundle *revision.Bundle) bool {
	entry := c.listed(bundle)
	return entry != nil && c.query.Range.Names(entry.Version)
}

// isWithdrawn reports whether a bundle is the installed one, and its catalog has dropped it and has nothing later.
func (c chooser) isWithdrawn(bundle *revision.Bundle) bool {
	if c.query.Installed == nil || c.edited || bundle.Reference != c.installed.Reference {
		return false
	}
	pkg := packageIn(c.catalogs, bundle.Catalog, c.query.Package)
	if pkg == nil || entryIn(pkg, bundle) != nil {
		return false
	}
	later, _, _ := pkg.Beyond(c.query.Installed, c.query)
	return later == nil && c.query.Range.Holds(c.query.Installed.Version)
}

func (c chooser) fromCatalog(choice catalog.Choice) resolution {
	identify := func(b *catalog.Bundle) revision.Bundle {
		return revision.Bundle{
			Reference: b.Image, Catalog: choice.Catalog, Package: c.query.Package, Name: b.Name,
			Version: b.Version.String(),
		}
	}
	chosen := resolution{
		Bundle: identify(choice.Bundle), Available: availableIn(choice.Package, c.query),
		Conditions: conditionsFor(choice.Package, choice.Bundle, c.query),
	}
	for _, hop := range append([]*catalog.Bundle{choice.Bundle}, choice.Package.Path(choice.Bundle, c.query)...) {
		chosen.Last = identify(hop)
		chosen.Path, chosen.Hops = append(chosen.Path, chosen.Last.Version), append(chosen.Hops, chosen.Last)
	}
	return chosen
}

// fromHistory keeps the catalog's word on deprecations and upgrades, where it can still be had.
func (c chooser) fromHistory(bundle *revision.Bundle, warnings ...string) resolution {
	chosen := resolution{Bundle: *bundle, Warnings: warnings, Conditions: unknownConditions(c.known)}
	if pkg := packageIn(c.catalogs, bundle.Catalog, c.query.Package); pkg != nil {
		chosen.Conditions, chosen.Available = conditionsFor(pkg, c.listed(bundle), c.query), availableIn(pkg, c.query)
	}
	return chosen
}

// entryOf places a bundle from the history in a package's graph. It is nil for a bundle of another package.
func entryOf(bundle *revision.Bundle, pkg string) *catalog.Bundle {
	if bundle == nil || bundle.Package != pkg {
		return nil
	}
	version, err := catalog.ParseVersion(bundle.Version)
	if err != nil {
		return nil
	}
	return &catalog.Bundle{Name: bundle.Name, Version: version}
}

// entryIn finds a bundle in a package, which may be nil: among the entries with its image, the one with its name, else
// the oldest.
func entryIn(pkg *catalog.Package, bundle *revision.Bundle) (found *catalog.Bundle) {
	if pkg == nil {
		return nil
	}
	for i := range pkg.Bundles {
		if entry := &pkg.Bundles[i]; entry.Image == bundle.Reference && (found == nil || found.Name != bundle.Name) {
			found = entry
		}
	}
	return found
}

// rollbackTarget returns the bundle that once ran at exactly the version asked for, unless the extension is at rest there.
func (c chooser) rollbackTarget() *revision.Bundle {
	if c.isNamed(c.installed) && (c.latest == nil || c.isNamed(c.latest)) {
		return nil
	}
	for i := range c.ran {
		if c.isNamed(&c.ran[i]) {
			return &c.ran[i]
		}
	}
	return nil
}

// lostOrigin explains why an extension may not be resolved: its catalog has gone, and its
// selector has not been pointed elsewhere. Another catalog's package of the same name may be anybody's.
func (c chooser) lostOrigin(current *revision.Bundle, selector catalog.Selector) string {
	if c.listed(current) == nil || current.Catalog == "" || selector.ExcludesName(current.Catalog) {
		return ""
	}
	state := "is gone"
	if at := slices.IndexFunc(c.catalogs, func(c catalog.Listed) bool { return c.Name == current.Catalog }); at >= 0 {
		if origin := c.catalogs[at].ClusterCatalog; catalog.Enabled(origin) || !selector.Matches(origin) {
			return ""
		}
		state = "is unavailable"
	}
	return fmt.Sprintf(
		"its catalog %q %s; bring that back, or name another in spec.source.catalog.selector by the label %s",
		current.Catalog, state, v1.CatalogNameLabel)
}

func packageIn(catalogs []catalog.Listed, catalogName, pkg string) *catalog.Package {
	for _, c := range catalogs {
		if c.Name == catalogName && c.Index != nil {
			return c.Index.Packages[pkg]
		}
	}
	return nil
}
