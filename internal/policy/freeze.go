package policy

import (
	"slices"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Freeze returns the freeze that holds an extension at a time, or nil. Its end is that of the last freeze which follows
// with no gap. For the name "", no exception counts. A policy that is invalid has its freezes all the same.
func (p Policy) Freeze(extension string, now time.Time) *v1.Freeze {
	first := p.freezeAt(extension, now)
	if first == nil {
		return nil
	}
	whole := *first
	for next := first; next != nil; next = p.freezeAt(extension, whole.Until.Time) {
		whole.Until = next.Until
		if whole.Until == nil {
			break
		}
	}
	return &whole
}

func (p Policy) freezeAt(extension string, at time.Time) *v1.Freeze {
	for i, freeze := range p.Spec.Freezes {
		if isInForce(freeze, at) && (extension == "" || !slices.Contains(freeze.Except, extension)) {
			return &p.Spec.Freezes[i]
		}
	}
	return nil
}

func isInForce(freeze v1.Freeze, at time.Time) bool {
	return (freeze.From == nil || !at.Before(freeze.From.Time)) && (freeze.Until == nil || at.Before(freeze.Until.Time))
}

// NextFreeze returns when the next freeze begins for an extension, or zero.
func (p Policy) NextFreeze(extension string, now time.Time) (next time.Time) {
	for _, freeze := range p.Spec.Freezes {
		if freeze.From != nil && freeze.From.After(now) && !slices.Contains(freeze.Except, extension) {
			next = Earliest(next, freeze.From.Time)
		}
	}
	return next
}

// NextEvent returns when the clock alone next changes what a policy with this status allows, or zero.
func (p Policy) NextEvent(now time.Time) time.Time {
	_, next := p.Window(now)
	next = Earliest(next, p.NextFreeze("", now))
	for _, freeze := range p.Spec.Freezes {
		if freeze.Until != nil && freeze.Until.After(now) {
			next = Earliest(next, freeze.Until.Time)
		}
	}
	for _, change := range p.Status.Changes {
		if change.Soak != nil && change.Soak.Until.After(now) {
			next = Earliest(next, change.Soak.Until.Time)
		}
	}
	return next
}

// Earliest returns the earlier of two times, of which zero stands for never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// DescribeFreeze words a freeze's reason and its end: `(year end), until Mon 2027-01-04 06:00 UTC`.
func DescribeFreeze(freeze *v1.Freeze) string {
	end := "until it is lifted"
	if freeze.Until != nil {
		end = "until " + Clock(freeze.Until.Time)
	}
	if freeze.Reason == "" {
		return end
	}
	return "(" + freeze.Reason + "), " + end
}
