// Package document reads YAML and JSON files, and turns each document into JSON.
//
// Libraries parse the text and judge the values. This package adds what Kubernetes' own decoder loses: the line of each
// problem, and the spelling of an unquoted 1.10 where text is expected.
package document

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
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

// A Document is one value of a file, with no aliases left in it. The zero Document is absent.
type Document struct {
	// Repeated lists the keys that are given twice, of which the last value is kept. It is empty in a document's parts.
	Repeated []Problem
	node     yaml.Node
}

// Exists reports whether the document is present and not null.
func (d Document) Exists() bool { return !isNull(&d.node) }

// Line is where the document starts.
func (d Document) Line() int { return d.node.Line }

// Text is a scalar as it was written, and empty for anything else.
func (d Document) Text() string {
	if !d.Exists() {
		return ""
	}
	return d.node.Value
}

// Field returns the value of a mapping's key.
func (d Document) Field(key string) Document {
	if at := d.indexOf(key); at >= 0 {
		return Document{node: *d.node.Content[at+1]}
	}
	return Document{}
}

// Without returns a mapping less one key.
func (d Document) Without(key string) Document {
	if at := d.indexOf(key); at >= 0 {
		d.node.Content = slices.Concat(d.node.Content[:at], d.node.Content[at+2:])
	}
	return d
}

func (d Document) indexOf(key string) int {
	for i := 0; d.node.Kind == yaml.MappingNode && i < len(d.node.Content); i += 2 {
		if d.node.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// Items returns the entries of a list, and nil for anything else.
func (d Document) Items() []Document {
	if d.node.Kind != yaml.SequenceNode {
		return nil
	}
	items := make([]Document, len(d.node.Content))
	for i, item := range d.node.Content {
		items[i].node = *item
	}
	return items
}

// LineOf is the line of the value at a path such as spec.ports[0].name, or of its nearest ancestor.
func (d Document) LineOf(path string) int {
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
		next := d.Field(step)
		i, err := strconv.ParseUint(step, 10, 31)
		if err == nil && d.node.Kind == yaml.SequenceNode && int(i) < len(d.node.Content) {
			next.node = *d.node.Content[i]
		}
		if next.node.IsZero() {
			break
		}
		d = next
	}
	return d.Line()
}

func isNull(node *yaml.Node) bool { return node.Kind == 0 || node.Tag == "!!null" }
