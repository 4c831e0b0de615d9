package catalog

import (
	"slices"

	"github.com/blang/semver/v4"
)

// graph is a package's upgrade graph, narrowed to some of its channels.
type graph struct {
	// bundles are those in the channels, newest first.
	bundles []*Bundle
	edges   map[string][]edge // by the name of the bundle that they lead to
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
	g := graph{edges: map[string][]edge{}}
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
	for i := range pkg.Bundles {
		if bundle := &pkg.Bundles[i]; len(channels) == 0 || g.edges[bundle.Name] != nil {
			g.bundles = append(g.bundles, bundle)
		}
	}
	return g
}

// leads reports whether the graph allows the step in one upgrade.
func (g graph) leads(from, to *Bundle) bool {
	for _, e := range g.edges[to.Name] {
		if e.Replaces == from.Name || slices.Contains(e.Skips, from.Name) || e.skipRange != nil && e.skipRange(from.Version.Version) {
			return from.Name != to.Name
		}
	}
	return false
}

// reachable returns what any number of upgrades lead to, newest first, and for each the bundle before it on a shortest way.
func (g graph) reachable(start *Bundle) (bundles []*Bundle, previous map[*Bundle]*Bundle) {
	previous = map[*Bundle]*Bundle{}
	unseen := matching(g.bundles, func(b *Bundle) bool { return b.Version.compare(start.Version) > 0 })
	for queue := []*Bundle{start}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		unseen = slices.DeleteFunc(unseen, func(to *Bundle) bool {
			if !g.leads(from, to) {
				return false
			}
			previous[to] = from
			queue = append(queue, to)
			return true
		})
	}
	return matching(g.bundles, func(b *Bundle) bool { return previous[b] != nil }), previous
}

func matching(bundles []*Bundle, keep func(*Bundle) bool) []*Bundle {
	return slices.DeleteFunc(slices.Clone(bundles), func(b *Bundle) bool { return !keep(b) })
}

// preferred returns the newest bundle that is not deprecated, else the newest, else nil.
func preferred(newestFirst []*Bundle) *Bundle {
	if len(newestFirst) == 0 {
		return nil
	}
	return newestFirst[max(0, slices.IndexFunc(newestFirst, func(b *Bundle) bool { return b.Deprecation == "" }))]
}
