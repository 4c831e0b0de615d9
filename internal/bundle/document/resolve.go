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

// A resolver replaces the aliases and merge keys of one file, within the limits.
// The YAML library's own decoder refuses a repeated key, and takes quadratic time to look for one.
type resolver struct {
	// allowance is how many bytes aliases may still add.
	allowance int
	repeated  []Problem
}

// resolve edits node in place. An alias shares its anchor's content, so nothing grows here.
// aliasLine is the line of the alias through which node was reached, or 0.
func (r *resolver) resolve(node *yaml.Node, depth, aliasLine int) *Problem {
	if node.Kind == yaml.AliasNode {
		aliasLine, *node = cmp.Or(aliasLine, node.Line), *node.Alias
	}
	if size := len(node.Value) + len(`"": `); aliasLine == 0 {
		r.allowance += expansionFactor * size
	} else {
		r.allowance -= size
	}
	switch {
	case depth > maxDepth:
		const tooDeep = "values nest more than %d levels deep, which is the limit"
		return &Problem{Line: cmp.Or(aliasLine, node.Line), Message: fmt.Sprintf(tooDeep, maxDepth)}
	case r.allowance < 0:
		const tooLarge = "aliases expand to more than %d times the file's size plus %d MiB, which is the limit"
		return &Problem{Line: aliasLine, Message: fmt.Sprintf(tooLarge, expansionFactor, expansionBase>>20)}
	}
	for _, child := range node.Content {
		if problem := r.resolve(child, depth+1, aliasLine); problem != nil {
			return problem
		}
	}
	if node.Kind == yaml.MappingNode {
		return r.mergeKeys(node)
	}
	return nil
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
