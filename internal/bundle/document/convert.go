package document

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Options say how to convert a document.
type Options struct {
	// Shape is the Go type that the JSON is meant for. It settles what YAML leaves
	// open: where it has a string, 1.10 and true are the strings that were written.
	// Elsewhere, scalars mean what they mean to kubectl.
	Shape reflect.Type
	// DropUnknown leaves out the fields that Shape lacks.
	DropUnknown bool
	// DropNull leaves out the keys whose value is null.
	DropNull bool
	// KeepSpelling writes the number 1.10 as 1.10, and not as 1.1.
	KeepSpelling bool
}

// Converted is a document as compact JSON with sorted keys.
type Converted struct {
	JSON []byte
	// Invalid lists the values that do not fit the shape. JSON has null for them.
	Invalid []Problem
	// Unknown lists the fields that the shape lacks.
	Unknown []Problem
	// Unquoted lists the strings of the shape that kubectl would read as a number or a boolean.
	Unquoted []Problem
	// Respelled lists the values, such as 1.10 and off, that JSON spells in another way and the shape says nothing of.
	Respelled []Problem
}

// Convert turns the document into JSON.
func (d Document) Convert(options Options) Converted {
	c := converter{Options: options}
	c.value(&d.node, options.Shape, nil)
	return c.Converted
}

// Decode fills in all of into that it can. Its error is a Problem for the first value that does not fit.
func (d Document) Decode(into any) error {
	converted := d.Convert(Options{Shape: reflect.TypeOf(into)})
	err := json.Unmarshal(converted.JSON, into)
	if len(converted.Invalid) > 0 {
		return converted.Invalid[0]
	}
	return err
}

type converter struct {
	Options
	Converted
}

const retyping = "a bare 1.20, 0027 or off into 1.2, 23 or false"

func (c *converter) value(node *yaml.Node, shape reflect.Type, path *field.Path) {
	shape = concrete(shape, node)
	start := len(c.JSON)
	switch kind := kindOf(shape); {
	case isNull(node):
		c.JSON = append(c.JSON, "null"...)
	case node.Kind == yaml.MappingNode && (shape == nil || kind == reflect.Struct || kind == reflect.Map):
		c.mapping(node, shape, path)
	case node.Kind == yaml.SequenceNode && (shape == nil || kind == reflect.Slice):
		c.sequence(node, shape, path)
	case node.Kind != yaml.ScalarNode:
		c.value(node, nil, path)
		c.check(node, shape, path, start)
	case kind == reflect.String && node.Tag != "!!binary":
		c.text(node.Value)
		if _, isText := meaningOf(node).(string); !isText {
			report(&c.Unquoted, node, path, "must be text; put it in quotes, since kubectl turns "+retyping)
		}
	case kind == reflect.Slice: // Bytes are written in base64.
		c.text(node.Value)
		c.check(node, shape, path, start)
	case shape != nil:
		c.scalar(node, path)
		c.check(node, shape, path, start)
	default:
		c.scalar(node, path)
		if written := c.JSON[start:]; written[0] != '"' && !strings.EqualFold(string(written), node.Value) {
			report(&c.Respelled, node, path, "put it in quotes if it is text, since Kubernetes turns "+retyping)
		}
	}
}

func (c *converter) mapping(node *yaml.Node, shape reflect.Type, path *field.Path) {
	c.JSON = append(c.JSON, '{')
	start := len(c.JSON)
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		valueShape, known := shapeOf(shape, key.Value)
		if !known && len(c.Unknown) < maxProblems {
			report(&c.Unknown, key, path.Child(key.Value), unknownField(key.Value, shape))
		}
		if !known && c.DropUnknown || isNull(value) && c.DropNull {
			continue
		}
		if len(c.JSON) > start {
			c.JSON = append(c.JSON, ',')
		}
		c.text(key.Value)
		c.JSON = append(c.JSON, ':')
		c.value(value, valueShape, path.Child(key.Value))
	}
	c.JSON = append(c.JSON, '}')
}

func (c *converter) sequence(node *yaml.Node, shape reflect.Type, path *field.Path) {
	if shape != nil {
		shape = shape.Elem()
	}
	c.JSON = append(c.JSON, '[')
	for i, item := range node.Content {
		if i > 0 {
			c.JSON = append(c.JSON, ',')
		}
		c.value(item, shape, path.Index(i))
	}
	c.JSON = append(c.JSON, ']')
}

func (c *converter) text(text string) {
	c.JSON, _ = jsontext.AppendQuote(c.JSON, text) // Its only error tells that it has replaced invalid UTF-8.
}

func (c *converter) scalar(node *yaml.Node, path *field.Path) {
	meaning := meaningOf(node)
	encoded, err := json.Marshal(meaning)
	switch _, isFloat := meaning.(float64); {
	case err != nil || meaning == nil:
		report(&c.Invalid, node, path, "JSON has no such value; quote it if it is text, and remove any !!tag")
		encoded = []byte("null")
	case isFloat && c.KeepSpelling && json.Valid([]byte(node.Value)):
		encoded = []byte(node.Value)
	}
	c.JSON = append(c.JSON, encoded...)
}

// meaningOf returns what a scalar means to kubectl, or nil if it does not fit its tag.
func meaningOf(node *yaml.Node) (meaning any) {
	// The library reads YAML 1.1's yes, no, on and off only when it is asked for a boolean.
	var truth bool
	if node.Style == 0 && len(node.Value) <= len("yes") && node.Decode(&truth) == nil {
		return truth
	}
	if !slices.Contains([]string{"!!int", "!!float", "!!bool", "!!binary"}, node.Tag) {
		return node.Value
	}
	_ = node.Decode(&meaning) // On an error it stays nil.
	return meaning
}

// check has the JSON decoder judge what was written since start. Its own error would repeat a value that may be secret.
func (c *converter) check(node *yaml.Node, shape reflect.Type, path *field.Path, start int) {
	decoded := reflect.New(shape).Interface()
	if shape == quantityType && hugeExponent.MatchString(node.Value) || json.Unmarshal(c.JSON[start:], decoded) != nil {
		report(&c.Invalid, node, path, mismatch(node, shape))
		c.JSON = append(c.JSON[:start], "null"...)
	} else if shape.Kind() == reflect.Float64 {
		rounded, _ := json.Marshal(decoded) // It was decoded from JSON.
		c.JSON = append(c.JSON[:start], rounded...)
	}
}

func report(list *[]Problem, node *yaml.Node, path *field.Path, message string) {
	if len(*list) >= maxProblems {
		return
	}
	problem := Problem{Line: node.Line, Message: message}
	if path != nil {
		problem.Path = path.String()
	}
	*list = append(*list, problem)
}
