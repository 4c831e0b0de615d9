package policy

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// policyWith reads windows such as "0 22 * * SAT|4h|Europe/Berlin".
func policyWith(windows ...string) Policy {
	var object v1.ClusterRolloutPolicy
	for _, text := range windows {
		parts := append(strings.Split(text, "|"), "")
		object.Spec.Windows = append(object.Spec.Windows, v1.RolloutWindow{Schedule: parts[0], Duration: parts[1], TimeZone: parts[2]})
	}
	return Read([]v1.ClusterRolloutPolicy{object})[0]
}

// In 2026, Berlin's clocks jump from 02:00 to 03:00 on 29 March (01:00 UTC), and back from 03:00 to 02:00 on 25 October (01:00 UTC).
func TestWindow(t *testing.T) {
	const layout = "2006-01-02 15:04"
	const saturdayNight, halfPastTwo = "0 22 * * SAT|4h", "30 2 * * *|20m|Europe/Berlin"
	for name, test := range map[string]struct{ windows, now, want string }{
		"just before":                       {saturdayNight, "2026-01-03 21:59", "opens 2026-01-03 22:00"},
		"as it opens":                       {saturdayNight, "2026-01-03 22:00", "closes 2026-01-04 02:00"},
		"past midnight, on another weekday": {saturdayNight, "2026-01-04 01:59", "closes 2026-01-04 02:00"},
		"as it closes":                      {saturdayNight, "2026-01-04 02:00", "opens 2026-01-10 22:00"},
		"into the new year":                 {"0 23 31 12 *|2h", "2027-01-01 00:30", "closes 2027-01-01 01:00"},
		"a zone in winter":                  {saturdayNight + "|Europe/Berlin", "2026-01-03 12:00", "opens 2026-01-03 21:00"},
		"a zone in summer":                  {saturdayNight + "|Europe/Berlin", "2026-07-04 12:00", "opens 2026-07-04 20:00"},
		"the weekday is the zone's":         {"0 1 * * MON|1h|Pacific/Auckland", "2026-01-04 12:30", "closes 2026-01-04 13:00"},
		"a zone west of UTC":                {saturdayNight + "|America/Los_Angeles", "2026-01-04 05:00", "opens 2026-01-04 06:00"},
		"a zone with a quarter hour":        {"0 6 * * *|1h|Asia/Kathmandu", "2026-01-04 00:00", "opens 2026-01-04 00:15"},
		"a skipped time opens at the jump":  {halfPastTwo, "2026-03-29 00:00", "opens 2026-03-29 01:00"},
		"and lasts its whole duration":      {halfPastTwo, "2026-03-29 01:10", "closes 2026-03-29 01:20"},
		"the day after the jump":            {halfPastTwo, "2026-03-29 01:20", "opens 2026-03-30 00:30"},
		"a repeated time opens":             {halfPastTwo, "2026-10-25 00:35", "closes 2026-10-25 00:50"},
		"but only once":                     {halfPastTwo, "2026-10-25 01:35", "opens 2026-10-26 01:30"},
		"a duration is elapsed time":        {"0 22 * * SAT|8h|Europe/Berlin", "2026-03-29 04:30", "closes 2026-03-29 05:00"},
		"a jump at midnight":                {"0 0 * * *|1h|America/Santiago", "2026-09-06 03:00", "opens 2026-09-06 04:00"},
		"a leap day":                        {"0 0 29 2 *|1h", "2026-01-01 00:00", "opens 2028-02-29 00:00"},
		"a descriptor":                      {"@weekly|1h", "2026-01-01 00:00", "opens 2026-01-04 00:00"},
		"the sooner of two":                 {saturdayNight + ";0 3 * * FRI|1h", "2026-01-01 00:00", "opens 2026-01-02 03:00"},
		"one of two is enough":              {saturdayNight + ";0 3 * * FRI|1h", "2026-01-02 03:30", "closes 2026-01-02 04:00"},
		"windows that meet are one":         {"0 22 * * FRI|4h;0 0 * * SAT,SUN|24h", "2026-01-02 23:00", "closes 2026-01-05 00:00"},
	} {
		now, err := time.Parse(layout, test.now)
		p := policyWith(strings.Split(test.windows, ";")...)
		if err != nil || p.Invalid != nil {
			t.Fatal(name, err, p.Invalid)
		}
		open, until := p.Window(now)
		if got := map[bool]string{true: "closes ", false: "opens "}[open] + until.UTC().Format(layout); got != test.want {
			t.Errorf("%s: it %s, want that it %s", name, got, test.want)
		}
	}
}

func TestAPolicyThatIsAlwaysOpen(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 30, 0, time.UTC)
	if open, until := policyWith().Window(now); !open || !until.IsZero() {
		t.Errorf("with no window: open is %t, until %s", open, until)
	}
	if open, until := policyWith("* * * * *|1h").Window(now); !open || until.Before(now.Add(time.Hour)) {
		t.Errorf("with windows that never end: open is %t, until %s", open, until)
	}
}

func TestInvalidPolicies(t *testing.T) {
	for window, want := range map[string]string{
		"0 22 * *|4h":                 "spec.windows[1].schedule: expected exactly 5 fields",
		"0 0 22 * * SAT|4h":           "expected exactly 5 fields",
		"0 25 * * *|4h":               `as in "0 22 * * SAT"`,
		"0 22 * * 7|4h":               "0-6 or SUN-SAT",
		"|4h":                         "schedule",
		"0 0 30 2 *|4h":               "a day that never comes",
		"@every 1h|4h":                "give five fields",
		"CRON_TZ=UTC|4h":              "the zone in timeZone",
		"0 22 * * *|1d":               `spec.windows[1].duration: "1d"`,
		"0 22 * * *|0s":               "duration",
		"0 22 * * *|-1h":              "duration",
		"0 22 * * *|800h":             "up to 744h",
		"0 22 * * *|4h|Europe/Berlim": `spec.windows[1].timeZone: "Europe/Berlim" is unknown`,
		"0 22 * * *|4h|Local":         "timeZone",
	} {
		if got := policyWith("0 1 * * *|1h", window).Invalid; got == nil || !strings.Contains(got.Error(), want) {
			t.Errorf("%s: got %v, want %q", window, got, want)
		}
	}

	selector := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "tier", Operator: "Is"}}}
	p := Read([]v1.ClusterRolloutPolicy{{Spec: v1.ClusterRolloutPolicySpec{Selector: selector}}})[0]
	if p.Invalid == nil || !strings.Contains(p.Invalid.Error(), "spec.selector") || !p.Selects(&v1.ClusterExtension{}) {
		t.Errorf("a selector that cannot be read must select all, and say so: %v", p.Invalid)
	}
}

func FuzzWindow(f *testing.F) {
	f.Add("30 2 * * *", "4h", uint8(0), uint32(1774747800))
	f.Add("*/7 22-23 29 2 SAT", "744h", uint8(1), uint32(1792888200))
	f.Fuzz(func(t *testing.T, schedule, duration string, zone uint8, seconds uint32) {
		window := v1.RolloutWindow{Schedule: schedule, Duration: duration, TimeZone: []string{"Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", ""}[zone%4]}
		p, now := Read([]v1.ClusterRolloutPolicy{{Spec: v1.ClusterRolloutPolicySpec{Windows: []v1.RolloutWindow{window}}}})[0], time.Unix(int64(seconds%4e9), 0)
		if p.Invalid != nil {
			return
		}
		open, until := p.Window(now)
		if then, _ := p.Window(until); !until.After(now) || !open && !then {
			t.Fatalf("at %s it is open: %t, until %s", now, open, until)
		}
	})
}
