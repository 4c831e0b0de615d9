package edits

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Difference is a field in which a live object is not as it is wanted.
type Difference struct {
	// path has an item of a list as "[name]".
	path []string
	// Manifest is nil for a field that the manifest does not set, and Live for one that the object lacks.
	Manifest, Live any
	// managers are the field managers that own the live value.
	managers []string
}

func (d Difference) String() string { return strings.ReplaceAll(strings.Join(d.path, "."), ".[", "[") }

// pointer has a * for each item of a list.
func (d Difference) pointer() (pointer string) {
	for _, step := range d.path {
		if strings.HasPrefix(step, "[") {
			step = "*"
		}
		pointer += "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(step)
	}
	return pointer
}

func (d Difference) field() string { return d.path[len(d.path)-1] }

// IsOnlyRevisors reports whether no other manager holds the live value.
func (d Difference) IsOnlyRevisors() bool {
	isOthers := func(manager string) bool { return manager != v1.FieldManager }
	return len(d.managers) > 0 && !slices.ContainsFunc(d.managers, isOthers)
}

// Merge returns the content of wanted, with the live value of each difference for which keepLive is true.
// wanted is the manifest with the API server's defaults, without which each default would look like an edit.
func (in Installer) Merge(manifest, wanted, live *object, keepLive func(Difference) bool) map[string]any {
	return asMap(in.rootOf(manifest, wanted, live).mergeMap(keepLive))
}

func (in Installer) rootOf(manifest, wanted, live *object) node {
	owners := ownership{}
	for _, entry := range live.GetManagedFields() {
		var fields map[string]any
		if entry.Subresource != "status" && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil {
			owners = append(owners, owned{entry.Manager, fields})
		}
	}
	return node{manifest: in.ContentOf(manifest), wanted: in.ContentOf(wanted), live: in.ContentOf(live), owners: owners}
}

func (in Installer) differencesOf(manifest, wanted, live *object) (found []Difference) {
	in.Merge(manifest, wanted, live, func(d Difference) bool {
		found = append(found, d)
		return false
	})
	return found
}

// ContentOf returns a copy of an object without its name and the bookkeeping of installers and controllers.
func (in Installer) ContentOf(object *object) map[string]any {
	content, metadata := runtime.DeepCopyJSON(object.Object), map[string]any{}
	for _, section := range []string{"labels", "annotations"} {
		entries := asMap(asMap(content["metadata"])[section])
		maps.DeleteFunc(entries, func(key string, _ any) bool { return in.IsMark(key) || isBookkeeping(key) })
		if len(entries) > 0 {
			metadata[section] = entries
		}
	}
	content["metadata"] = metadata
	delete(content, "status")
	if content["aggregationRule"] != nil {
		delete(content, "rules") // The cluster fills them.
	}
	return content
}

func isBookkeeping(key string) bool {
	return strings.Contains(key, v1.OLMGroup+"/") || strings.Contains(key, v1.GroupVersion.Group+"/") ||
		key == corev1.LastAppliedConfigAnnotation || key == "deployment.kubernetes.io/revision"
}

// WithContent returns an object that has the name of another.
func WithContent(named *object, content map[string]any) *object {
	whole := &object{Object: content}
	whole.SetNamespace(named.GetNamespace())
	whole.SetName(named.GetName())
	return whole
}

func asMap(value any) map[string]any {
	fields, _ := value.(map[string]any)
	return fields
}

func asList(value any) []any {
	items, _ := value.([]any)
	return items
}

// owned is the part of a manager's managedFields that is below one field.
type owned struct {
	manager string
	fields  map[string]any
}

type ownership []owned

func (o ownership) below(member string) (next ownership) {
	for _, each := range o {
		if fields, owns := each.fields[member]; owns {
			next = append(next, owned{each.manager, asMap(fields)})
		}
	}
	return next
}

// isWhole reports whether a field is owned only as a whole, as a selector is.
func (o ownership) isWhole() bool {
	return len(o) > 0 && !slices.ContainsFunc(o, func(each owned) bool { return len(each.fields) > 0 })
}

// listKeys returns the fields by which the items of a list are told apart, or nil if they are not.
func (o ownership) listKeys() []string {
	keys := map[string]any{}
	for _, each := range o {
		for member := range each.fields {
			if encoded, isItem := strings.CutPrefix(member, "k:"); isItem {
				_ = kjson.Unmarshal([]byte(encoded), &keys) // The API server wrote it.
			}
		}
	}
	return slices.Sorted(maps.Keys(keys))
}

// node is one field in each of the three objects.
type node struct {
	path                   []string
	manifest, wanted, live any
	owners                 ownership
}

// unions are the lists whose items have fields that exclude each other, so that half of one item is not valid.
var unions = []string{"env", "volumes"}

// merge returns nil for a field that is to be absent.
func (n node) merge(keepLive func(Difference) bool) any {
	if reflect.DeepEqual(n.wanted, n.live) {
		return n.wanted
	}
	last := len(n.path) - 1
	isItem := strings.HasPrefix(n.path[last], "[")
	keys := n.owners.listKeys()
	switch {
	case isItem && (n.wanted == nil || slices.Contains(unions, n.path[last-1])):
	case slices.Contains([]string{"metadata", "labels", "annotations", "data", "binaryData"}, n.path[last]) &&
		asMap(n.wanted) != nil && (n.live == nil || asMap(n.live) != nil):
		return n.mergeMap(keepLive)
	case asMap(n.live) != nil && (n.wanted == nil || asMap(n.wanted) != nil) && !n.owners.isWhole():
		return n.mergeMap(keepLive)
	case asList(n.live) != nil && len(keys) > 0:
		return n.mergeList(keys, keepLive)
	}
	d := Difference{path: n.path, Manifest: n.manifest, Live: n.live}
	for _, each := range n.owners {
		d.managers = append(d.managers, each.manager)
	}
	if keepLive(d) {
		return n.live
	}
	return n.wanted
}

func (n node) mergeMap(keepLive func(Difference) bool) any {
	manifest, wanted, live := asMap(n.manifest), asMap(n.wanted), asMap(n.live)
	names := slices.AppendSeq(slices.Collect(maps.Keys(wanted)), maps.Keys(live))
	slices.Sort(names)
	merged := map[string]any{}
	for _, name := range slices.Compact(names) {
		path := append(slices.Clip(n.path), name)
		child := node{path, manifest[name], wanted[name], live[name], n.owners.below("f:" + name)}
		if value := child.merge(keepLive); value != nil {
			merged[name] = value
		}
	}
	if len(merged) == 0 && (wanted == nil || live == nil) {
		return nil
	}
	return merged
}

// mergeList has the wanted items first, in their order.
func (n node) mergeList(keys []string, keepLive func(Difference) bool) any {
	var order []string
	items := map[string]*node{}
	nodeOf := func(item any) *node {
		name, member := keyOf(item, keys)
		if items[name] == nil {
			path := append(slices.Clip(n.path), "["+name+"]")
			items[name] = &node{path: path, owners: n.owners.below(member)}
			order = append(order, name)
		}
		return items[name]
	}
	for i, item := range asList(n.wanted) {
		child := nodeOf(item)
		child.wanted = item
		// The manifest's item may lack a key that has a default, so it is found by its place.
		if shipped := asList(n.manifest); i < len(shipped) {
			child.manifest = shipped[i]
		}
	}
	for _, item := range asList(n.live) {
		nodeOf(item).live = item
	}
	var merged []any
	for _, name := range order {
		if item := items[name].merge(keepLive); item != nil {
			merged = append(merged, item)
		}
	}
	if merged == nil {
		return nil
	}
	return merged
}

// keyOf returns what tells an item of a list from the others, as a path has it and as managedFields has it.
func keyOf(item any, keys []string) (name, member string) {
	key := map[string]any{}
	for _, field := range keys {
		if value := asMap(item)[field]; value != nil {
			encoded, _ := json.Marshal(value) // It was decoded from JSON.
			key[field], name = value, name+"/"+strings.Trim(string(encoded), `"`)
		}
	}
	encoded, _ := json.Marshal(key)
	return strings.TrimPrefix(name, "/"), "k:" + string(encoded)
}
