package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

const (
	findingsShown = 5
	findingLength = 300
)

// summary counts any number of faults and keeps the first few, so that a message always fits in a condition.
type summary struct {
	first []string
	count int
}

func summaryOf(risks []Risk) summary {
	var found summary
	for _, risk := range risks {
		found.add(risk.String())
	}
	return found
}

func (f *summary) add(text string) {
	text = condition.Clip(text, findingLength)
	if slices.Contains(f.first, text) {
		return
	}
	if f.count++; len(f.first) < findingsShown {
		f.first = append(f.first, text)
	}
}

func (f *summary) String() string {
	text := strings.Join(f.first, "; ")
	if more := f.count - len(f.first); more > 0 {
		text += fmt.Sprintf("; and %d more", more)
	}
	return text
}

// counted is "3 nouns: first; second; third".
func (f *summary) counted(noun string) string {
	if f.count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s: %s", f.count, noun, f)
}
