package verify

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

const maxFailure = 4 << 10

// Seen is how a revision that has rolled out is doing.
type Seen struct {
	Now    time.Time
	Paused bool
	// Replaced is true while a newer revision rolls out. What goes wrong from then on may be that one's doing.
	Replaced bool
	// Down says which workloads have no available replica, and why. It is "" if all have one.
	Down string
	// Look is one that has ended since the last step, or nil.
	Look *Look
}

// Step takes a watch further, up to its verdict. It is pure.
func Step(watch v1.Verification, rules Rules, seen Seen) v1.Verification {
	seen.Now = seen.Now.Truncate(time.Second) // Status keeps no more.
	if watch.State == v1.VerificationFailed && watch.Outage != nil && !seen.Paused {
		watch.Outage = track(watch.Outage, seen, rules.recovery())
		if watch.Outage == nil {
			watch.State, watch.Failure = v1.VerificationWatching, ""
		}
	}
	if watch.State != v1.VerificationWatching {
		return watch
	}
	if !rules.Enabled {
		watch = v1.Verification{
			State: watch.State, Since: watch.Since, PausedAt: watch.PausedAt, Before: watch.Before, Outage: watch.Outage,
		}
	}
	watch = keepTime(watch, rules, seen)
	if seen.Paused {
		return watch
	}

	// An outage that is first seen after the end counts too: it may have begun while no controller ran.
	watch.Outage = track(watch.Outage, seen, rules.Patience)
	if outage := watch.Outage; outage != nil && outage.Down && !seen.Now.Before(givesUpAt(outage, rules)) {
		return end(watch, seen, fmt.Sprintf("a workload was down for %s: %s", minutes(rules.Patience), seen.Down))
	}

	wasOver := watch.Regressed > rules.MaxRegressed
	watch = withLook(watch, seen.Look)
	// One outage that is over is a restart. After a second, the workload must show that it stays up.
	isUnsteady := watch.Outage != nil && (watch.Outage.Down || watch.Outage.Count > 1)
	switch look := seen.Look; {
	case seen.Now.Before(watch.Until.Time), isUnsteady, watch.Awaited && seen.Replaced:
	case !NeedsLooks(watch):
		return end(watch, seen, "")
	case look == nil, look.Err != nil, look.At.Before(watch.Until.Time):
	case watch.Regressed <= rules.MaxRegressed:
		return end(watch, seen, "")
	case wasOver: // One look alone may have met objects in the middle of their routine work.
		watch.Outage = nil
		return end(watch, seen, regressions(watch))
	}
	return watch
}

// NeedsLooks reports whether a watch has custom resources to look at.
func NeedsLooks(watch v1.Verification) bool {
	return watch.State == v1.VerificationWatching && watch.Noted > 0 && watch.PausedAt.IsZero()
}

// NextStep returns when the time alone can next change a watch, or zero.
func NextStep(watch v1.Verification, rules Rules, now time.Time) (next time.Time) {
	consider := func(at time.Time) {
		if at.After(now) && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	watching := watch.State == v1.VerificationWatching && watch.PausedAt.IsZero()
	if watching {
		consider(watch.Until.Time)
	}
	switch outage := watch.Outage; {
	case outage == nil:
	case watching && outage.Down:
		consider(givesUpAt(outage, rules))
	case watching:
		consider(outage.Since.Add(rules.Patience))
	case !outage.Down:
		consider(outage.Since.Add(rules.recovery()))
	}
	return next
}

// recovery is how long the workloads must stay up to undo a failure of theirs.
func (r Rules) recovery() time.Duration { return max(r.Period, r.Patience) }

// keepTime stops the clock in a pause, in which people scale an operator down and mend its objects by hand.
func keepTime(watch v1.Verification, rules Rules, seen Seen) v1.Verification {
	switch {
	case seen.Paused && watch.PausedAt.IsZero():
		watch.PausedAt, watch.Outage = metav1.NewTime(seen.Now), nil
	case !seen.Paused && !watch.PausedAt.IsZero():
		watch.Since = metav1.NewTime(watch.Since.Add(seen.Now.Sub(watch.PausedAt.Time)))
		watch.PausedAt = metav1.Time{}
	}
	if rules.Invalid == nil || watch.Until.IsZero() {
		watch.Until = metav1.NewTime(watch.Since.Add(rules.Period))
	}
	return watch
}

// track adds up the time for which workloads are down, so that a pod which is up between its crashes gains nothing by
// that. It returns nil once they have been up for long enough.
func track(outage *v1.Outage, seen Seen, enough time.Duration) *v1.Outage {
	var next v1.Outage
	if outage != nil {
		next = *outage
	}
	switch down := seen.Down != ""; {
	case down && !next.Down && !seen.Replaced:
		next.Down, next.Since = true, metav1.NewTime(seen.Now)
		next.Count++
	case !down && next.Down:
		next.EarlierSeconds += max(1, int32(seen.Now.Sub(next.Since.Time)/time.Second))
		next.Down, next.Since = false, metav1.NewTime(seen.Now)
	case outage == nil, !down && seen.Now.Sub(next.Since.Time) >= enough:
		return nil
	}
	return &next
}

func givesUpAt(outage *v1.Outage, rules Rules) time.Time {
	return outage.Since.Add(rules.Patience - time.Duration(outage.EarlierSeconds)*time.Second)
}

func withLook(watch v1.Verification, look *Look) v1.Verification {
	switch {
	case look == nil || !NeedsLooks(watch):
	case look.Err != nil:
		watch.Error = condition.Clip(look.Err.Error(), maxFailure)
	default:
		watch.Healthy, watch.Regressed, watch.Regressions, watch.Error = look.Healthy, look.Regressed, look.Regressions, ""
	}
	return watch
}

// end fails a watch, or passes it if there is no failure. A failed one keeps its baseline for a retry.
func end(watch v1.Verification, seen Seen, failure string) v1.Verification {
	watch.State, watch.Failure = v1.VerificationFailed, condition.Clip(failure, maxFailure)
	watch.Until, watch.Error = metav1.NewTime(seen.Now), ""
	if failure == "" {
		watch.State, watch.Baseline, watch.Outage = v1.VerificationPassed, v1.ContentRef{}, nil
	}
	return watch
}
