package catalog

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	schemaPackage      = "olm.package"
	schemaChannel      = "olm.channel"
	schemaBundle       = "olm.bundle"
	schemaDeprecations = "olm.deprecations"
)

// blob is one object of a catalog file: the fields that we use, of all four schemas.
type blob struct {
	Schema         string      `json:"schema" yaml:"schema"`
	Package        string      `json:"package" yaml:"package"`
	Name           string      `json:"name" yaml:"name"`
	DefaultChannel string      `json:"defaultChannel" yaml:"defaultChannel"`
	Description    string      `json:"description" yaml:"description"`
	Image          string      `json:"image" yaml:"image"`
	Entries        []blobEntry `json:"entries" yaml:"entries"`
	Properties     []property  `json:"properties" yaml:"properties"`
}

// blobEntry is an entry of a channel or of a list of deprecations.
type blobEntry struct {
	Name      string   `json:"name" yaml:"name"`
	Replaces  string   `json:"replaces" yaml:"replaces"`
	Skips     []string `json:"skips" yaml:"skips"`
	SkipRange string   `json:"skipRange" yaml:"skipRange"`
	Message   string   `json:"message" yaml:"message"`
	Reference struct {
		Schema string `json:"schema" yaml:"schema"`
		Name   string `json:"name" yaml:"name"`
	} `json:"reference" yaml:"reference"`
}

type property struct {
	Type  string    `json:"type" yaml:"type"`
	Value lazyValue `json:"value" yaml:"value"`
}

// lazyValue is decoded only once its type is known to matter: most of a catalog's bytes are in values that do not.
type lazyValue struct {
	json []byte
	yaml *yaml.Node
}

func (v *lazyValue) UnmarshalJSON(data []byte) error {
	v.json = append([]byte(nil), data...)
	return nil
}

func (v *lazyValue) UnmarshalYAML(node *yaml.Node) error {
	v.yaml = node
	return nil
}

func (v lazyValue) decode(into any) error {
	switch {
	case v.yaml != nil:
		return v.yaml.Decode(into)
	case v.json != nil:
		return json.Unmarshal(v.json, into)
	}
	return errors.New("it has no value")
}

var startsAsJSON = regexp.MustCompile(`^\s*\{\s*["}]`)

// eachBlob calls visit for each object of a JSON or YAML stream that has one of our schemas. One object is in memory at a time.
func eachBlob(content io.Reader, visit func(*blob) error, warn func(string)) error {
	buffered := bufio.NewReaderSize(content, 32<<10)
	start, err := buffered.Peek(4 << 10)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	var decoder interface{ Decode(any) error }
	if startsAsJSON.Match(start) {
		decoder = json.NewDecoder(buffered)
	} else {
		decoder = lenientYAML{yaml.NewDecoder(buffered), warn}
	}
	for number := 1; ; number++ {
		var next *blob
		err := decoder.Decode(&next)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !isTypeMismatch(err):
		case next == nil && err == nil: // An empty document.
		case next == nil || next.Schema == "":
			err = errors.New(`it is not an object with a "schema" field`)
		case !isOurSchema(next.Schema):
			err = nil // Other schemas may give our field names other types.
		case err == nil:
			err = visit(next)
		}
		if err != nil {
			return fmt.Errorf("object %d: %w", number, err)
		}
	}
}

// lenientYAML takes the last value of a repeated key, as the JSON decoder does. The YAML decoder would refuse the file.
type lenientYAML struct {
	documents *yaml.Decoder
	warn      func(string)
}

func (l lenientYAML) Decode(into any) error {
	var document yaml.Node
	if err := l.documents.Decode(&document); err != nil {
		return err
	}
	l.dropRepeatedKeys(&document)
	return document.Decode(into)
}

func (l lenientYAML) dropRepeatedKeys(node *yaml.Node) {
	if node.Kind == yaml.MappingNode {
		kept, position := node.Content[:0], map[string]int{}
		for pair := range slices.Chunk(node.Content, 2) {
			key := pair[0]
			if at, repeated := position[key.Value]; repeated && key.Kind == yaml.ScalarNode {
				l.warn(fmt.Sprintf("%d: key %q is given twice, first on line %d; the last value is used", key.Line, key.Value, kept[at].Line))
				kept[at+1] = pair[1]
				continue
			}
			position[key.Value], kept = len(kept), append(kept, pair...)
		}
		node.Content = kept
	}
	for _, child := range node.Content {
		l.dropRepeatedKeys(child)
	}
}

func isOurSchema(schema string) bool {
	return schema == schemaPackage || schema == schemaChannel || schema == schemaBundle || schema == schemaDeprecations
}

// isTypeMismatch recognises the errors after which both decoders have filled in the other fields and can go on.
func isTypeMismatch(err error) bool {
	var fromJSON *json.UnmarshalTypeError
	var fromYAML *yaml.TypeError
	return errors.As(err, &fromJSON) || errors.As(err, &fromYAML)
}
