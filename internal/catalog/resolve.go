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
	// Passed lists the higher versions from which upgrades have led to Installed. A catalog that lacks those edges, such
	// as a mirror that lags, does not lead back to them.
	Passed []string
	// SelfCertified allows any version to follow Installed, whatever the graph says.
	SelfCertified bool
	// Edited is true if somebody has changed the query since it led to Installed.
	Edited bool
	// Skip lists versions that are never chosen. What may follow one of them may also follow the bundle before it.
	Skip []string

	// accept narrows the choice further, for a dependency.
	accept func(*Bundle) bool
	// via, if set, holds more versions that may be passed through on the way to the Range.
	via *Range
}

// EndingAt returns the query for a digest, which is that of this version. The hops on the way there stay within the
// query's range, unless that is only the version itself.
func (q Query) EndingAt(version Version) Query {
	q.via = new(q.Range)
	if q.Range.Names(version) {
		q.via = &Range{}
	}
	q.Range = RangeOf(version)
	return q
}

// Choice is the answer to a Query.
type Choice struct {
	Catalog  string
	Package  *Package
	Bundle   *Bundle
	priority int32
	// deprecated is true if the upgrades from Bundle end at a deprecated one.
	deprecated bool
}

// Resolve picks the bundle to run next: the installed one, or one that is a single upgrade away.
//
// Each catalog offers the first hop of its best route. Among the offers, one that does not
// end deprecated wins, then the highest priority. Versions are not compared across
// catalogs, so that a catalog cannot take over a package by numbering higher.
func Resolve(catalogs []Catalog, query Query) (Choice, error) {
	var offers []Choice
	for _, catalog := range catalogs {
		pkg := catalog.Index.Packages[query.Package]
		if pkg == nil {
			continue
		}
		if route := query.route(query.graphOf(pkg)); len(route) > 0 {
			offers = append(offers, Choice{
				Catalog: catalog.Name, Package: pkg, Bundle: route[0],
				priority: catalog.Priority, deprecated: route[len(route)-1].Deprecation != "",
			})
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

func (q Query) graphOf(pkg *Package) graph {
	g := newGraph(pkg, q.Channels)
	g.passed = q.Passed
	return g
}

func (q Query) wants(b *Bundle) bool {
	return q.Range.Holds(b.Version) && (q.accept == nil || q.accept(b))
}

func (q Query) skips(b *Bundle) bool {
	return isAmong(b.Version, q.Skip)
}

// rank sorts the better offer first.
func rank(a, b Choice) int {
	switch {
	case a.deprecated == b.deprecated:
		return cmp.Compare(b.priority, a.priority)
	case a.deprecated:
		return 1
	}
	return -1
}

// Beyond returns a later bundle of the query's channels, if the query does not lead there from a bundle, and says why.
// It passes over deprecated bundles and skipped ones. outside is true if only the query's range is in the way.
func (p *Package) Beyond(from *Bundle, query Query) (later *Bundle, outside bool, why string) {
	g := query.graphOf(p)
	if path := query.path(g, from); len(path) > 0 {
		from = path[len(path)-1]
	}
	g.bundles = matching(g.bundles, func(b *Bundle) bool { return g.edges[b.Name] != nil })
	unbounded := query
	unbounded.Range = Range{}
	if way := unbounded.path(g, from); len(way) > 0 && way[len(way)-1].Deprecation == "" {
		later = way[len(way)-1]
		if !query.Range.Holds(later.Version) {
			if query.via != nil {
				return later, true, "spec.source.catalog.digest is set"
			}
			return later, true, fmt.Sprintf("spec.source.catalog.version is %q", query.Range)
		}
		excluded := matching(way, func(b *Bundle) bool { return !query.Range.Holds(b.Version) })
		return later, false, fmt.Sprintf("the way there leads through %s, which spec.source.catalog.version excludes; "+
			"list that in spec.source.catalog.skipVersions to leave it out", versionList(excluded))
	}
	entry := g.entryOf(from)
	for _, b := range g.bundles {
		isLater := b.Version.compare(from.Version) < 0 && g.compare(from, b) < 0
		if query.SelfCertified && isLater && b.Deprecation == "" && !query.skips(b) {
			return b, false, fmt.Sprintf("its number is lower, and SelfCertified goes by numbers; set version to %q", b.Version)
		}
		isOffered := b.Version.compare(from.Version) > 0 && b.Deprecation == "" && !query.skips(b) && !g.isPassed(b)
		if isOffered && !walk(b, g.successors).has(entry) { // Else it came before, whatever its number.
			const cure = "set upgradeConstraintPolicy: SelfCertified to jump"
			return b, false, fmt.Sprintf("no upgrade leads there from %s; %s", from.Version, cure)
		}
	}
	return nil, false, ""
}

// Path returns the upgrades that a query takes from a bundle, in order.
func (p *Package) Path(from *Bundle, query Query) []*Bundle {
	return query.path(query.graphOf(p), from)
}

func (q Query) path(g graph, from *Bundle) []*Bundle {
	q.Installed = from
	route := q.route(g)
	if len(route) == 0 || route[0] == g.entryOf(from) || q.SelfCertified && route[0].Version.compare(from.Version) <= 0 {
		return nil
	}
	return route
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
