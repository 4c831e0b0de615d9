package extension

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// resolution is the bundle that an extension's source leads to.
type resolution struct {
	Bundle revision.Bundle
	// Rollback is true when Bundle was picked from those that ran, against the upgrade graph.
	Rollback bool
	// Path is the versions that the graph leads through, from Bundle on. Available is nil if nothing is newer than what is installed.
	Path      []string
	Available *v1.AvailableVersions
	// Last is where Path ends.
	Last revision.Bundle
	// Skipped is the failed versions that were left out to get to Bundle.
	Skipped []string
	// Conditions are for the extension's status: the deprecation ones and UpgradeAvailable.
	Conditions []metav1.Condition
	Warnings   []string
}

// choose picks an extension's bundle from the catalogs, or from its history where they have no say. It does not look at dependencies.
func choose(filter *v1.CatalogFilter, catalogs []catalog.Listed, known known) (resolution, error) {
	unresolved := resolution{Conditions: unknownConditions(known)}
	// Counting from what has rolled out, not from what is rolling out, is what makes each hop wait for the one before.
	query, selector, err := catalog.QueryFor(filter, entryOf(known.installed, filter.PackageName))
	if err != nil {
		return unresolved, err
	}
	selection := selector.Select(catalogs)
	// The graph goes by the catalog's name and version for a bundle, which need not be the bundle's own.
	listed := func(bundle *revision.Bundle) *catalog.Bundle {
		if bundle == nil {
			return nil
		}
		return cmp.Or(entryIn(packageIn(catalogs, bundle.Catalog, query.Package), bundle), entryOf(bundle, query.Package))
	}
	query.Installed = listed(known.installed)
	// fromHistory keeps the catalog's word on deprecations and upgrades, where it can still be had.
	fromHistory := func(bundle revision.Bundle) resolution {
		d := unresolved
		d.Bundle = bundle
		if pkg := packageIn(catalogs, bundle.Catalog, query.Package); pkg != nil {
			d.Conditions, d.Available = conditionsFor(pkg, listed(&bundle), query), availableIn(pkg, query)
		}
		return d
	}

	if bundle := rollbackTarget(query.Range, known, listed); bundle != nil {
		d := fromHistory(*bundle)
		d.Rollback = true
		return d, nil
	}

	current := cmp.Or(known.latest, known.installed)
	entry := listed(current)
	if entry != nil {
		if lost := lostOrigin(current.Catalog, catalogs, selector); lost != "" {
			for _, bundle := range []*revision.Bundle{current, known.installed} {
				if stays := listed(bundle); stays != nil && query.Range.Holds(stays.Version) {
					d := fromHistory(*bundle)
					d.Warnings = []string{fmt.Sprintf("%s gets no updates: %s", query.Package, lost)}
					return d, nil
				}
			}
			return unresolved, fmt.Errorf("cannot look for version %q: %s", query.Range, lost)
		}
	}

	choice, err := selection.Resolve(query)
	switch {
	case err == nil:
		identify := func(b *catalog.Bundle) revision.Bundle {
			return revision.Bundle{Reference: b.Image, Catalog: choice.Catalog, Package: query.Package, Name: b.Name, Version: b.Version.String()}
		}
		chosen := resolution{
			Bundle: identify(choice.Bundle), Available: availableIn(choice.Package, query),
			Conditions: conditionsFor(choice.Package, choice.Bundle, query),
		}
		for _, hop := range append([]*catalog.Bundle{choice.Bundle}, choice.Package.Path(choice.Bundle, query)...) {
			chosen.Last = identify(hop)
			chosen.Path = append(chosen.Path, chosen.Last.Version)
		}
		return chosen, nil
	case entry != nil && query.Range.Names(entry.Version):
		// It runs what was asked for. That a catalog has dropped the version since is no failure.
		d := fromHistory(*current)
		d.Warnings = []string{fmt.Sprintf("%s stays at %s: %v", query.Package, current.Version, err)}
		return d, nil
	}
	return unresolved, err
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

// entryIn finds a bundle in a package, which may be nil: among the entries with its image, the one with its name, else the oldest.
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
func rollbackTarget(asked catalog.Range, known known, listed func(*revision.Bundle) *catalog.Bundle) *revision.Bundle {
	named := func(bundle *revision.Bundle) bool {
		entry := listed(bundle)
		return entry != nil && asked.Names(entry.Version)
	}
	if named(known.installed) && (known.latest == nil || named(known.latest)) {
		return nil
	}
	for i := range known.ran {
		if named(&known.ran[i]) {
			return &known.ran[i]
		}
	}
	return nil
}

// lostOrigin explains why an extension may not be resolved: its catalog has gone, and its
// selector has not been pointed elsewhere. Another catalog's package of the same name may be anybody's.
func lostOrigin(origin string, catalogs []catalog.Listed, selector catalog.Selector) string {
	if origin == "" || selector.ExcludesName(origin) {
		return ""
	}
	state := "is gone"
	if at := slices.IndexFunc(catalogs, func(c catalog.Listed) bool { return c.Name == origin }); at >= 0 {
		if c := catalogs[at].ClusterCatalog; catalog.Enabled(c) || !selector.Matches(c) {
			return ""
		}
		state = "is unavailable"
	}
	return fmt.Sprintf("its catalog %q %s; bring that back, or name another in spec.source.catalog.selector by the label %s", origin, state, v1.CatalogNameLabel)
}

func packageIn(catalogs []catalog.Listed, catalogName, pkg string) *catalog.Package {
	for _, c := range catalogs {
		if c.Name == catalogName && c.Index != nil {
			return c.Index.Packages[pkg]
		}
	}
	return nil
}

// availableIn looks past the query's range. The next version is the one within it, if there is such a one.
func availableIn(pkg *catalog.Package, query catalog.Query) *v1.AvailableVersions {
	newest := query.Installed
	if newest == nil {
		return nil
	}
	var available v1.AvailableVersions
	allowed := pkg.Path(newest, query)
	query.Range = catalog.Range{}
	if path := pkg.Path(newest, query); len(path) > 0 {
		newest = path[len(path)-1]
		available.Next, available.Latest = append(allowed, path...)[0].Version.String(), newest.Version.String()
	}
	if other, channel := pkg.NewerElsewhere(newest, query.Channels); other != nil {
		available.OtherChannel, available.OtherVersion = channel, other.Version.String()
	}
	if available == (v1.AvailableVersions{}) {
		return nil
	}
	return &available
}

func conditionsFor(pkg *catalog.Package, chosen *catalog.Bundle, query catalog.Query) []metav1.Condition {
	var installed string
	if query.Installed != nil {
		installed = query.Installed.Name
	}
	found := pkg.Deprecations(query.Channels, installed)
	all := slices.DeleteFunc([]string{found.Package, found.Channels, found.Bundle}, func(message string) bool { return message == "" })
	bundle := deprecation(v1.TypeBundleDeprecated, found.Bundle)
	if query.Installed == nil {
		bundle = noBundle()
	}
	upgrade := condition.False(v1.TypeUpgradeAvailable, v1.ReasonUpToDate, "no newer version is held back")
	if held, outside, why := pkg.Beyond(chosen, query); held != nil {
		upgrade = condition.True(v1.TypeUpgradeAvailable, v1.ReasonUnreachable, fmt.Sprintf("%s is available, but %s", held.Version, why))
		if outside {
			upgrade.Reason = v1.ReasonOutsideVersionRange
		}
	}
	return []metav1.Condition{
		deprecation(v1.TypeDeprecated, strings.Join(all, "\n")),
		deprecation(v1.TypePackageDeprecated, found.Package),
		deprecation(v1.TypeChannelDeprecated, found.Channels),
		bundle, upgrade,
	}
}

func deprecation(conditionType, message string) metav1.Condition {
	if message == "" {
		return condition.False(conditionType, v1.ReasonNotDeprecated, "not deprecated")
	}
	return condition.True(conditionType, v1.ReasonDeprecated, message)
}

func noBundle() metav1.Condition {
	return condition.Unknown(v1.TypeBundleDeprecated, v1.ReasonAbsent, "no bundle is installed")
}

func unknownConditions(known known) []metav1.Condition {
	const message = "the package was not resolved in a catalog"
	unknown := func(conditionType string) metav1.Condition {
		return condition.Unknown(conditionType, v1.ReasonDeprecationStatusUnknown, message)
	}
	bundle := unknown(v1.TypeBundleDeprecated)
	if known.installed == nil {
		bundle = noBundle()
	}
	return []metav1.Condition{
		unknown(v1.TypeDeprecated), unknown(v1.TypePackageDeprecated), unknown(v1.TypeChannelDeprecated), bundle,
		condition.Unknown(v1.TypeUpgradeAvailable, v1.ReasonUnresolved, message),
	}
}
