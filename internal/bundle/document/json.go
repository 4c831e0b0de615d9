package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// isJSON reports whether text is a stream of JSON objects or arrays. YAML parsers
// refuse some of these: streams, surrogate pairs, some tabs.
func isJSON(text []byte) bool {
	if start := bytes.TrimSpace(text); len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// jsonReader builds the nodes that YAML would, keeping lines and repeated keys.
type jsonReader struct {
	decoder *json.Decoder
	text    []byte
	offset  int64
	line    int
}

func jsonNodes(text []byte) func() (*yaml.Node, error) {
	r := &jsonReader{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	r.decoder.UseNumber()
	return func() (*yaml.Node, error) { return r.node(0) }
}

func (r *jsonReader) node(depth int) (*yaml.Node, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, err
	}
	end := r.decoder.InputOffset()
	r.line += bytes.Count(r.text[r.offset:end], []byte("\n"))
	r.offset = end
	if depth > MaxDepth {
		return nil, Problem{Line: r.line, Message: tooDeep}
	}

	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch value := token.(type) {
	case nil:
		node.Tag = "!!null"
	case bool:
		node.Tag, node.Value = "!!bool", strconv.FormatBool(value)
	case string:
		node.Tag, node.Value, node.Style = "!!str", value, yaml.DoubleQuotedStyle
	case json.Number:
		node.Value = value.String()
		node.Tag = node.ShortTag()
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if value == '{' {
			node.Kind = yaml.MappingNode
		}
		for r.decoder.More() {
			child, err := r.node(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = r.decoder.Token()
	}
	return node, err
}
