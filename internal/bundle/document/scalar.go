package document

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// booleans are those of YAML 1.1, which Kubernetes reads.
var booleans = map[string]bool{
	"true": true, "True": true, "TRUE": true, "false": false, "False": false, "FALSE": false,
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

func (c *converter) scalar(node *yaml.Node, shape reflect.Type) {
	if shape != nil && shape.Kind() == reflect.String && node.Tag != "!!binary" {
		c.JSON = appendString(c.JSON, node.Value)
		if c.WantQuotes && !isText(node) {
			c.report(&c.Unquoted, node.Line,
				`must be text; put it in quotes, since kubectl turns a bare 1.20, 0027 or off into 1.2, 23 or false`)
		}
		return
	}
	value, err := resolve(node)
	if err != nil {
		c.report(&c.Invalid, node.Line, err.Error())
		return
	}
	if shape != nil {
		var fits bool
		if value, fits = fit(value, node.Value, shape); !fits {
			c.mismatch(node, shape)
			return
		}
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		c.report(&c.Invalid, node.Line, "JSON has no such number as "+node.Value+"; quote it if it is text")
	}
	c.JSON = append(c.JSON, encoded...)
}

// resolve gives a scalar the meaning that it has for kubectl.
func resolve(node *yaml.Node) (any, error) {
	if truth, ok := booleans[node.Value]; ok && (node.Style == 0 || node.Tag == "!!bool") {
		return truth, nil
	}
	switch node.Tag {
	case "!!int", "!!float", "!!binary", "!!bool":
		var value any
		if err := node.Decode(&value); err != nil {
			return nil, fmt.Errorf("the value does not fit its tag %s", node.Tag)
		}
		return value, nil
	default:
		return node.Value, nil
	}
}

func isText(node *yaml.Node) bool {
	value, _ := resolve(node) // What does not fit its tag is no text either.
	_, text := value.(string)
	return text
}

// fit returns value as shape takes it.
func fit(value any, written string, shape reflect.Type) (any, bool) {
	given, target := reflect.ValueOf(value), reflect.Zero(shape)
	switch {
	case shape.Kind() == reflect.Slice: // []byte
		_, err := base64.StdEncoding.DecodeString(written)
		return written, err == nil
	case target.CanFloat() && given.CanConvert(shape):
		return given.Convert(shape).Interface(), true
	case target.CanInt() && given.CanInt():
		return value, !target.OverflowInt(given.Int())
	case target.CanInt() && given.CanFloat():
		number := given.Float()
		return int64(number), number == math.Trunc(number) && math.Abs(number) < 1<<53 && !target.OverflowInt(int64(number))
	default:
		return value, given.Kind() == shape.Kind()
	}
}

// mismatch never repeats the value, which may be a password.
func (c *converter) mismatch(node *yaml.Node, shape reflect.Type) {
	message := "must be " + describe(shape)
	switch {
	case node.Kind == yaml.MappingNode:
		message += ", not a mapping"
	case node.Kind == yaml.SequenceNode:
		message += ", not a list"
	case node.Style != 0 && (shape.Kind() == reflect.Bool || reflect.Zero(shape).CanInt() || reflect.Zero(shape).CanFloat()):
		message += ", without quotes"
	}
	c.report(&c.Invalid, node.Line, message)
}

func appendString(out []byte, text string) []byte {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return strconv.AppendQuote(out, text) // Go and JSON agree on printable ASCII
	}
	encoded, _ := json.Marshal(text) // a string always encodes
	return append(out, encoded...)
}
