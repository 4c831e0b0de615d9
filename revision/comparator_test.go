package revision_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// targetsOf reads keys, the most wanted first. "?" marks one that awaits approval, and "-" a first one that is a fallback.
func targetsOf(text string) (targets []revision.Target) {
	for i, word := range strings.Fields(text) {
		targets = append(targets, revision.Target{
			Key: key(strings.Trim(word, "?-")), Pending: strings.HasSuffix(word, "?"), Fallback: i > 0 || word[0] == '-',
		})
	}
	return targets
}

func describe(decision revision.Decision) string {
	var steps []string
	if decision.Wait {
		steps = append(steps, "wait")
	}
	if len(decision.Archive) > 0 {
		steps = append(steps, "archive "+numbers(decision.Archive))
	}
	if decision.Approve != nil {
		steps = append(steps, fmt.Sprint("approve ", decision.Approve.Spec.Revision))
	}
	for _, target := range decision.Create {
		steps = append(steps, map[bool]string{false: "create ", true: "hold "}[target.Pending]+textOf(target.Key))
	}
	return strings.Join(steps, ", ")
}

func TestDecide(t *testing.T) {
	const good, old = "1/a/p good", "1/a/p good archived"
	for _, test := range []struct {
		name          string
		history       revision.History
		targets, want string
	}{
		{"first install", nil, "1/a/p", "create 1/a/p"},
		{"nothing changed", historyOf(good), "1/a/p", ""},
		{"A, B, A", historyOf(old, "1/b/p good"), "1/a/p 1/b/p", "create 1/a/p"},
		{"a stuck rollout is superseded", historyOf(good, "2/a/p late"), "3/a/p 2/a/p", "create 3/a/p"},
		{"no verdict yet", historyOf(good, "2/a/p"), "2/a/q 1/a/q", "wait"},
		{"no verdict on what a gate now holds", historyOf(good, "2/a/p"), "-1/a/p", "archive [2]"},
		{"restored without status", historyOf("1/a/p archived", "2/a/p"), "2/a/p", ""},
		{"blocked and unchanged", historyOf(good, "2/a/p failing"), "2/a/p 1/a/p", ""},
		{"blocked, and then held", historyOf(good, "2/a/p failing"), "-1/a/p", "archive [2]"},
		{"proxy past a blocked upgrade", historyOf(good, "2/a/p failing"), "2/a/q 1/a/q", "archive [2], create 1/a/q, create 2/a/q"},
		{"config past a blocked offer", historyOf(good, "2/b/p failing"), "2/b/p 1/b/p 1/a/p", "archive [2], create 1/b/p, create 2/b/p"},
		{"proxy past a blocked config", historyOf(good, "1/b/p failing"), "1/b/q 1/a/q", "archive [2], create 1/a/q, create 1/b/q"},
		{"both are blocked", historyOf(good, "1/b/p failing", "2/b/p failing"), "2/b/p 1/b/p 1/a/p", ""},

		{"held", historyOf(good), "2/a/p? 1/a/p", "hold 2/a/p"},
		{"proxy past a pending upgrade", historyOf(good, "2/a/p pending"), "2/a/q? 1/a/q", "archive [2], create 1/a/q, hold 2/a/q"},
		{"approved in Git", historyOf(good, "2/a/p pending"), "2/a/p 1/a/p", "approve 2"},
		{"approval is withdrawn", historyOf(good, "2/a/p failing"), "2/a/p? 1/a/p", "archive [2], hold 2/a/p"},
		{"a moved tag", historyOf(good, "2/a/p pending"), "2b/a/p? 1/a/p", "archive [2], hold 2b/a/p"},
		{"a successor that is withdrawn", historyOf(good, "2/a/p late", "3/a/p pending"), "2/a/p", "archive [3]"},
		{"a successor beside a blocked upgrade", historyOf(good, "2/a/p failing"), "3/a/p? 2/a/p 1/a/p", "hold 3/a/p"},
	} {
		if got := describe(revision.Decide(targetsOf(test.targets), test.history)); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestAnApprovedVersionNamesOneImage(t *testing.T) {
	for history, want := range map[string]bool{
		"1/a/p good":                                     true,
		"1/a/p good; 2b/a/p pending":                     true,
		"1/a/p good; 2/a/p pending":                      false,
		"1/a/p good; 2b/a/p pending version-reused=true": false,
	} {
		rollout := v1.RolloutConfig{ApprovedVersion: "2.0.0"}
		if got := revision.IsApproved(rollout, "2b", "2.0.0", historyOf(strings.Split(history, "; ")...)); got != want {
			t.Errorf("%s: got %v", history, got)
		}
	}
}

func TestARollbackAfterAFailureStaysWhereItIs(t *testing.T) {
	for history, want := range map[string]int64{
		"1/a/p good archived; 2/a/p good":                                           1,
		"1/a/p good archived; 2/a/p good; 3/a/p late":                               2,
		"1/a/p good archived; 2/a/p good; 3/a/p failing":                            2,
		"1/a/p good archived; 2/a/p good; 3/a/p pending":                            1,
		"1/a/p good archived; 2/a/p late archived; 1/a/p good rolled-back-from=2/a": 3,
	} {
		if got := historyOf(strings.Split(history, "; ")...).RollbackTarget(); got == nil || got.Spec.Revision != want {
			t.Errorf("%s: got %v, want %d", history, got, want)
		}
	}
}
