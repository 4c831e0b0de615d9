package edits

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

// Pods restart when the items of a list in their template change places. A merge patch puts a new item first, while
// kubectl set puts it last.

// ChangesPods reports whether applying the manifest changes the template of the object's pods.
func (p Pair) ChangesPods() bool {
	template := revision.PodTemplatePath(p.Live)
	isInTemplate := func(d Difference) bool { return hasPrefix(d.path, template) }
	return len(template) > 0 &&
		(slices.ContainsFunc(slices.Concat(p.Edits(), p.Overwritten()), isInTemplate) || len(p.moves()) > 0)
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

// Reordering returns a patch that puts the lists of the manifest's pod template in the live order, or nil if they are.
func (p Pair) Reordering() (*render.Patch, error) {
	moves := p.moves()
	if len(moves) == 0 {
		return nil, nil //nolint:nilnil // Absence is an answer.
	}
	encoded, err := yaml.Marshal(moves)
	target := &render.PatchTarget{Kind: p.Manifest.GetKind(), Name: regexp.QuoteMeta(p.Manifest.GetName())}
	return &render.Patch{Target: target, Patch: string(encoded)}, err
}

// operation is one of a JSON patch.
type operation struct {
	Op   string `json:"op"`
	From string `json:"from"`
	Path string `json:"path"`
}

func (p Pair) moves() []operation {
	template := revision.PodTemplatePath(p.Live)
	if len(template) == 0 {
		return nil
	}
	n := p.installer.rootOf(p.Manifest, p.wanted, p.Live)
	for _, name := range template {
		n = n.field(name)
	}
	return n.moves("/" + strings.Join(template, "/"))
}

func (n node) field(name string) node {
	return node{wanted: asMap(n.wanted)[name], live: asMap(n.live)[name], owners: n.owners.below("f:" + name)}
}

// moves takes items only to the end of their list, which a later version of the manifest has too.
func (n node) moves(pointer string) (moves []operation) {
	for _, name := range slices.Sorted(maps.Keys(asMap(n.wanted))) {
		moves = append(moves, n.field(name).moves(pointer+"/"+name)...)
	}
	keys := n.owners.listKeys()
	if len(keys) == 0 {
		return moves
	}
	live, places := asList(n.live), map[string]int{}
	for place, item := range live {
		name, _ := keyOf(item, keys)
		if _, repeated := places[name]; repeated {
			return moves // Nothing tells which is which.
		}
		places[name] = place
	}
	// order has the live place of each wanted item.
	var order []int
	for i, item := range asList(n.wanted) {
		name, member := keyOf(item, keys)
		place, exists := places[name]
		if !exists {
			return moves // The list changes in any case.
		}
		order = append(order, place)
		child := node{wanted: item, live: live[place], owners: n.owners.below(member)}
		moves = append(moves, child.moves(pointer+"/"+strconv.Itoa(i))...)
	}
	last := -1
	for _, place := range slices.Sorted(slices.Values(order)) {
		if at := slices.Index(order, place); at < last {
			moves = append(moves, operation{"move", pointer + "/" + strconv.Itoa(at), pointer + "/-"})
			order = append(slices.Delete(order, at, at+1), place)
		}
		last = slices.Index(order, place)
	}
	return moves
}
