package bundle

import (
	"fmt"
	"strings"

	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// maxListed keeps a report short enough for a condition's message.
const maxListed = 50

// An InvalidError lists what is wrong with a bundle. Reading the same files again cannot help.
type InvalidError struct {
	// Faults each begin with a file, and its line where that is known.
	Faults []string
}

func (e *InvalidError) Error() string {
	if len(e.Faults) == 1 {
		return "invalid bundle: " + e.Faults[0]
	}
	return fmt.Sprintf("invalid bundle, %d faults:\n  %s", len(e.Faults), strings.Join(abridge(e.Faults), "\n  "))
}

func abridge(lines []string) []string {
	if len(lines) <= maxListed {
		return lines
	}
	return append(lines[:maxListed:maxListed], fmt.Sprintf("and %d more", len(lines)-maxListed))
}

type findings struct {
	faults, warnings []string
}

func (f *findings) fault(file string, line int, format string, args ...any) {
	f.faults = append(f.faults, document.Problem{Line: line, Message: fmt.Sprintf(format, args...)}.In(file))
}

func (f *findings) warn(file string, line int, format string, args ...any) {
	f.warnings = append(f.warnings, document.Problem{Line: line, Message: fmt.Sprintf(format, args...)}.In(file))
}

// add records what is wrong with a file's text, if anything is.
func (f *findings) add(file string, problem *document.Problem) {
	if problem != nil {
		f.faults = append(f.faults, problem.In(file))
	}
}

func (f *findings) warnOfRepeatedKeys(file string, doc document.Document) {
	for _, repeated := range doc.Repeated {
		f.warn(file, repeated.Line, "%v; the last value is used", repeated)
	}
}

// usable records a conversion's problems, and returns its JSON if that can be used.
func (f *findings) usable(file string, converted document.Converted) []byte {
	for _, problem := range converted.Respelled {
		f.warnings = append(f.warnings, problem.In(file))
	}
	for _, problem := range converted.Invalid {
		f.add(file, &problem)
		converted.JSON = nil
	}
	return converted.JSON
}
