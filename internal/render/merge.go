package render

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/kustomize/kyaml/yaml/merge2"
)

func (c compiledPatch) applyMerge(o *unstructured.Unstructured) (map[string]any, error) {
	// As in a kustomization, the target says which object is meant, whatever the patch calls itself.
	patch := c.merge.Copy()
	patch.SetApiVersion(o.GetAPIVersion())
	patch.SetKind(o.GetKind())
	if err := errors.Join(patch.SetName(o.GetName()), patch.SetNamespace(o.GetNamespace())); err != nil {
		return nil, err
	}
	named, err := contentOf(patch)
	if err != nil {
		return nil, err
	}
	part, err := yaml.FromMap(partOf(o.Object, named))
	if err != nil {
		return nil, err
	}
	order := listOrder{}
	order.note(part.YNode())
	part, err = merge2.Merge(patch, part, yaml.MergeOptions{ListIncreaseDirection: yaml.MergeOptionsListPrepend})
	if err != nil || part.IsNilOrEmpty() {
		return nil, err
	}
	order.restore(part.YNode())
	patched, err := contentOf(part)
	if err != nil {
		return nil, err
	}
	if path := leftOut("", named, patched, isSameOrText); path != "" {
		return nil, fmt.Errorf("%s cannot be merged; each item of that list needs its key, such as name", path[1:])
	}
	if path := leftOut("", named, patched, isSame); path != "" {
		return nil, fmt.Errorf("%s has a number where text belongs; put it in quotes", path[1:])
	}
	return withPart(o.Object, named, patched), nil
}

func contentOf(node *yaml.RNode) (content map[string]any, _ error) {
	encoded, err := node.MarshalJSON()
	if err == nil {
		err = kjson.Unmarshal(encoded, &content)
	}
	return content, err
}

// listOrder has the place of each item in its list, from 1. Kustomize moves the items that a patch names to the front.
// Its option to append would keep them, but would change the objects of every extension whose patch adds an item.
type listOrder map[*yaml.Node]int

func (order listOrder) note(node *yaml.Node) {
	for i, child := range node.Content {
		if node.Kind == yaml.SequenceNode {
			order[child] = i + 1
		}
		order.note(child)
	}
}

var variableReference = regexp.MustCompile(`\$\(([^()]+)\)`)

// restore puts each item back in its place. A new one goes first, except that it follows the items before it in the
// patch, and the variables that it refers to: the kubelet expands $(NAME) only from earlier ones.
func (order listOrder) restore(node *yaml.Node) {
	for _, child := range node.Content {
		order.restore(child)
	}
	if node.Kind != yaml.SequenceNode {
		return
	}
	placeByName := map[string]int{}
	for _, item := range node.Content {
		placeByName[textOf(item, "name")] = order[item]
	}
	latest := 0
	for _, item := range node.Content {
		if order[item] == 0 {
			for _, reference := range variableReference.FindAllStringSubmatch(textOf(item, "value"), -1) {
				latest = max(latest, placeByName[reference[1]])
			}
		}
		latest = max(latest, order[item])
		order[item] = cmp.Or(2*order[item], 2*latest+1) // A new item gets an odd place, between two old ones.
	}
	slices.SortStableFunc(node.Content, func(a, b *yaml.Node) int { return order[a] - order[b] })
}

func textOf(item *yaml.Node, field string) string {
	if found := yaml.NewRNode(item).Field(field); found != nil {
		return found.Value.YNode().Value
	}
	return ""
}

// leftOut returns the path of something that a merge asked for and its result lacks, or "".
// Kustomize drops an item without a key in silence.
func leftOut(path string, asked, result any, same func(asked, result any) bool) string {
	switch asked := asked.(type) {
	case nil:
	case map[string]any:
		fields, _ := result.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(asked)) {
			lost := leftOut(path+"."+name, asked[name], fields[name], same)
			if lost != "" && asked[directive] != "delete" && !strings.HasPrefix(name, "$") {
				return lost
			}
		}
	case []any:
		items, _ := result.([]any)
		items = append(slices.Clip(items), nil) // Nil stands for the place of an item that only deletes.
		for _, item := range asked {
			if !slices.ContainsFunc(items, func(have any) bool { return leftOut(path, item, have, same) == "" }) {
				return path
			}
		}
	default:
		if !same(asked, result) {
			return path
		}
	}
	return ""
}

func isSame(asked, result any) bool { return fmt.Sprint(asked) == fmt.Sprint(result) }

// isSameOrText also accepts a number that kustomize has made into other text, as 987654321 into "9.87654321e+08".
func isSameOrText(asked, result any) bool {
	_, askedText := asked.(string)
	_, gotText := result.(string)
	return isSame(asked, result) || gotText && !askedText
}
