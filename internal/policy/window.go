package policy

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone database.

	"github.com/robfig/cron/v3"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const (
	// longestWindow bounds the search for a window's start.
	longestWindow = 31 * 24 * time.Hour
	// longestChain bounds the search for the end of windows that meet, which may have none.
	longestChain = 64
	// greatestShift is more than any zone moves its clocks by.
	greatestShift = 3 * time.Hour
)

type window struct {
	// schedule is in UTC, and is given the zone's wall clock as if that were UTC.
	schedule cron.Schedule
	duration time.Duration
	zone     *time.Location
}

func parseWindow(spec v1.RolloutWindow) (w window, err error) {
	if text := strings.TrimSpace(spec.Schedule); strings.Contains(text, "TZ=") || strings.HasPrefix(text, "@every") {
		return w, errors.New(`schedule: give five fields, as in "0 22 * * SAT", and the zone in timeZone`)
	} else if w.schedule, err = cron.ParseStandard(text); err != nil {
		return w, fmt.Errorf(`schedule: %w; give minute, hour, day, month and weekday (0-6 or SUN-SAT), as in "0 22 * * SAT"`, err)
	}
	if leapYear := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC); w.schedule.Next(leapYear).IsZero() {
		return w, fmt.Errorf("schedule: %q names a day that never comes", spec.Schedule)
	}
	w.duration, err = time.ParseDuration(spec.Duration)
	if err != nil || w.duration <= 0 || w.duration > longestWindow {
		return w, fmt.Errorf(`duration: %q is no time of up to %.0fh; write it as "4h" or "1h30m"`, spec.Duration,
			longestWindow.Hours())
	}
	w.zone, err = time.LoadLocation(spec.TimeZone)
	if err != nil || w.zone == time.Local {
		return w, fmt.Errorf("timeZone: %q is unknown; give a name such as Europe/Berlin", spec.TimeZone)
	}
	return w, nil
}

// startAfter returns the first opening after a time. cron would skip a day on which the clocks jump over
// the opening, and open twice when they go back. Here each opening on the wall clock happens once.
func (w window) startAfter(after time.Time) time.Time {
	for wall := wallClock(after.In(w.zone)).Add(-greatestShift); ; {
		wall = w.schedule.Next(wall)
		if wall.IsZero() {
			return after.AddDate(5, 0, 0) // It looks no further.
		}
		if start := w.instantOf(wall); start.After(after) {
			return start
		}
	}
}

func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// instantOf returns the first time at which the zone's clocks show wall, or else the jump that passes over it.
func (w window) instantOf(wall time.Time) time.Time {
	earlier := wall.Add(-24 * time.Hour).In(w.zone)
	_, jump := earlier.ZoneBounds()
	instant := wall.Add(-wallClock(earlier).Sub(earlier))
	if jump.IsZero() || instant.Before(jump) {
		return instant
	}
	instant = wall.Add(-wallClock(jump).Sub(jump))
	if instant.Before(jump) {
		return jump.UTC()
	}
	return instant
}

// Window reports whether an upgrade may begin now, and until when that is so. That is zero for a policy without windows.
func (p Policy) Window(now time.Time) (open bool, until time.Time) {
	if len(p.windows) == 0 {
		return true, until
	}
	closes := now
	for range longestChain {
		end, opens := p.around(closes)
		if end.IsZero() && closes.Equal(now) {
			return false, opens
		} else if end.IsZero() {
			break
		}
		closes = end
	}
	return true, closes
}

// around returns the end of a window that is open at a time, or else zero and the next opening.
func (p Policy) around(at time.Time) (closes, opens time.Time) {
	for _, w := range p.windows {
		start := w.startAfter(at.Add(-w.duration))
		if end := start.Add(w.duration); !start.After(at) && end.After(closes) {
			closes = end
		} else if start.After(at) && (opens.IsZero() || start.Before(opens)) {
			opens = start
		}
	}
	return closes, opens
}
