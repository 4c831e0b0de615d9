package check

import (
	"maps"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
)

// move is a version at which objects may be stored now, and one whose new schema they must fit.
type move struct{ from, to string }

// movesOf covers every stored version, since the API server prunes an object by the schema of the version
// that it is stored at, whether or not that is served.
func movesOf(live, next *crd) []move {
	var moves []move
	add := func(from, to string) {
		if !slices.Contains(moves, move{from, to}) {
			moves = append(moves, move{from, to})
		}
	}
	stored := slices.DeleteFunc(storedVersions(live), func(name string) bool { return versionOf(live, name) == nil })
	for _, name := range stored {
		if versionOf(next, name) != nil {
			add(name, name)
		}
	}
	if convertsByWebhook(next) {
		return moves
	}
	// Without a webhook, an object's next write squeezes it as it is into a served version, and the storage version.
	for _, name := range stored {
		if name == storageVersion(live) || convertsByWebhook(live) && versionOf(next, name) != nil {
			add(name, storageVersion(next))
			add(name, servedVersion(next, storageVersion(next)))
		}
	}
	return moves
}

// schemas returns what the objects fit now, and what they must fit.
func (m move) schemas(live, next *crd) (from, to *schemaProps) {
	from, to = schemaOf(versionOf(live, m.from)), schemaOf(versionOf(next, m.to))
	if live.Spec.PreserveUnknownFields && !next.Spec.PreserveUnknownFields {
		from = schemaOf(nil) // Such a CRD was made before apiextensions v1, and has pruned nothing.
	}
	return from, to
}

var serves = apihelpers.HasServedCRDVersion

// servedVersion returns wanted if it is served. Else, where all versions show the same data, it returns one that is.
func servedVersion(c *crd, wanted string) string {
	if serves(c, wanted) || convertsByWebhook(c) {
		return wanted
	}
	return viewsOf(c, wanted)[0]
}

// viewsOf returns the versions at which to read the objects that are stored at one. It is that one if none is served.
// Without a webhook each served version shows a part of their fields. What none shows, any write drops already.
func viewsOf(c *crd, stored string) []string {
	var served []string
	for _, v := range c.Spec.Versions {
		if v.Served {
			served = append(served, v.Name)
		}
	}
	switch {
	case len(served) == 0 || serves(c, stored):
		return []string{stored}
	case !convertsByWebhook(c):
		return served
	case serves(c, storageVersion(c)):
		return []string{storageVersion(c)}
	}
	return served[:1]
}

// constrainsUnknownFields reports whether a new field appears where objects could already hold anything.
func constrainsUnknownFields(from, to *schemaProps) bool {
	if from == nil || to == nil {
		return false
	}
	for name := range to.Properties {
		old := property(from, name)
		if old == nil && keepsUnknownFields(from) || constrainsUnknownFields(old, property(to, name)) {
			return true
		}
	}
	return constrainsUnknownFields(items(from), items(to)) || constrainsUnknownFields(mapValues(from), mapValues(to))
}

// prunedPaths returns the fields that an object of one schema may hold, and that another would prune.
func prunedPaths(path string, from, to *schemaProps) []string {
	var paths []string
	compare := func(path string, old, next *schemaProps) {
		switch {
		case old == nil:
		case next != nil:
			paths = append(paths, prunedPaths(path, old, next)...)
		case !keepsUnknownFields(to):
			paths = append(paths, pathText(path))
		}
	}
	isResource := path == "" || to.XEmbeddedResource
	known := slices.Concat(slices.Collect(maps.Keys(from.Properties)), slices.Collect(maps.Keys(to.Properties)))
	slices.Sort(known)
	for _, name := range slices.Compact(known) {
		if !isResource || name != "apiVersion" && name != "kind" && name != "metadata" {
			compare(path+"."+name, fieldOf(from, name), fieldOf(to, name))
		}
	}
	compare(path+"[*]", items(from), items(to))
	if from.Type == "object" || to.Type == "object" {
		compare(path+".*", otherFields(from), otherFields(to))
	}
	return paths
}

// fieldOf returns the schema that an object's field has, or nil if that is pruned.
func fieldOf(s *schemaProps, name string) *schemaProps {
	if field := property(s, name); field != nil {
		return field
	}
	return otherFields(s)
}

// otherFields returns the schema of the fields that a schema does not name, or nil if those are pruned.
func otherFields(s *schemaProps) *schemaProps {
	if values := mapValues(s); values != nil || !keepsUnknownFields(s) {
		return values
	}
	return &schemaProps{XPreserveUnknownFields: new(true)}
}
