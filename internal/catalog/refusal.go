package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// explainRefusal says why no catalog has a bundle for the query, and what they have instead.
func explainRefusal(catalogs []Catalog, query Query) error {
	var reasons []string
	for _, catalog := range catalogs {
		if pkg := catalog.Index.Packages[query.Package]; pkg != nil {
			reasons = append(reasons, fmt.Sprintf("catalog %q: %s", catalog.Name, explainPackage(pkg, query)))
		}
	}
	if len(reasons) == 0 {
		return UnknownPackage(catalogs, query.Package)
	}
	return errors.New(strings.Join(reasons, ". "))
}

// An UnknownPackageError is for a name that none of the catalogs has.
type UnknownPackageError struct {
	error
	NoCatalog bool
}

// UnknownPackage returns an UnknownPackageError, which suggests the nearest names that the catalogs do have.
func UnknownPackage(catalogs []Catalog, name string) error {
	if len(catalogs) == 0 {
		return UnknownPackageError{
			fmt.Errorf("no catalog is available to look for package %q in; create a ClusterCatalog", name), true,
		}
	}
	var searched []string
	for _, catalog := range catalogs {
		searched = append(searched, catalog.Name)
	}
	advice := `"revisor search" lists the packages`
	if nearest := nearestPackages(catalogs, name); len(nearest) > 0 {
		advice = "did you mean " + quoted(nearest, " or ") + "?"
	}
	return UnknownPackageError{error: fmt.Errorf("no package %q in catalog %s; %s", name, quoted(searched, " or "), advice)}
}

func nearestPackages(catalogs []Catalog, wanted string) []string {
	// Most names end in "-operator", which would make them all look alike.
	stem := func(name string) string { return strings.TrimSuffix(strings.ToLower(name), "-operator") }
	distances := map[string]int{}
	for _, catalog := range catalogs {
		for name := range catalog.Index.Packages {
			distance := min(levenshtein.ComputeDistance(stem(name), stem(wanted)),
				levenshtein.ComputeDistance(name, wanted))
			if distance <= max(2, len(stem(wanted))/4) || len(stem(wanted)) > 2 && strings.Contains(name, stem(wanted)) {
				distances[name] = distance
			}
		}
	}
	names := slices.SortedFunc(maps.Keys(distances), func(a, b string) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a, b))
	})
	return names[:min(3, len(names))]
}

func explainPackage(pkg *Package, query Query) string {
	g := query.graphOf(pkg)
	subject := pkg.Name
	if len(query.Channels) > 0 {
		subject += " in channel " + quoted(query.Channels, " or ")
	}
	if len(g.bundles) == 0 {
		return fmt.Sprintf("%s has no bundle in channel %s; its channels are %s", pkg.Name,
			quoted(query.Channels, " or "), cmp.Or(quoted(pkg.ChannelNames(), ", "), "none"))
	}
	wanted := func(b *Bundle) bool { return query.wants(b) && !query.skips(b) }
	inRange := matching(g.bundles, wanted)
	if len(inRange) > 0 {
		return explainNoUpgrade(g, subject, inRange[0], query)
	}
	if skipped := matching(g.bundles, query.wants); len(skipped) > 0 {
		return fmt.Sprintf("%s %s is in spec.source.catalog.skipVersions; remove it there, or ask for another version",
			subject, versionList(skipped))
	}
	reason := fmt.Sprintf("no version of %s matches %q; it has %s", subject, query.Range, versionList(g.bundles))
	if query.accept != nil {
		reason = fmt.Sprintf("no version of %s fits; it has %s", subject, versionList(g.bundles))
	}
	if elsewhere := preferred(matching(newGraph(pkg, nil).bundles, wanted)); elsewhere != nil {
		if channels := pkg.ChannelsOf(elsewhere.Name); len(channels) > 0 {
			reason += fmt.Sprintf("; %s is in channel %s", elsewhere.Version, quoted(channels, " and "))
		}
	}
	return reason
}

// explainNoUpgrade is for a range that holds bundles, the newest of which is given, but none that may follow the
// installed one.
func explainNoUpgrade(g graph, subject string, newest *Bundle, query Query) string {
	const override = "set upgradeConstraintPolicy: SelfCertified"
	installed := query.Installed
	reachable, shortest := g.reachable(installed)
	target := preferred(matching(reachable, func(b *Bundle) bool { return query.wants(b) && !query.skips(b) }))
	const isOlder = "%s %s is older than the installed %s; "
	switch {
	case query.SelfCertified:
		return fmt.Sprintf(isOlder+"set version to %[2]q to downgrade", subject, newest.Version, installed.Version)
	case target == nil && g.compare(newest, installed) < 0:
		return fmt.Sprintf(isOlder+"ask for the exact version of a retained revision to roll back, or %s to downgrade",
			subject, newest.Version, installed.Version, override)
	case len(reachable) == 0:
		return fmt.Sprintf("%s has no upgrade from the installed %s; %s to move to %s regardless",
			subject, installed.Version, override, newest.Version)
	case target == nil:
		return fmt.Sprintf("no upgrade of %s leads from the installed %s to %s; it can reach %s; "+
			"choose one of those, or %s",
			subject, installed.Version, newest.Version, versionList(reachable), override)
	}
	way := shortest.to(target)
	return fmt.Sprintf("%s %s is not a direct upgrade from the installed %s; the way is %s; set version to %q "+
		"to take each step in turn, list in skipVersions those to leave out, or %s to jump",
		subject, target.Version, installed.Version, strings.Join(versionsOf(way), " → "), RangeOver(way), override)
}

// RangeOver returns a range that holds each of the bundles.
func RangeOver(bundles []*Bundle) string {
	byVersion := func(a, b *Bundle) int { return a.Version.compare(b.Version) }
	lowest, highest := slices.MinFunc(bundles, byVersion).Version, slices.MaxFunc(bundles, byVersion).Version
	lowest.Build, highest.Build = nil, nil
	// Only a range that names a prerelease holds any.
	if len(lowest.Pre) == 0 && slices.ContainsFunc(bundles, func(b *Bundle) bool { return len(b.Version.Pre) > 0 }) {
		return fmt.Sprintf(">=%s-0 <=%s", lowest, highest)
	}
	return fmt.Sprintf(">=%s <=%s", lowest, highest)
}

func explainTie(tied []Choice) error {
	var offers []string
	for _, offer := range tied {
		offers = append(offers, fmt.Sprintf("%q (%s)", offer.Catalog, offer.Bundle.Version))
	}
	return fmt.Errorf("catalogs %s offer %s at the same priority, %d; raise the spec.priority of one, or select one by the label %s",
		strings.Join(offers, " and "), tied[0].Package.Name, tied[0].priority, v1.CatalogNameLabel)
}

func versionsOf(bundles []*Bundle) (versions []string) {
	for _, bundle := range bundles {
		versions = append(versions, bundle.Version.String())
	}
	return versions
}

func versionList(bundles []*Bundle) string { return firstFew(versionsOf(bundles), ", ", 15) }

func firstFew(items []string, separator string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:limit], separator), separator, len(items)-limit)
}

func quoted(names []string, separator string) string {
	if len(names) == 0 {
		return ""
	}
	return `"` + strings.Join(names, `"`+separator+`"`) + `"`
}
