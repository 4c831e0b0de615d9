// Package condition builds status conditions whose messages fit.
package condition

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// A message may take 32 KiB, but nobody reads that much.
const (
	MaxMessage = 8 << 10
	MaxLines   = 25
)

// True returns a condition with that status.
func True(conditionType, reason, message string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, Message: message}
}

// False returns a condition with that status.
func False(conditionType, reason, message string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

// Unknown returns a condition with that status.
func Unknown(conditionType, reason, message string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionUnknown, Reason: reason, Message: message}
}

// Of returns the condition of a type, which is zero if it is absent.
func Of(conditions []metav1.Condition, conditionType string) metav1.Condition {
	if found := meta.FindStatusCondition(conditions, conditionType); found != nil {
		return *found
	}
	return metav1.Condition{}
}

// With returns a copy of conditions with the updates. Each keeps its transition time unless its status changes.
func With(conditions []metav1.Condition, generation int64, updates ...metav1.Condition) []metav1.Condition {
	conditions = slices.Clone(conditions)
	for _, update := range updates {
		update.ObservedGeneration, update.LastTransitionTime = generation, metav1.Time{}
		if update.Message != Of(conditions, update.Type).Message { // That one has been clipped already.
			update.Message = Clip(update.Message, MaxMessage)
		}
		meta.SetStatusCondition(&conditions, update)
	}
	return conditions
}

// Health is the verdict that kstatus is to reach.
type Health int

// The verdicts.
const (
	Ready Health = iota
	// Waiting is for what is not ready, and that only a person can move on.
	Waiting
	Reconciling
	Stalled
)

// Conditions returns Ready, Reconciling and Stalled.
func (h Health) Conditions(reason, message string) []metav1.Condition {
	abnormal := func(conditionType string, holds bool) metav1.Condition {
		if holds {
			return True(conditionType, reason, message)
		}
		return False(conditionType, v1.ReasonAsExpected, "")
	}
	ready := False(v1.TypeReady, reason, message)
	if h == Ready {
		ready.Status = metav1.ConditionTrue
	}
	return []metav1.Condition{
		ready, abnormal(v1.TypeReconciling, h == Reconciling), abnormal(v1.TypeStalled, h == Stalled),
	}
}

// SameState reports whether conditions differ in no more than their messages.
func SameState(a, b []metav1.Condition) bool {
	return slices.EqualFunc(a, b, func(a, b metav1.Condition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason &&
			a.LastTransitionTime.Equal(&b.LastTransitionTime)
	})
}

// Clip makes text fit for a condition or an Event: redacted, then cut to size bytes. Half a secret could not be found.
func Clip(text string, size int) string {
	const ellipsis = "…"
	text = secret.Redact(text)
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size-len(ellipsis)], "") + ellipsis
}

// Abridge returns the first lines, and a count of the rest.
func Abridge(lines []string) []string {
	var kept []string
	for _, line := range lines[:min(len(lines), MaxLines)] {
		kept = append(kept, Clip(line, MaxMessage))
	}
	if len(lines) > MaxLines {
		kept = append(kept, fmt.Sprintf("and %d more", len(lines)-MaxLines))
	}
	return kept
}

// AbridgeFindings returns the first findings, redacted and clipped as messages are.
func AbridgeFindings(findings []v1.Finding) (kept []v1.Finding) {
	for _, finding := range findings[:min(len(findings), MaxLines)] {
		finding.Cause = Clip(finding.Cause, MaxMessage/2)
		finding.Cure = Clip(finding.Cure, MaxMessage/2)
		kept = append(kept, finding)
	}
	return kept
}

// Summarize makes one message of lines.
func Summarize(lines []string) string { return strings.Join(Abridge(lines), "\n") }

// Lines returns the text of each item.
func Lines[T fmt.Stringer](items []T) []string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = item.String()
	}
	return lines
}
