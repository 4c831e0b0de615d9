package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxEntries bounds the lines and list entries of a file, and so the parser's memory.
// The largest real bundle has 133,000.
const MaxEntries = 700_000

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

// Read calls visit with each non-empty document of a file, until it or the text has a problem.
func Read(data []byte, visit func(Document) *Problem) *Problem {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data)
	if err != nil {
		return &Problem{Line: 1 + bytes.Count(text, newline), Message: "this is not UTF-8; save the file as UTF-8"}
	}
	if Entries(text) > MaxEntries {
		return &Problem{Message: fmt.Sprintf("more than %d lines and list entries, which is the limit", MaxEntries)}
	}
	return Stream(bytes.NewReader(text), visit)
}

// ReadOne reads a file that holds at most one document.
func ReadOne(data []byte) (only Document, problem *Problem) {
	problem = Read(data, func(doc Document) *Problem {
		if only.Exists() {
			return &Problem{Line: doc.Line(), Message: "a second document starts here; give only one"}
		}
		only = doc
		return nil
	})
	if problem != nil {
		return Document{}, problem
	}
	return only, nil
}

// Stream is Read for UTF-8 text of any length. One document is in memory at a time.
func Stream(text io.Reader, visit func(Document) *Problem) (problem *Problem) {
	p := &parser{text: text, line: 1}
	p.json = jsontext.NewDecoder(io.TeeReader(text, &p.ahead),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	r := resolver{allowance: expansionBase}
	for problem == nil {
		node, err := p.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return &Problem{Message: fmt.Sprintf("not valid YAML or JSON: %v; %s", err, syntaxCure)}
		}
		r.repeated = nil
		problem = r.resolve(node, 0, 0)
		if problem == nil && !isNull(node) {
			problem = visit(Document{r.repeated, *node})
		}
	}
	return problem
}

const syntaxCure = "check the indents, quotes and brackets, " +
	"and remove any tab, no-break space, control character or Markdown code fence"

var newline = []byte("\n")

// A parser reads JSON values for as long as there are any, and the rest as YAML, as kubectl does.
// The YAML parser alone would refuse a stream of JSON values, and some of JSON's escapes.
type parser struct {
	text io.Reader
	json *jsontext.Decoder
	yaml *yaml.Decoder
	// taken has the tokens of the current JSON value, and ahead has what the JSON decoder has read beyond them.
	taken, ahead bytes.Buffer
	line         int
}

func (p *parser) next() (*yaml.Node, error) {
	if p.yaml == nil {
		linesBefore := p.line - 1
		p.taken.Reset()
		node, err := p.nextJSON()
		if errors.Is(err, io.EOF) || err == nil && node.Kind != yaml.ScalarNode { // A scalar may be YAML's first key.
			return node, err
		}
		blankLines := strings.NewReader(strings.Repeat("\n", linesBefore))
		p.yaml = yaml.NewDecoder(io.MultiReader(blankLines, &p.taken, &p.ahead, p.text))
	}
	var root yaml.Node
	if err := p.yaml.Decode(&root); err != nil {
		return nil, err
	}
	return root.Content[0], nil
}

// nextJSON returns the next value as the node that it would be in YAML, or nil at a closing bracket.
func (p *parser) nextJSON() (*yaml.Node, error) {
	start := p.json.InputOffset()
	token, err := p.json.ReadToken()
	if err != nil {
		return nil, err
	}
	written := p.ahead.Next(int(p.json.InputOffset() - start))
	p.taken.Write(written)
	p.line += bytes.Count(written, newline)

	node := &yaml.Node{Kind: yaml.SequenceNode, Line: p.line}
	switch token.Kind() {
	case '}', ']':
		return nil, nil
	case '{':
		node.Kind = yaml.MappingNode
	case '"':
		node.Style = yaml.DoubleQuotedStyle
		fallthrough
	case 'n', 't', 'f', '0':
		node.Kind, node.Value = yaml.ScalarNode, token.String()
		node.Tag = node.ShortTag()
		return node, nil
	}
	for {
		child, err := p.nextJSON()
		if child == nil || err != nil {
			return node, err
		}
		node.Content = append(node.Content, child)
	}
}
