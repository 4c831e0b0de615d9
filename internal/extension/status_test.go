package extension

import (
	"errors"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

func TestStatus(t *testing.T) {
	failing := func(problem error) func(*Facts) { return func(f *Facts) { f.Problem = problem } }
	for name, test := range map[string]struct {
		facts   Facts
		applied applier.Result
		// want is Progressing, and then the other conditions that are True. TestHealth has those that sum them up.
		want, message, warning string
	}{
		"at rest":        {facts: factsOf(automatic, "1/a", "1/a good"), want: "True/Succeeded Installed Available", message: "rolled out"},
		"pulling":        {facts: factsOf(automatic, "/a").with(failing(applier.ErrPulling)), want: "True/RollingOut", message: "waiting for the registry: example.com/widgets"},
		"unchecked":      {facts: factsOf(automatic, "1/a", "1/a"), want: "True/RollingOut", message: "revision 1 is rolling out"},
		"a crash loop":   {facts: factsOf(automatic, "1/a", "1/a good crashing"), want: "True/Succeeded Installed Degraded"},
		"failing checks": {facts: factsOf(automatic, "2/a", "1/a good", "2/a failing"), want: "True/Retrying Installed Available Degraded", message: "a collision"},
		"no registry":    {facts: factsOf(automatic, "/a", "1/a good").with(failing(errors.New("refused"))), want: "True/Retrying Installed Available Degraded", message: "refused"},
		"too large": {
			facts: factsOf(automatic, "2/a", "1/a good"), applied: applier.Result{Problem: applier.ErrTooLarge},
			want: "False/Blocked Installed Available Degraded", message: "too large",
		},
		"awaiting approval": {
			facts: factsOf(manual, "2/a", "1/a good", "2/a pending"),
			want:  "False/AwaitingApproval Installed Available UpgradeAvailable", message: "revisor approve widgets",
		},
		"a missing dependency": {
			facts: factsOf(automatic, "2/a", "1/a good").with(lacking),
			want:  "True/Retrying Installed Available Degraded UpgradeAvailable", message: "waiting for dependencies",
		},
		"paused": {
			facts: factsOf(paused, "3/a", "1/a good", "2/a stuck"), applied: applier.Result{Withheld: []string{"upgrade 2.0.0 → 3.0.0"}},
			want: "False/Paused Installed Available", message: "waiting: upgrade 2.0.0 → 3.0.0, revision 2",
		},
		"a frozen proxy": {
			facts: factsOf(automatic, "1/a", "1/a good old-proxy").with(frozen), applied: applier.Result{Withheld: []string{"proxy changed"}},
			want: "True/Retrying Installed Available Degraded", message: "in doubt; waiting: proxy changed",
		},
		"after an automatic rollback": {
			facts: factsOf(rollsBack, "2/a", "2/a late archived", "1/a good left=2/a"), want: "False/RolledBack Installed Available Degraded UpgradeAvailable",
			message: "2.0.0 missed its deadline, so the extension went back to 1.0.0: too late; run `revisor retry widgets`",
		},
		"an offer that has failed": {
			facts: factsOf(automatic, "2/a", "1/a good").with(hasFailed),
			want:  "False/BundleFailed Installed Available UpgradeAvailable", message: "2.0.0 has failed: ImagePullBackOff",
		},
		"a config that waits": {
			facts: factsOf(automatic, "2/b", "1/a good edited", "2/b failing"),
			want:  "True/Retrying Installed Available Degraded", message: "a collision; the new config waits too",
		},
		"a successor hides no failure": {
			facts: factsOf(automatic, "2/a", "1/a good", "2/a failing", "3/a pending").with(succeededByThree),
			want:  "True/Retrying Installed Available Degraded UpgradeAvailable", message: "a collision; 3.0.0 would leave out 2.0.0",
		},
		"pinned":                  {facts: factsOf(v1.RolloutConfig{PinnedRevision: 1}, "1/a", "1/a good"), want: "True/Succeeded Installed Available", message: "pinned"},
		"pinned to nothing":       {facts: factsOf(v1.RolloutConfig{PinnedRevision: 9}, "", "1/a good"), want: "True/Retrying Installed Available Degraded", message: "no revision 9"},
		"a detour":                {facts: factsOf(automatic, "2/a", "1/a good old-proxy", "2/a stuck", "1/a starting"), want: "True/RollingOut Installed Available", warning: "proxy first"},
		"a preview is no promise": {facts: factsOf(automatic, "2/a", "1/a good", "2/a stuck risky"), want: "True/Retrying Installed Available Degraded", message: "a quota"},
		"until it has come true":  {facts: factsOf(automatic, "1/a", "1/a good risky"), want: "True/Succeeded Installed Available", warning: "no stored object is harmed"},
	} {
		test.applied.History = test.facts.History
		status := Status(test.facts, Plan(test.facts), test.applied)
		progress := condition.Of(status.Conditions, v1.TypeProgressing)
		got, warnings := string(progress.Status)+"/"+progress.Reason, strings.Join(status.Warnings, "\n")
		for _, other := range status.Conditions {
			if !slices.Contains([]string{v1.TypeProgressing, v1.TypeReady, v1.TypeReconciling, v1.TypeStalled}, other.Type) && other.Status == metav1.ConditionTrue {
				got += " " + other.Type
			}
		}
		if got != test.want || !strings.Contains(progress.Message, test.message) || !strings.Contains(warnings, test.warning) || (warnings == "") != (test.warning == "") {
			t.Errorf("%s:\n got %s with %q, and the warnings %q\nwant %s with %q, and %q", name, got, progress.Message, warnings, test.want, test.message, test.warning)
		}
	}
}
