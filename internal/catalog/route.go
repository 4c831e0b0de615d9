package catalog

import (
	"cmp"
	"slices"
)

// route returns the bundles that a query leads through, in order. At rest that is the installed one. It is empty if
// nothing fits. Asking again from any of them gives the rest, so an extension never goes round in a circle.
func (q Query) route(g graph) []*Bundle {
	if q.Installed != nil && !q.SelfCertified {
		return newRouter(g, q).route()
	}
	newest := preferred(matching(g.bundles, func(b *Bundle) bool { return q.mayJumpTo(g, b) }))
	switch {
	case newest == nil:
		return nil
	case q.SelfCertified:
		return []*Bundle{newest}
	}
	// Edges may lead on from the highest version, and a first install goes straight to their end.
	q.Installed = newest
	route := q.route(g)
	return route[len(route)-1:]
}

// mayJumpTo is for a query that no edge binds. That allows a downgrade, but does not ask for one: somebody must have
// ruled the installed bundle out. That a catalog deprecates or withdraws it is not enough.
func (q Query) mayJumpTo(g graph, b *Bundle) bool {
	order := 1
	if q.Installed != nil {
		order = g.compare(b, q.Installed)
	}
	if order < 0 && q.Range.Holds(q.Installed.Version) && (!q.Edited || g.entryOf(q.Installed) != nil) {
		return false
	}
	return q.wants(b) && (order == 0 || !q.skips(b))
}

// entryOf returns the graph's bundle of the same version, by preference the one of the same name, or nil.
func (g graph) entryOf(installed *Bundle) (found *Bundle) {
	for _, b := range g.bundles {
		if b.Version.compare(installed.Version) == 0 && (found == nil || b.Name == installed.Name) {
			found = b
		}
	}
	return found
}

// A router follows the edges from the installed bundle, within a query.
type router struct {
	graph
	start *Bundle
	// wanted has the bundles that are in the query's range.
	wanted map[*Bundle]bool
	// steps has, for each bundle that can be reached, those that may come next, newest first.
	steps map[*Bundle][]*Bundle
}

func newRouter(g graph, q Query) router {
	r := router{graph: g, start: cmp.Or(g.entryOf(q.Installed), q.Installed), steps: map[*Bundle][]*Bundle{}}
	r.wanted = map[*Bundle]bool{}
	skipped := map[*Bundle]bool{}
	for _, b := range g.bundles {
		r.wanted[b], skipped[b] = q.wants(b), q.skips(b)
	}
	walk(r.start, func(from *Bundle) []*Bundle {
		// What may follow a skipped bundle may also follow the one before it.
		near := walk(from, func(b *Bundle) []*Bundle {
			switch {
			case b == from && from == r.start: // The catalog may have another name for it.
				return slices.Concat(g.successors(b), g.successors(q.Installed))
			case b == from, skipped[b]:
				return g.successors(b)
			}
			return nil
		})
		r.steps[from] = matching(g.bundles, func(b *Bundle) bool {
			return near.has(b) && b != from && !skipped[b] && (r.wanted[b] || q.via != nil && q.via.Holds(b.Version))
		})
		return r.steps[from]
	})
	return r
}

func (r router) reachedFrom(b *Bundle) ways[*Bundle] {
	return walk(b, func(from *Bundle) []*Bundle { return r.steps[from] })
}

// end returns the newest bundle from which the edges lead no further, or nil. Deprecated ones count only if all are.
func (r router) end() *Bundle {
	reached := r.reachedFrom(r.start)
	ends := matching(r.bundles, func(b *Bundle) bool { return reached.has(b) && r.wanted[b] })
	if current := matching(ends, func(b *Bundle) bool { return b.Deprecation == "" }); len(current) > 0 {
		ends = current
	}
	for _, end := range ends {
		later := r.reachedFrom(end)
		if !slices.ContainsFunc(ends, func(other *Bundle) bool { return later.has(other) && r.leaves(end, other) }) {
			return end
		}
	}
	return nil
}

// leaves reports whether going from one bundle to another is progress: no way leads back, or none that edges name.
func (r router) leaves(from, to *Bundle) bool {
	return !r.reachedFrom(to).has(from) || r.namedBefore(to).has(from.Name) && !r.namedBefore(from).has(to.Name)
}

// A distance is how far a bundle is from the end, on the way with the fewest deprecated bundles.
type distance struct{ deprecated, hops int }

// through is the distance of a bundle whose next hop is b, which has the distance d.
func (d distance) through(b *Bundle) distance {
	return distance{d.deprecated + min(len(b.Deprecation), 1), d.hops + 1}
}

func (r router) distancesTo(end *Bundle) map[*Bundle]distance {
	left := map[*Bundle]distance{end: {}}
	for changed := true; changed; {
		changed = false
		for _, from := range append(slices.Clip(r.bundles), r.start) {
			for _, to := range r.steps[from] {
				rest, leads := left[to]
				old, known := left[from]
				next := rest.through(to)
				if leads && (!known || cmp.Or(next.deprecated-old.deprecated, next.hops-old.hops) < 0) {
					left[from], changed = next, true
				}
			}
		}
	}
	return left
}

// route takes at each hop the newest bundle that leads to the end past as few deprecated ones as can be.
// Within a circle of edges it takes the shortest way, since the newest may lead round again.
func (r router) route() (route []*Bundle) {
	end := r.end()
	switch end {
	case nil:
		return nil
	case r.start:
		return []*Bundle{end}
	}
	left := r.distancesTo(end)
	for at := r.start; at != end; route = append(route, at) {
		at = *find(r.steps[at], func(to *Bundle) bool {
			rest, leads := left[to]
			next := rest.through(to)
			return leads && next.deprecated == left[at].deprecated && (next == left[at] || !r.reachedFrom(to).has(at))
		})
	}
	return route
}
