package terminal

import (
	"bytes"
	"fmt"
	"unicode"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"
)

// CleanJSON escapes what a JSON encoder lets through, and Line would not. The document means the same afterwards.
func CleanJSON(document []byte) []byte {
	return escapeQuoted(document, func(r rune) string {
		if high, low := utf16.EncodeRune(r); r > 0xffff {
			return fmt.Sprintf(`\u%04x\u%04x`, high, low)
		}
		return fmt.Sprintf(`\u%04x`, r)
	})
}

// CleanYAML is CleanJSON for one YAML document. Only double quotes have escapes, so it first puts text in those.
func CleanYAML(document []byte) ([]byte, error) {
	if !needsEscapes(document) {
		return document, nil
	}
	var root yaml.Node
	if err := yaml.Unmarshal(document, &root); err != nil {
		return nil, err
	}
	quote(&root)
	var quoted bytes.Buffer
	encoder := yaml.NewEncoder(&quoted) // It folds no line, so none comes to start with a part of a value.
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(&root); err != nil {
		return nil, err
	}
	if err := encoder.Close(); err != nil {
		return nil, err
	}
	return escapeQuoted(quoted.Bytes(), func(r rune) string {
		if r > 0xffff {
			return fmt.Sprintf(`\U%08x`, r)
		}
		return fmt.Sprintf(`\u%04x`, r)
	}), nil
}

func quote(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && needsEscapes([]byte(node.Value)) {
		node.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quote(child)
	}
}

func isUnseen(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }

func needsEscapes(text []byte) bool {
	return bytes.ContainsFunc(text, isUnseen) || inlineCommand.Match(text) ||
		bytes.Contains(text, []byte("::")) && leadingCommand.Match(text)
}

// escapeQuoted takes a document in which all that needs an escape stands in double quotes.
func escapeQuoted(document []byte, spell func(rune) string) []byte {
	var clean bytes.Buffer
	for _, r := range string(document) {
		if isUnseen(r) {
			clean.WriteString(spell(r))
		} else {
			clean.WriteRune(r)
		}
	}
	return inlineCommand.ReplaceAll(clean.Bytes(), []byte(`#\u0023$1[`))
}
