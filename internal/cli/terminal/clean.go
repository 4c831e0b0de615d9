// Package terminal makes text safe and pleasant to show to a person.
package terminal

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Clean spells out whatever could steer a terminal or disguise text, such as an escape sequence or a change of writing
// direction. Line breaks and tabs stay.
func Clean(text string) string { return escape(text, "\n\t") }

// Line is Clean for text that must not start a line or a column of its own.
func Line(text string) string { return escape(text, "") }

func escape(text, spared string) string {
	var clean strings.Builder
	for _, r := range text { // an invalid byte comes as U+FFFD
		if unicode.IsGraphic(r) || strings.ContainsRune(spared, r) {
			clean.WriteRune(r)
			continue
		}
		quoted := strconv.QuoteRuneToASCII(r)
		clean.WriteString(quoted[1 : len(quoted)-1])
	}
	return clean.String()
}

// Truncate cuts text to at most limit characters, and marks the cut.
func Truncate(text string, limit int) string {
	if limit < 1 || utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:limit-1]) + "…"
}

// CleanJSON escapes the control characters that a JSON encoder lets through. The document means the same afterwards.
func CleanJSON(document string) string {
	var clean strings.Builder
	for _, r := range document {
		if unicode.IsGraphic(r) || r == '\n' || r > 0xffff {
			clean.WriteRune(r)
		} else {
			fmt.Fprintf(&clean, `\u%04x`, r)
		}
	}
	return clean.String()
}
