// Package terminal makes text safe and pleasant to show to a person.
package terminal

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/revisor-k8s/revisor/internal/secret"
)

// Line makes one line of others' text. It masks secrets, and spells out whatever could steer a terminal or a CI runner,
// or disguise text, such as a line break, an escape sequence or a change of writing direction.
func Line(text string) string { return escape(secret.Redact(text), "") }

// Clean is Line for a message of several lines. Those after the first are indented, so that none passes for a message
// of its own. Tabs stay.
func Clean(text string) string {
	lines := strings.Split(secret.Redact(text), "\n")
	for i, line := range lines {
		lines[i] = escape(line, "\t")
	}
	return strings.Join(lines, "\n  ")
}

var (
	// leadingCommand is what GitHub Actions obeys at the start of a line, also an indented one.
	leadingCommand = regexp.MustCompile(`(?m)^([\t\pZ]*)::`)
	// inlineCommand is what GitHub Actions, Azure Pipelines and TeamCity obey anywhere in a line.
	inlineCommand = regexp.MustCompile(`##(\w*)\[`)
)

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
	return inlineCommand.ReplaceAllString(leadingCommand.ReplaceAllString(clean.String(), `$1\x3a:`), `#\x23$1[`)
}

// Truncate cuts text to at most limit characters, and marks the cut.
func Truncate(text string, limit int) string {
	if limit < 1 || utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:limit-1]) + "…"
}
