package verify

import (
	"fmt"
	"math"
	"strings"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

// Tally says how the custom resources are: "39 of 40 healthy".
func Tally(watch v1.Verification) string {
	switch excused := watch.Noted - watch.Healthy - watch.Regressed; {
	case !watch.Awaited:
		return "the workloads only"
	case watch.Noted == 0:
		return "the workloads only, since no custom resource was known to be healthy"
	case excused > 0:
		return fmt.Sprintf("%d of %d healthy, %d edited or deleted", watch.Healthy, watch.Noted, excused)
	}
	return fmt.Sprintf("%d of %d healthy", watch.Healthy, watch.Noted)
}

// Progress says how far a watch has come: "39 of 40 healthy, 6 minutes left".
func Progress(watch v1.Verification, now time.Time) string {
	left := "the verdict is due"
	switch {
	case !watch.PausedAt.IsZero():
		left = "paused"
	case now.Before(watch.Until.Time) && watch.Until.Sub(now) < time.Minute:
		left = "under a minute left"
	case now.Before(watch.Until.Time):
		left = minutes(watch.Until.Sub(now)) + " left"
	}
	return Tally(watch) + ", " + left
}

// Details returns a line for each thing that is amiss in a watch, or that it leaves out.
func Details(watch v1.Verification) (lines []string) {
	if watch.Error != "" {
		lines = append(lines, "no verdict while this lasts: "+watch.Error)
	}
	if watch.Outage != nil && watch.Outage.Down {
		lines = append(lines, "a workload is down")
	}
	lines = append(lines, regressionLines(watch)...)
	for _, kind := range watch.NotVerified {
		lines = append(lines, "not verified: "+kind)
	}
	return lines
}

// Harm says what would fail a watch if it ended now, or is "". config may be nil.
func Harm(watch v1.Verification, config *v1.VerifyConfig) string {
	switch {
	case watch.State != v1.VerificationWatching:
	case watch.Outage != nil && watch.Outage.Down:
		return "a workload was down"
	case config != nil && watch.Regressed > config.MaxRegressed:
		return regressions(watch)
	}
	return ""
}

func regressions(watch v1.Verification) string {
	return fmt.Sprintf("%d of %d custom resources turned unhealthy: %s", watch.Regressed, watch.Noted,
		strings.Join(regressionLines(watch), "\n"))
}

func regressionLines(watch v1.Verification) []string {
	lines := condition.Lines(watch.Regressions)
	if more := int(watch.Regressed) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return lines
}

// minutes rounds up.
func minutes(duration time.Duration) string {
	if count := int(math.Ceil(duration.Minutes())); count != 1 {
		return fmt.Sprintf("%d minutes", count)
	}
	return "1 minute"
}
