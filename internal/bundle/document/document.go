// Package document reads YAML and JSON as people save them, and turns each
// document into JSON. Every problem carries its line.
package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxDepth is how deeply values may nest. Large CRDs reach about 40.
	MaxDepth = 200
	// MaxEntries bounds the lines and list entries of a file, and so the parser's memory. The largest real bundle has 133,000.
	MaxEntries = 700_000
	// Aliases may add expansionFactor times a file's size, plus expansionBase bytes.
	expansionFactor = 4
	expansionBase   = 1 << 20
)

// A Problem is something wrong at one place in a file.
type Problem struct {
	Line    int    // 0 when unknown
	Path    string // such as spec.ports[0].name; empty for the document as a whole
	Message string
}

func (p Problem) Error() string {
	if p.Path == "" {
		return p.Message
	}
	return p.Path + ": " + p.Message
}

// In describes the problem as file:line: path: message.
func (p Problem) In(file string) string {
	if p.Line > 0 {
		file += ":" + strconv.Itoa(p.Line)
	}
	return file + ": " + p.Error()
}

// A Document is one value of a file. The zero Document is absent.
type Document struct {
	node *yaml.Node
	// expansion is what aliases may still add, shared by the documents of a file.
	expansion *int
}

// Read yields the non-empty documents of a file, one at a time. A Problem ends the sequence.
func Read(data []byte) iter.Seq2[Document, *Problem] {
	return func(yield func(Document, *Problem) bool) {
		text, problem := decodeText(data)
		if problem == nil && Entries(text) > MaxEntries {
			problem = &Problem{Message: fmt.Sprintf("more than %d lines and list entries, which is the limit", MaxEntries)}
		}
		if problem != nil {
			yield(Document{}, problem)
			return
		}
		expansion := expansionBase + expansionFactor*len(text)
		next := yamlNodes(text)
		if isJSON(text) {
			next = jsonNodes(text)
		}
		for {
			node, err := next()
			switch {
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				yield(Document{}, syntaxProblem(err, text))
				return
			case !isNull(node) && !yield(Document{node, &expansion}, nil):
				return
			}
		}
	}
}

// ReadOne reads a file that holds at most one document.
func ReadOne(data []byte) (Document, *Problem) {
	var only Document
	for doc, problem := range Read(data) {
		if problem != nil {
			return Document{}, problem
		}
		if only.Exists() {
			return Document{}, &Problem{Line: doc.Line(), Message: "a second document starts here; this file takes one, so merge them"}
		}
		only = doc
	}
	return only, nil
}

// Exists reports whether the document is present and not null.
func (d Document) Exists() bool { return d.node != nil && !isNull(d.node) }

// Line is where the document starts.
func (d Document) Line() int {
	if d.node == nil {
		return 0
	}
	return d.node.Line
}

// Text is a scalar as it was written, and empty for anything else.
func (d Document) Text() string {
	if !d.Exists() || d.node.Kind != yaml.ScalarNode {
		return ""
	}
	return d.node.Value
}

// Field returns the value of a mapping's key.
func (d Document) Field(key string) Document {
	if d.node == nil || d.node.Kind != yaml.MappingNode {
		return Document{}
	}
	// What is wrong with the mapping is reported when it is converted.
	budget := *d.expansion
	c := converter{expansion: &budget}
	for _, entry := range c.entries(d.node, 0) {
		if entry.key == key {
			return Document{dealias(entry.value), d.expansion}
		}
	}
	return Document{}
}

// Items returns the entries of a list, and false for anything else.
func (d Document) Items() ([]Document, bool) {
	if d.node == nil || d.node.Kind != yaml.SequenceNode {
		return nil, false
	}
	items := make([]Document, len(d.node.Content))
	for i, item := range d.node.Content {
		items[i] = Document{dealias(item), d.expansion}
	}
	return items, true
}

// LineOf is the line of the value at a path such as spec.ports[0].name, or of its nearest ancestor.
func (d Document) LineOf(path string) int {
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
		next := d.Field(step)
		if items, isList := d.Items(); isList {
			if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(items) {
				next = items[i]
			}
		}
		if next.node == nil {
			break
		}
		d = next
	}
	return d.Line()
}

func decodeText(data []byte) ([]byte, *Problem) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data)
	if err != nil {
		return nil, &Problem{Line: 1 + bytes.Count(text, []byte("\n")), Message: "this is not UTF-8; save the file as UTF-8"}
	}
	// Joining files with cat leaves their byte-order marks at the start of lines.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}

// Entries estimates, without parsing, how many values text holds. Memory follows this
// count: a parsed list can be a hundred times the size of its text.
func Entries(text []byte) int {
	count := func(mark string) int { return bytes.Count(text, []byte(mark)) }
	entries := max(count("\n"), count("\r"), count(":")+count("?")) // One line can hold many keys.
	// The last three are the other line breaks of YAML.
	for _, separator := range []string{",", "[", "{", "- ", "\u0085", "\u2028", "\u2029"} {
		entries += count(separator)
	}
	return entries
}

func yamlNodes(text []byte) func() (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	return func() (*yaml.Node, error) {
		var root yaml.Node
		if err := decoder.Decode(&root); err != nil {
			return nil, err
		}
		return dealias(root.Content[0]), nil
	}
}

var tooDeep = fmt.Sprintf("values nest more than %d levels deep, which is the limit", MaxDepth)

func dealias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Tag == "!!null"
}
