package document

import (
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	// maxDepth is how deeply values may nest. Large CRDs reach about 40.
	maxDepth = 200
	// Aliases may add expansionFactor times the size of the values before them, plus expansionBase bytes.
	expansionFactor = 4
	expansionBase   = 1 << 20
	// maxProblems keeps a thoroughly wrong file from producing an endless report.
	maxProblems = 100
)

var (
	tooDeep  = fmt.Sprintf("values nest more than %d levels deep, which is the limit", maxDepth)
	tooLarge = fmt.Sprintf("aliases expand to more than %d times the file's size plus %d MiB, which is the limit",
		expansionFactor, expansionBase>>20)
)

// A resolver replaces the aliases and merge keys of one file, within the limits.
// The YAML library's own decoder refuses a repeated key, and takes quadratic time to look for one.
type resolver struct {
	// allowance is how many bytes aliases may still add.
	allowance int
	// anchors has the anchored values that are complete.
	anchors  map[string]extent
	repeated []Problem
}

// extent is the size of a value with its aliases expanded.
type extent struct{ bytes, depth int }

// resolve edits node in place. An alias shares its anchor's content, so nothing grows here.
func (r *resolver) resolve(node *yaml.Node, depth int) (extent, *Problem) {
	if node.Kind == yaml.AliasNode {
		size, complete := r.anchors[node.Value]
		r.allowance -= size.bytes
		switch {
		case !complete || depth+size.depth > maxDepth:
			return size, &Problem{Line: node.Line, Message: tooDeep}
		case r.allowance < 0:
			return size, &Problem{Line: node.Line, Message: tooLarge}
		}
		*node = *node.Alias
		return size, nil
	}
	const punctuation = 4
	size := extent{bytes: len(node.Value) + punctuation}
	if depth > maxDepth {
		return size, &Problem{Line: node.Line, Message: tooDeep}
	}
	r.allowance += expansionFactor * size.bytes
	delete(r.anchors, node.Anchor)
	for _, child := range node.Content {
		inner, problem := r.resolve(child, depth+1)
		if problem != nil {
			return size, problem
		}
		size = extent{size.bytes + inner.bytes, max(size.depth, inner.depth+1)}
	}
	if node.Anchor != "" {
		r.anchors[node.Anchor] = size
	}
	if node.Kind == yaml.MappingNode {
		return size, r.mergeKeys(node)
	}
	return size, nil
}

// mergeKeys leaves a mapping sorted, with each key once: its own last value, or else the first that << brings in.
func (r *resolver) mergeKeys(node *yaml.Node) *Problem {
	var own, merged [][]*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		key, sources := pair[0], pair[1:]
		if key.Kind != yaml.ScalarNode {
			return &Problem{Line: key.Line, Message: "a key must be plain text; quote a value that starts with {{"}
		}
		if key.Tag != "!!merge" {
			own = append(own, pair)
			continue
		}
		if sources[0].Kind == yaml.SequenceNode {
			sources = sources[0].Content
		}
		for _, source := range sources {
			if source.Kind != yaml.MappingNode {
				return &Problem{Line: key.Line, Message: "<< takes a mapping or a list of mappings"}
			}
			merged = slices.AppendSeq(merged, slices.Chunk(source.Content, 2))
		}
	}
	byKey := func(a, b []*yaml.Node) int { return cmp.Compare(a[0].Value, b[0].Value) }
	slices.Reverse(own)
	slices.SortStableFunc(own, byKey)
	for i := 1; i < len(own) && len(r.repeated) < maxProblems; i++ {
		if later, earlier := own[i-1][0], own[i][0]; later.Value == earlier.Value {
			message := fmt.Sprintf("key %q is given twice, first on line %d", later.Value, earlier.Line)
			r.repeated = append(r.repeated, Problem{Line: later.Line, Message: message})
		}
	}
	pairs := slices.Concat(own, merged)
	slices.SortStableFunc(pairs, byKey)
	node.Content = slices.Concat(slices.CompactFunc(pairs, func(a, b []*yaml.Node) bool { return byKey(a, b) == 0 })...)
	return nil
}
