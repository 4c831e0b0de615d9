// Package textfile reads settings and keys however an editor or a shell saved them.
package textfile

import (
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file's content in UTF-8, without a byte order mark.
func Read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return Decode(data), err
}

// Decode is Read for content that is at hand.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Damage is replaced, and left to the parser.
	return text
}
