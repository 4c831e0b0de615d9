package diff

import (
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// MarkGenerated notes on each object that is written the fields that a chart generates anew at each render.
func (r *Report) MarkGenerated(generated revision.Generated) {
	for i := range r.Objects {
		object := &r.Objects[i]
		paths := generated[object.Identity().String()]
		if object.Action == Added || object.Hidden && object.Action != Removed {
			object.Generated = paths
			continue
		}
		object.Generated = nil
		for j, field := range object.Fields {
			if slices.ContainsFunc(paths, func(path string) bool { return isWithin(path, field.Path) || isWithin(field.Path, path) }) {
				object.Fields[j].Generated = true
				object.Generated = append(object.Generated, field.Path)
			}
		}
	}
}

func isWithin(path, outer string) bool {
	rest, found := strings.CutPrefix(path, outer)
	return found && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// DropGenerated takes the marked fields out again, for two renders that stand for one stored output.
func (r *Report) DropGenerated() {
	var kept []ObjectChange
	for _, object := range r.Objects {
		marked := len(object.Generated) > 0 && len(object.Fields) > 0
		object.Fields = slices.DeleteFunc(object.Fields, func(field FieldChange) bool { return field.Generated })
		object.Generated = nil
		if marked && len(object.Fields) == 0 {
			r.Unchanged++
		} else {
			kept = append(kept, object)
		}
	}
	r.Objects = kept
}

// Regenerated returns the objects, each with its fields, in which a generated value takes the place of one in use.
func (r Report) Regenerated(unwritten []v1.ObjectIdentity) (objects []string) {
	for _, object := range r.Objects {
		var paths []string
		if object.Hidden && object.Action == Changed {
			paths = object.Generated
		}
		for _, field := range object.Fields {
			if field.Generated && field.Action == Changed {
				paths = append(paths, field.Path)
			}
		}
		if len(paths) > 0 && !slices.Contains(unwritten, object.Identity()) {
			objects = append(objects, object.Identity().String()+" ("+strings.Join(paths, ", ")+")")
		}
	}
	return objects
}
