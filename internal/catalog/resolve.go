package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Query asks for a bundle of one package.
type Query struct {
	Package  string
	Range    Range
	Channels []string
	// Installed is the bundle that runs, if any. Only its name and version count.
	Installed *Bundle
	// SelfCertified allows any version to follow Installed, whatever the graph says.
	SelfCertified bool
	// Skip lists versions that are never chosen. What may follow one of them may also follow the bundle before it.
	Skip []string

	// accept narrows the choice further, for a dependency.
	accept func(*Bundle) bool
}

// Choice is the answer to a Query.
type Choice struct {
	Catalog  string
	Package  *Package
	Bundle   *Bundle
	priority int32
}

// Resolve picks the bundle to run next: the installed one, or one that is a single upgrade away.
//
// Each catalog offers its best bundle. Among the offers, one that is not
// deprecated wins, then the highest priority. Versions are not compared across
// catalogs, so that a catalog cannot take over a package by numbering higher.
func Resolve(catalogs []Catalog, query Query) (Choice, error) {
	var offers []Choice
	for _, catalog := range catalogs {
		pkg := catalog.Index.Packages[query.Package]
		if pkg == nil {
			continue
		}
		g := newGraph(pkg, query.Channels)
		if best := preferred(query.choices(g)); best != nil {
			offers = append(offers, Choice{Catalog: catalog.Name, Package: pkg, Bundle: best, priority: catalog.Priority})
		}
	}
	if len(offers) == 0 {
		return Choice{}, explainRefusal(catalogs, query)
	}
	slices.SortFunc(offers, func(a, b Choice) int { return cmp.Or(rank(a, b), cmp.Compare(a.Catalog, b.Catalog)) })
	if tied := slices.DeleteFunc(slices.Clone(offers), func(o Choice) bool { return rank(o, offers[0]) != 0 }); len(tied) > 1 {
		return Choice{}, explainTie(tied)
	}
	return offers[0], nil
}

// choices returns the bundles that the query allows next, newest first.
func (q Query) choices(g graph) []*Bundle {
	starts := []*Bundle{q.Installed}
	follows := func(b *Bundle) bool {
		return q.Installed == nil || q.SelfCertified || slices.ContainsFunc(starts, func(from *Bundle) bool { return g.leads(from, b) })
	}
	for _, b := range slices.Backward(g.bundles) {
		if q.skips(b) && follows(b) {
			starts = append(starts, b)
		}
	}
	return matching(g.bundles, func(b *Bundle) bool {
		installed := q.Installed != nil && b.Version.compare(q.Installed.Version) == 0
		return (installed || !q.skips(b) && follows(b)) && q.wants(b)
	})
}

func (q Query) wants(b *Bundle) bool {
	return q.Range.Holds(b.Version) && (q.accept == nil || q.accept(b))
}

func (q Query) skips(b *Bundle) bool {
	return slices.ContainsFunc(q.Skip, func(version string) bool { return Range{text: version}.Names(b.Version) })
}

// rank sorts the better offer first.
func rank(a, b Choice) int {
	return cmp.Or(
		cmp.Compare(min(len(a.Bundle.Deprecation), 1), min(len(b.Bundle.Deprecation), 1)),
		cmp.Compare(b.priority, a.priority),
	)
}

// Beyond returns the newest bundle of the query's channels, if the query does not lead there from a bundle, and says why.
// It passes over deprecated bundles and skipped ones. outside is true if only the query's range is in the way.
func (p *Package) Beyond(from *Bundle, query Query) (newest *Bundle, outside bool, why string) {
	g := newGraph(p, query.Channels)
	if path := p.Path(from, query); len(path) > 0 {
		from = path[len(path)-1]
	}
	offered := func(b *Bundle) bool {
		return b.Version.compare(from.Version) > 0 && b.Deprecation == "" && !query.skips(b) && g.edges[b.Name] != nil
	}
	newer := matching(g.bundles, offered)
	if len(newer) == 0 {
		return nil, false, ""
	}
	reachable, previous := g.reachable(from)
	if query.SelfCertified {
		reachable = newer
	}
	if newest = preferred(matching(reachable, offered)); newest == nil {
		return newer[0], false, fmt.Sprintf("no upgrade leads there from %s; set upgradeConstraintPolicy: SelfCertified to jump", from.Version)
	}
	if !query.Range.Holds(newest.Version) {
		return newest, true, fmt.Sprintf("spec.source.catalog.version is %q", query.Range)
	}
	var excluded []*Bundle
	for step := previous[newest]; step != nil && step != from; step = previous[step] {
		if !query.Range.Holds(step.Version) && !query.skips(step) {
			excluded = append(excluded, step)
		}
	}
	if len(excluded) == 0 {
		return newest, false, "the way there leads through a deprecated version; ask for that one first"
	}
	return newest, false, fmt.Sprintf("the way there leads through %s, which spec.source.catalog.version excludes; "+
		"list that in spec.source.catalog.skipVersions to leave it out", versionList(excluded))
}

// Path returns the upgrades that a query takes from a bundle, in order.
func (p *Package) Path(from *Bundle, query Query) (path []*Bundle) {
	g := newGraph(p, query.Channels)
	for {
		query.Installed = from
		next := preferred(query.choices(g))
		if next == nil || next.Version.compare(from.Version) <= 0 {
			return path
		}
		path, from = append(path, next), next
	}
}

// NewerElsewhere returns the newest bundle above this one in a channel that is not among these, and that channel.
// The default channel comes first, since the others often hold nightly builds.
func (p *Package) NewerElsewhere(than *Bundle, channels []string) (newer *Bundle, channel string) {
	for _, other := range p.Channels {
		if len(channels) == 0 || slices.Contains(channels, other.Name) || other.Deprecation != "" {
			continue
		}
		head := preferred(newGraph(p, []string{other.Name}).bundles)
		switch {
		case head == nil || head.Version.compare(than.Version) <= 0:
		case other.Name == p.DefaultChannel:
			return head, other.Name
		case newer == nil || head.Version.compare(newer.Version) > 0:
			newer, channel = head, other.Name
		}
	}
	return newer, channel
}

// Deprecations are a catalog's messages about what an extension uses. An empty one means "not deprecated".
type Deprecations struct{ Package, Channels, Bundle string }

// Deprecations covers the given channels, or all if none is given, and the named bundle.
func (p *Package) Deprecations(channels []string, bundle string) Deprecations {
	found := Deprecations{Package: p.Deprecation}
	var messages []string
	for _, channel := range p.Channels {
		if channel.Deprecation != "" && (len(channels) == 0 || slices.Contains(channels, channel.Name)) {
			messages = append(messages, channel.Deprecation)
		}
	}
	found.Channels = strings.Join(messages, "\n")
	if entry := p.Bundle(bundle); entry != nil {
		found.Bundle = entry.Deprecation
	}
	return found
}
