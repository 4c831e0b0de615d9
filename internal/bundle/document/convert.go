package document

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxProblems keeps a thoroughly wrong file from producing an endless report.
const maxProblems = 100

// Options say how to convert a document.
type Options struct {
	// Shape is the Go type that the JSON is meant for. It settles what YAML leaves
	// open: where it has a string, 1.10 and true are the strings that were written.
	// Without one, scalars mean what they mean to kubectl.
	Shape reflect.Type
	// DropUnknown leaves out the fields that Shape lacks.
	DropUnknown bool
	// DropNull leaves out the keys whose value is null.
	DropNull bool
	// WantQuotes fills in Converted.Unquoted.
	WantQuotes bool
}

// Converted is a document as compact JSON with sorted keys.
type Converted struct {
	// JSON is usable only if Invalid is empty.
	JSON []byte
	// Invalid lists the values that do not fit the shape, and any limit that was passed.
	Invalid []Problem
	// Unknown lists the fields that the shape lacks.
	Unknown []Problem
	// Repeated lists the keys given twice. JSON has the last value.
	Repeated []Problem
	// Unquoted lists the strings of the shape that kubectl would read as a number or a boolean.
	Unquoted []Problem
}

// Convert turns the document into JSON.
func (d Document) Convert(options Options) Converted {
	if d.node == nil {
		return Converted{JSON: []byte("null")}
	}
	c := converter{Options: options, expansion: d.expansion}
	c.value(d.node, options.Shape)
	return c.Converted
}

type converter struct {
	Options
	Converted
	path      []step
	expansion *int
	aliases   int // how many aliases enclose the current node
	stopped   bool
}

// A step is a mapping's key, or a list's index if that is not negative.
type step struct {
	key   string
	index int
}

type entry struct {
	key     string
	line    int
	value   *yaml.Node
	aliased bool
}

func (c *converter) value(node *yaml.Node, shape reflect.Type) {
	if node.Kind == yaml.AliasNode {
		c.aliases++
		c.value(node.Alias, shape)
		c.aliases--
		return
	}
	if len(c.path) > MaxDepth {
		c.stop(node.Line, tooDeep)
	}
	if c.aliases > 0 {
		c.spend(node.Line, len(node.Value))
	}
	if c.stopped {
		return
	}
	if isNull(node) {
		c.JSON = append(c.JSON, "null"...)
		return
	}
	shape = concrete(shape, node)
	switch {
	case shape != nil && decodesItself(shape):
		c.selfDecoding(node, shape)
	case shape != nil && nodeKind(shape) != node.Kind:
		c.mismatch(node, shape)
	case node.Kind == yaml.MappingNode:
		c.mapping(node, shape)
	case node.Kind == yaml.SequenceNode:
		c.sequence(node, shape)
	default:
		c.scalar(node, shape)
	}
}

// selfDecoding lets a type such as Quantity judge its own value, while the path is known.
func (c *converter) selfDecoding(node *yaml.Node, shape reflect.Type) {
	start, invalid := len(c.JSON), len(c.Invalid)
	c.value(node, nil)
	if len(c.Invalid) > invalid || c.stopped {
		return
	}
	if shape == quantityType && hugeExponent.MatchString(node.Value) {
		c.mismatch(node, shape)
	} else if err := json.Unmarshal(c.JSON[start:], reflect.New(shape).Interface()); err != nil {
		c.mismatch(node, shape)
	}
}

func (c *converter) sequence(node *yaml.Node, shape reflect.Type) {
	if shape != nil {
		shape = shape.Elem()
	}
	c.JSON = append(c.JSON, '[')
	for i, item := range node.Content {
		if i > 0 {
			c.JSON = append(c.JSON, ',')
		}
		c.path = append(c.path, step{index: i})
		c.value(item, shape)
		c.path = c.path[:len(c.path)-1]
	}
	c.JSON = append(c.JSON, ']')
}

func (c *converter) mapping(node *yaml.Node, shape reflect.Type) {
	c.JSON = append(c.JSON, '{')
	start := len(c.JSON)
	for _, entry := range c.entries(node, 0) {
		c.path = append(c.path, step{entry.key, -1})
		valueShape, known := shapeOf(shape, entry.key)
		if !known && len(c.Unknown) < maxProblems {
			c.report(&c.Unknown, entry.line, unknownField(entry.key, shape))
		}
		if (known || !c.DropUnknown) && (!c.DropNull || !isNull(dealias(entry.value))) {
			if len(c.JSON) > start {
				c.JSON = append(c.JSON, ',')
			}
			c.entry(entry, valueShape)
		}
		c.path = c.path[:len(c.path)-1]
	}
	c.JSON = append(c.JSON, '}')
}

func (c *converter) entry(entry entry, shape reflect.Type) {
	if entry.aliased {
		c.aliases++
		defer func() { c.aliases-- }()
	}
	c.JSON = append(appendString(c.JSON, entry.key), ':')
	c.value(entry.value, shape)
}

// entries returns a mapping's entries sorted by key, with << merged in and each key once.
func (c *converter) entries(node *yaml.Node, depth int) []entry {
	if depth > MaxDepth {
		c.stop(node.Line, tooDeep)
	}
	entries := make([]entry, 0, len(node.Content)/2)
	var merged []entry
	for i := 0; i+1 < len(node.Content) && !c.stopped; i += 2 {
		key, value := dealias(node.Content[i]), node.Content[i+1]
		if depth > 0 || c.aliases > 0 || key != node.Content[i] {
			c.spend(key.Line, len(key.Value))
		}
		switch {
		case key.Kind != yaml.ScalarNode:
			c.report(&c.Invalid, key.Line, "a key must be plain text; quote a value that starts with {{")
		case key.Tag == "!!merge":
			merged = append(merged, c.merge(dealias(value), depth+1)...)
		default:
			entries = append(entries, entry{key.Value, key.Line, value, depth > 0})
		}
	}

	// After this, the entry that wins is the first of its key: the last own one, else the first merged one.
	byKey := func(a, b entry) int { return cmp.Compare(a.key, b.key) }
	slices.Reverse(entries)
	slices.SortStableFunc(entries, byKey)
	for i := 1; i < len(entries); i++ {
		if entries[i].key == entries[i-1].key {
			c.report(&c.Repeated, entries[i-1].line, fmt.Sprintf("key %q is given twice, first on line %d", entries[i].key, entries[i].line))
		}
	}
	if len(merged) > 0 {
		entries = append(entries, merged...)
		slices.SortStableFunc(entries, byKey)
	}
	return slices.CompactFunc(entries, func(a, b entry) bool { return a.key == b.key })
}

func (c *converter) merge(node *yaml.Node, depth int) []entry {
	sources := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		sources = node.Content
	}
	var merged []entry
	for _, source := range sources {
		c.spend(node.Line, 0)
		if source = dealias(source); source.Kind != yaml.MappingNode {
			c.report(&c.Invalid, node.Line, "<< takes a mapping or a list of mappings")
			continue
		}
		merged = append(merged, c.entries(source, depth)...)
	}
	return merged
}

// spend charges for one node that is reached through an alias.
func (c *converter) spend(line, size int) {
	const punctuation = 4
	if *c.expansion -= size + punctuation; *c.expansion < 0 {
		c.stop(line, fmt.Sprintf("aliases expand to more than %d times the file's size plus %d MiB, which is the limit", expansionFactor, expansionBase>>20))
	}
}

func (c *converter) stop(line int, message string) {
	if !c.stopped {
		c.Invalid = append(c.Invalid, Problem{Line: line, Message: message})
		c.stopped = true
	}
}

func (c *converter) report(list *[]Problem, line int, message string) {
	if len(*list) >= maxProblems {
		return
	}
	var path strings.Builder
	for i, step := range c.path {
		switch {
		case step.index >= 0:
			path.WriteString("[" + strconv.Itoa(step.index) + "]")
		case i > 0:
			path.WriteString("." + step.key)
		default:
			path.WriteString(step.key)
		}
	}
	*list = append(*list, Problem{Line: line, Path: path.String(), Message: message})
}
