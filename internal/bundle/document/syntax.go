package document

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	yamlError     = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// commonSlips are what editors and web pages leave behind, and parsers describe badly.
var commonSlips = []struct {
	line *regexp.Regexp
	cure string
}{
	{regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f]`), "remove the control character on line %d, or save the file as UTF-8"},
	{regexp.MustCompile("^```"), "remove the Markdown code fence on line %d"},
	{regexp.MustCompile(`^ *\t`), "indent line %d with spaces, not tabs"},
	{regexp.MustCompile(`(^ *|[:-])\x{a0}`), "line %d has a no-break space, which must be a plain one"},
	{regexp.MustCompile(`^\s*/[/*]`), "the comment on line %d must start with #"},
}

func syntaxProblem(err error, text []byte) *Problem {
	if problem, ok := errors.AsType[Problem](err); ok {
		return &problem
	}
	match := yamlError.FindStringSubmatch(err.Error())
	if match == nil {
		return &Problem{Message: err.Error()}
	}
	line, err := strconv.Atoi(match[1])
	if err != nil {
		line = 1 // the parser does not number the first line
	}
	message := match[2]
	if strings.Contains(message, "exceeded max depth") {
		return &Problem{Line: line, Message: tooDeep}
	}
	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+anchor[1]))
		line = 1 + bytes.Count(before, []byte("\n"))
	}
	return &Problem{Line: line, Message: "not valid YAML or JSON: " + message + cureNear(line, text)}
}

// cureNear looks around a line too, since a parser often stumbles a little before or after the cause.
func cureNear(line int, text []byte) string {
	const reach = 2
	number := 0
	for content := range bytes.Lines(text) {
		if number++; number < line-reach {
			continue
		} else if number > line+reach {
			break
		}
		for _, slip := range commonSlips {
			if slip.line.Match(content) {
				return "; " + fmt.Sprintf(slip.cure, number)
			}
		}
	}
	return ""
}
