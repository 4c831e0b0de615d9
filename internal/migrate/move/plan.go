package move

import (
	"fmt"
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// State is a plan in one word.
type State string

// The states.
const (
	Ready       State = "Ready"
	Blocked     State = "Blocked"
	Interrupted State = "Interrupted"
	Done        State = "Moved"
)

// Obstacle is why an operator cannot move whole, and what would let it. A step of a draft returns one as its error.
type Obstacle v1.Finding

func (o Obstacle) Error() string { return v1.Finding(o).String() }

// NewObstacle words an obstacle. acceptable are the codes that the administrator may override.
func NewObstacle(acceptable []v1.FindingCode, code v1.FindingCode, cure, cause string, args ...any) Obstacle {
	if slices.Contains(acceptable, code) {
		cure += "; or use --accept " + string(code)
	}
	return Obstacle{Code: code, Cause: secret.Redact(fmt.Sprintf(cause, args...)), Cure: cure}
}

// Notes are lines of a plan.
type Notes []string

// Add words a line, without any secret.
func (n *Notes) Add(format string, args ...any) {
	*n = append(*n, secret.Redact(fmt.Sprintf(format, args...)))
}

// FirstOf lists a few items, and counts the rest.
func FirstOf[T any](items []T, shown int, separator string) string {
	var names []string
	for _, item := range items[:min(len(items), shown)] {
		names = append(names, fmt.Sprint(item))
	}
	if len(items) > shown {
		names = append(names, fmt.Sprintf("%d more", len(items)-shown))
	}
	return strings.Join(names, separator)
}
