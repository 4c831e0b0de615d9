package catalog

import (
	"slices"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/util/sets"
)

// graph is a package's upgrade graph, narrowed to some of its channels.
type graph struct {
	// bundles are those in the channels, newest first.
	bundles []*Bundle
	edges   map[string][]edge // by the name of the bundle that they lead to
	// descends is true if an edge names a bundle with a higher version than its own. Few catalogs have one.
	descends bool
	// passed is a query's Passed.
	passed []string
	// known remembers the successors that have been asked for.
	known map[*Bundle][]*Bundle
}

type edge struct {
	Entry
	skipRange semver.Range
}

func (e Entry) equal(other Entry) bool {
	return e.Replaces == other.Replaces && e.SkipRange == other.SkipRange && slices.Equal(e.Skips, other.Skips)
}

// newGraph takes no channels to mean all of them, and then also holds the bundles that are in none.
func newGraph(pkg *Package, channels []string) graph {
	g := graph{edges: map[string][]edge{}, known: map[*Bundle][]*Bundle{}}
	for _, channel := range pkg.Channels {
		if len(channels) > 0 && !slices.Contains(channels, channel.Name) {
			continue
		}
		for _, entry := range channel.Entries {
			// Channels mostly repeat each other's entries.
			if slices.ContainsFunc(g.edges[entry.Name], func(e edge) bool { return e.equal(entry) }) {
				continue
			}
			e := edge{Entry: entry}
			if entry.SkipRange != "" {
				e.skipRange, _ = semver.ParseRange(entry.SkipRange) // OLM ignores a skipRange that it cannot parse.
			}
			g.edges[entry.Name] = append(g.edges[entry.Name], e)
		}
	}
	higher := sets.New[string]()
	for i := range pkg.Bundles {
		bundle := &pkg.Bundles[i]
		if len(channels) == 0 || g.edges[bundle.Name] != nil {
			g.bundles = append(g.bundles, bundle)
		}
		for _, e := range g.edges[bundle.Name] {
			g.descends = g.descends || higher.Has(e.Replaces) || higher.HasAny(e.Skips...)
		}
		higher.Insert(bundle.Name)
	}
	return g
}

// successors returns the bundles that one upgrade leads to, newest first.
//
// An edge that names a bundle is followed to any version. A skipRange leads only up, and never back to a bundle that
// such edges have left behind, as that of 2.4.0 would from its successor 2.4.0-1.
func (g graph) successors(from *Bundle) []*Bundle {
	if known, asked := g.known[from]; asked {
		return known
	}
	var leftBehind ways[string]
	if g.descends {
		leftBehind = g.namedBefore(from)
	}
	g.known[from] = matching(g.bundles, func(to *Bundle) bool {
		return to.Name != from.Name && slices.ContainsFunc(g.edges[to.Name], func(e edge) bool {
			return e.Replaces == from.Name || slices.Contains(e.Skips, from.Name) ||
				e.skipRange != nil && to.Version.compare(from.Version) > 0 &&
					e.skipRange(from.Version.Version) && !leftBehind.has(to.Name) && !g.isPassed(to)
		})
	})
	return g.known[from]
}

func (g graph) isPassed(b *Bundle) bool {
	return len(g.passed) > 0 && slices.Contains(g.passed, b.Version.String())
}

// compare orders a bundle against the installed one by their versions, unless it came first whatever its number.
func (g graph) compare(b, installed *Bundle) int {
	order := b.Version.compare(installed.Version)
	if order > 0 && (g.isPassed(b) ||
		g.descends && g.namedBefore(installed).has(b.Name) && !g.namedBefore(b).has(installed.Name)) {
		return -1
	}
	return order
}

// namedBefore returns the names of the bundles from which replaces and skips lead to this one.
func (g graph) namedBefore(b *Bundle) ways[string] {
	return walk(b.Name, func(name string) (named []string) {
		for _, e := range g.edges[name] {
			named = append(append(named, e.Replaces), e.Skips...)
		}
		return named
	})
}

// reachable returns what any number of upgrades lead to, newest first, and the shortest ways there.
func (g graph) reachable(start *Bundle) ([]*Bundle, ways[*Bundle]) {
	found := walk(start, g.successors)
	return matching(g.bundles, func(b *Bundle) bool { return b.Name != start.Name && found.has(b) }), found
}

// ways has each node that a walk has reached, with the one before it. Before the start is the zero value.
type ways[Node comparable] map[Node]Node

func (w ways[Node]) has(node Node) bool {
	_, reached := w[node]
	return reached
}

// to returns the shortest way from the start to a node, with both ends.
func (w ways[Node]) to(node Node) (way []Node) {
	var none Node
	for ; node != none; node = w[node] {
		way = append(way, node)
	}
	slices.Reverse(way)
	return way
}

func walk[Node comparable](start Node, step func(Node) []Node) ways[Node] {
	var none Node
	found := ways[Node]{start: none}
	for queue := []Node{start}; len(queue) > 0; queue = queue[1:] {
		for _, next := range step(queue[0]) {
			if !found.has(next) {
				found[next] = queue[0]
				queue = append(queue, next)
			}
		}
	}
	return found
}

func matching(bundles []*Bundle, keep func(*Bundle) bool) []*Bundle {
	var kept []*Bundle
	for _, bundle := range bundles {
		if keep(bundle) {
			kept = append(kept, bundle)
		}
	}
	return kept
}

// preferred returns the newest bundle that is not deprecated, else the newest, else nil.
func preferred(newestFirst []*Bundle) *Bundle {
	if len(newestFirst) == 0 {
		return nil
	}
	return newestFirst[max(0, slices.IndexFunc(newestFirst, func(b *Bundle) bool { return b.Deprecation == "" }))]
}
