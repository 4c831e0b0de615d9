package revision_test

import (
	"slices"
	"strings"
	"testing"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// from is the state of a revision whose change began at this content.
func from(content string) string { return " intent=" + revision.Intent{Origin: content}.String() }

func TestWayBack(t *testing.T) {
	for name, test := range map[string]struct {
		history string
		want    int64
	}{
		"nothing ran before":              {"1/a/p good", 0},
		"a proxy change is no change":     {"1/a/p good archived; 1/a/q good", 0},
		"the last bundle":                 {"1/a/p good archived; 2/a/p good archived; 3/a/p good", 2},
		"the last config":                 {"1/a/p good archived; 2/a/p good archived; 2/b/p good" + from("2/a"), 2},
		"past what failed":                {"1/a/p good archived; 2/a/p failing archived; 3/a/p good", 1},
		"past the hops":                   {"1/a/p good archived; 2/a/p good archived; 3/a/p good" + from("1/a"), 1},
		"from a hop that is stuck":        {"1/a/p good archived; 2/a/p good; 3/a/p checked" + from("1/a"), 1},
		"an origin that is gone":          {"2/a/p good archived; 3/a/p good" + from("1/a"), 1},
		"never to a higher version":       {"1/a/p good archived; 2/a/p good archived; 1/a/p good rollback=true; 2/a/p pending", 0},
		"though the change began there":   {"2/a/p good archived; 1/a/p good" + from("2/a"), 0},
		"but further back":                {"1/a/p good archived; 2/a/p good archived; 3/a/p good archived; 2/a/p good rollback=true" + from("1/a"), 1},
		"the former image of a tag":       {"1/a/p good archived; 1b/a/p good" + from("1/a"), 1},
		"never to the one that was left":  {"1/a/p good archived; 1b/a/p good archived; 1/a/p good rollback=true; 1b/a/p pending", 0},
		"but to the one before that":      {"1/a/p good archived; 1b/a/p good archived; 1c/a/p good archived; 1b/a/p good rollback=true" + from("1/a"), 1},
		"a config of a rolled back image": {"1/a/p good archived; 1b/a/p good archived; 1/b/p good rollback=true", 1},
	} {
		var got int64
		if back := historyOf(strings.Split(test.history, "; ")...).WayBack(); back != nil {
			got = back.Spec.Revision
		}
		if got != test.want {
			t.Errorf("%s: got revision %d, want %d", name, got, test.want)
		}
	}
}

func TestRetentionSparesWhereTheHopsBegan(t *testing.T) {
	history := historyOf(slices.Concat(
		[]string{"1/a/p good archived", "2/a/p good archived", "3/a/p good archived"},
		slices.Repeat([]string{"4/a/p good archived"}, 6), []string{"4/a/q good" + from("1/a")})...)
	for limit, want := range map[int32]string{5: "[2]", 0: "[2 4 5 6 7 8 9]"} {
		if got := numbers(revision.Expired(v1.RolloutConfig{HistoryLimit: &limit}, history)); got != want {
			t.Errorf("under the limit %d, %s expired, want %s", limit, got, want)
		}
	}
}
