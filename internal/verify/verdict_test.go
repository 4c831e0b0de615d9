package verify

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

var start = time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)

// play steps a watch through events such as "60:down", by the second at which they happen, and whenever NextStep asks.
// A number as an event is a look that finds so many regressed. It returns each change of state, as "Failed at 180".
func play(noted int32, rules Rules, script string) string {
	watch := v1.Verification{State: v1.VerificationWatching, Since: metav1.NewTime(start), Awaited: noted > 0, Noted: noted}
	seen, story := Seen{Now: start}, []string{}
	step := func() {
		before := watch.State
		if watch = Step(watch, rules, seen); watch.State != before {
			story = append(story, fmt.Sprintf("%s at %.0f", watch.State, seen.Now.Sub(start).Seconds()))
		}
		seen.Look = nil
	}
	step()
	var stopped bool
	for event := range strings.FieldsSeq(script + " 9999:end") {
		second, what, _ := strings.Cut(event, ":")
		offset, _ := time.ParseDuration(second + "s")
		for !stopped {
			next := NextStep(watch, rules, seen.Now)
			if next.IsZero() || !next.Before(start.Add(offset)) {
				break
			}
			seen.Now = next
			step()
		}
		seen.Now, stopped = start.Add(offset), what == "stop"
		switch regressed, err := strconv.Atoi(what); {
		case err == nil:
			seen.Look = &Look{At: seen.Now, Healthy: noted - int32(regressed), Regressed: int32(regressed)}
		case what == "slow":
			seen.Look = &Look{At: seen.Now.Add(-time.Minute), Healthy: noted}
		case what == "error":
			seen.Look = &Look{At: seen.Now, Err: errors.New("the webhook hangs")}
		case what == "down":
			seen.Down = "CrashLoopBackOff"
		case what == "up":
			seen.Down = ""
		case what == "pause", what == "resume":
			seen.Paused = what == "pause"
		case what == "replace":
			seen.Replaced = true
		}
		step()
	}
	return cmp.Or(strings.Join(story, ", "), "no verdict")
}

func TestWorkloads(t *testing.T) {
	for name, c := range map[string]struct {
		deadline     int32
		script, want string
	}{
		"they stay up":                     {0, "", "Passed at 600"},
		"one stays down":                   {0, "60:down", "Failed at 180"},
		"a shorter deadline":               {1, "60:down", "Failed at 120"},
		"a longer deadline":                {30, "60:down", "Failed at 180"},
		"nodes are drained in turn":        {0, "10:down 70:up 200:down 260:up 400:down 460:up", "Passed at 600"},
		"a crash loop with moments up":     {0, "60:down 70:up 75:down 95:up 100:down 140:up 145:down", "Failed at 195"},
		"down just before the end":         {0, "590:down", "Failed at 710"},
		"a restart across the end":         {0, "590:down 620:up", "Passed at 620"},
		"a loop that is up at the end":     {0, "500:down 540:up 550:down 590:up 610:down", "Failed at 650"},
		"down after the end":               {0, "700:down", "Passed at 600"},
		"down when Revisor comes back":     {0, "10:stop 5000:down", "Failed at 5120"},
		"starting when Revisor comes back": {0, "10:stop 5000:down 5030:up", "Passed at 5030"},
		"scaled down in a pause":           {0, "60:pause 70:down 900:up 1060:resume", "Passed at 1600"},
		"down before and after a pause":    {0, "30:down 60:pause 1060:resume", "Failed at 1180"},
		"down under a newer revision":      {0, "60:replace 70:down", "Passed at 600"},
		"down before a newer revision":     {0, "60:down 70:replace", "Failed at 180"},
		"mended after the failure":         {0, "60:down 1000:up", "Failed at 180, Passed at 1600"},
		"up for moments after the failure": {0, "60:down 1000:up 1300:down", "Failed at 180"},
	} {
		if got := play(0, RulesOf(nil, c.deadline), c.script); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestCustomResources(t *testing.T) {
	for name, c := range map[string]struct {
		maxRegressed int32
		script, want string
	}{
		"all stay healthy":                 {0, "30:0 600:0", "Passed at 600"},
		"one stays unhealthy":              {0, "30:1 590:1 600:1", "Failed at 600"},
		"a rolling restart":                {0, "30:20 300:5 600:0", "Passed at 600"},
		"within the limit":                 {2, "30:2 600:2", "Passed at 600"},
		"over the limit":                   {2, "30:3 600:3", "Failed at 600"},
		"busy at the last moment":          {0, "590:0 600:1 610:0", "Passed at 610"},
		"broken at the last moment":        {0, "590:0 600:1 610:1", "Failed at 610"},
		"no list succeeds":                 {0, "30:error 600:error 700:error", "no verdict"},
		"the last list fails":              {0, "590:1 600:error 700:0", "Passed at 700"},
		"a look from before the end":       {0, "610:slow", "no verdict"},
		"a newer revision is on its way":   {0, "30:1 500:replace 600:1", "no verdict"},
		"Revisor comes back after the end": {0, "10:stop 5000:1 5010:1", "Failed at 5010"},
		"a failure is final":               {0, "590:1 600:1 700:0", "Failed at 600"},
	} {
		if got := play(40, RulesOf(&v1.VerifyConfig{MaxRegressed: c.maxRegressed}, 0), c.script); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
	if got := play(40, RulesOf(nil, 0), "30:1 600:1"); got != "Passed at 600" {
		t.Errorf("once verify is removed: got %s", got)
	}
}

func TestProgress(t *testing.T) {
	watch := v1.Verification{Awaited: true, Noted: 40, Healthy: 39, Regressed: 1, Until: metav1.NewTime(start)}
	if got := Progress(watch, start.Add(-350*time.Second)); got != "39 of 40 healthy, 6 minutes left" {
		t.Errorf("got %s", got)
	}
}

func TestBegin(t *testing.T) {
	rev := func(content string, state v1.VerificationState, awaited bool, before string) *v1.ClusterExtensionRevision {
		r, parsed := &v1.ClusterExtensionRevision{}, revision.ParseContent(content)
		r.Spec.Key = v1.RevisionKey{BundleDigest: parsed.BundleDigest, ConfigHash: parsed.ConfigHash}
		r.Spec.LifecycleState, r.Annotations = v1.LifecycleStateActive, map[string]string{}
		if state != "" {
			r.Annotations[v1.SucceededAnnotation] = "true"
			r.Status.Verification = &v1.Verification{State: state, Awaited: awaited, Before: before, Since: metav1.NewTime(start)}
		}
		return r
	}
	const passed, watching, failed = v1.VerificationPassed, v1.VerificationWatching, v1.VerificationFailed
	for name, c := range map[string]struct {
		installed      *v1.ClusterExtensionRevision
		next, mark     string
		before         string
		notes, goingOn bool
	}{
		"a first install":                {rev("0/a", "", false, ""), "1/a", "", "", true, false},
		"an upgrade":                     {rev("1/a", passed, true, "0/a"), "2/a", "", "1/a", true, false},
		"in an install's watch":          {rev("1/a", watching, true, ""), "2/a", "", "1/a", true, false},
		"a hop that waited for nothing":  {rev("2/a", watching, false, "1/a"), "3/a", "", "2/a", true, false},
		"an edit before the verdict":     {rev("2/a", watching, true, "1/a"), "2/b", "", "1/a", true, false},
		"an edit after a failure":        {rev("2/a", failed, true, "1/a"), "3/a", "", "1/a", true, false},
		"a retry":                        {rev("2/a", failed, true, "1/a"), "2/a", "retry", "1/a", true, false},
		"a proxy change after a failure": {rev("2/a", failed, true, "1/a"), "2/a", "", "1/a", false, true},
		"a proxy change":                 {rev("2/a", passed, true, "1/a"), "2/a", "", "", true, false},
		"a proxy change in the watch":    {rev("2/a", watching, true, "1/a"), "2/a", "", "1/a", false, true},
		"a config is reverted":           {rev("1/b", failed, true, "1/a"), "1/a", "", "", false, false},
		"a rollback":                     {rev("2/a", passed, true, "1/a"), "1/a", v1.RollbackAnnotation, "", false, false},
	} {
		change := Change{Extension: &v1.ClusterExtension{}, Revision: rev(c.next, "", false, ""), Retried: c.mark == "retry"}
		change.Extension.Spec.Rollout.Verify, change.Revision.Annotations[c.mark] = &v1.VerifyConfig{}, "true"
		change.History = revision.History{c.installed, change.Revision}
		watch := change.Begin(start.Add(time.Minute))
		if watch.Before != c.before || change.NeedsBaseline() != c.notes || watch.Since.Time.Equal(start) != c.goingOn {
			t.Errorf("%s: goes back to %q, takes a baseline: %v, since %s", name, watch.Before, change.NeedsBaseline(), watch.Since)
		}
	}
}
