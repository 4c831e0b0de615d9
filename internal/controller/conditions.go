package controller

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A message may take 32 KiB, but nobody reads that much.
const (
	maxMessage = 8 << 10
	maxLines   = 25
)

func isTrue(conditionType, reason, message string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, Message: message}
}

func isFalse(conditionType, reason, message string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

// setConditions keeps each condition's transition time unless its status changes.
func setConditions(conditions *[]metav1.Condition, generation int64, updates ...metav1.Condition) {
	for _, update := range updates {
		update.ObservedGeneration, update.LastTransitionTime = generation, metav1.Time{}
		update.Message = clip(update.Message, maxMessage)
		meta.SetStatusCondition(conditions, update)
	}
}

func clip(text string, size int) string {
	const ellipsis = "…"
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size-len(ellipsis)], "") + ellipsis
}

// abridge returns the first lines, and a count of the rest.
func abridge(lines []string) []string {
	var kept []string
	for _, line := range lines[:min(len(lines), maxLines)] {
		kept = append(kept, clip(line, maxMessage))
	}
	if len(lines) > maxLines {
		kept = append(kept, fmt.Sprintf("and %d more", len(lines)-maxLines))
	}
	return kept
}

func summarize(lines []string) string { return strings.Join(abridge(lines), "\n") }

func linesOf[T fmt.Stringer](items []T) []string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = item.String()
	}
	return lines
}
