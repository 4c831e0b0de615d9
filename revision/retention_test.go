package revision_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/seeded"
)

func TestProxyChangesDoNotEvictTheWayBack(t *testing.T) {
	history := historyOf(append(
		[]string{"1/a/p good archived", "2/a/p good archived", "3/a/p failing archived"},
		append(slices.Repeat([]string{"4/a/p good archived"}, 7), "4/a/q good")...)...)
	if got := numbers(revision.Expired(v1.RolloutConfig{}, history)); got != "[1 3 4]" {
		t.Errorf("expired %s, want [1 3 4]", got)
	}
	if got := history.WayBack().Spec.Revision; got != 2 {
		t.Errorf("the way back is %d, want 2", got)
	}
}

func TestProxyChangesGoFirst(t *testing.T) {
	for name, test := range map[string]struct {
		limit         int32
		history, want string
	}{
		"they push out no upgrade":     {2, "1/a/p good archived; 2/a/p good archived; 3/a/p good archived; 3/a/q good archived; 3/a/r good archived; 3/a/s good", "[4 5]"},
		"and stay if there is room":    {3, "1/a/p good archived; 2/a/p good archived; 2/a/q good archived; 2/a/r good archived; 2/a/s good", "[3]"},
		"though the proxy is back":     {1, "1/a/p good archived; 2/a/p good archived; 2/a/p good archived change-kind=proxy; 2/a/q good", "[3]"},
		"the way back is its original": {0, "1/a/p good archived; 1/a/q good archived; 2/a/q good", "[2]"},
		"nor while an upgrade waits":   {3, "1/a/p good archived; 2/a/p good archived; 3/a/p archived; 2/a/q good archived; 3/a/q archived; 2/a/r good; 3/a/r pending", "[3 4]"},
		"a proxy that was the cure":    {1, "1/a/p good archived; 2/a/p checked archived; 2/a/q good archived; 3/a/q good", "[1 2]"},
		"a rollback is a change":       {2, "1/a/p good archived; 2/a/p good archived; 1/a/q good archived; 3/a/q good", "[1]"},
	} {
		history := historyOf(strings.Split(test.history, "; ")...)
		expired := revision.Expired(v1.RolloutConfig{HistoryLimit: &test.limit}, history)
		again := revision.Expired(v1.RolloutConfig{HistoryLimit: &test.limit}, history.Except(expired.Has))
		if numbers(expired) != test.want || len(again) > 0 {
			t.Errorf("%s: %s expired, and then %s; want %s", name, numbers(expired), numbers(again), test.want)
		}
	}
}

func TestRetentionIsBoundedUnderProxyChanges(t *testing.T) {
	entry := rapid.StringMatching(`[123]/[ab]/[pqr] (good|failing|checked) archived`)
	seeded.Check(t, func(t *rapid.T) {
		history := historyOf(append(rapid.SliceOfN(entry, 0, 20).Draw(t, "archived"), "3/a/s good")...)
		limit := rapid.Int32Range(1, 6).Draw(t, "limit")
		kept := history.Except(revision.Expired(v1.RolloutConfig{HistoryLimit: &limit}, history).Has)
		const live, spared = 1, 3
		if len(kept) > int(limit)+live+spared {
			t.Fatalf("kept %s", numbers(kept))
		}
		if back := history.WayBack(); back != nil && kept.Only(revision.HasSucceeded).With(revision.ContentOf(back)) == nil {
			t.Fatalf("the way back is gone from %s", numbers(kept))
		}
	})
}

func TestRetention(t *testing.T) {
	entry := rapid.StringMatching(`[123]/[ab]/p (good|failing) archived`)
	seeded.Check(t, func(t *rapid.T) {
		history := historyOf(append(rapid.SliceOfN(entry, 0, 15).Draw(t, "archived"), "1/a/p good", "2/a/p pending")...)
		limit := rapid.Int32Range(0, 6).Draw(t, "limit")
		rollout := v1.RolloutConfig{HistoryLimit: &limit, PinnedRevision: rapid.Int64Range(0, 8).Draw(t, "pin")}

		expired := revision.Expired(rollout, history)
		otherBundle := history.Last(func(r *rev) bool { return revision.HasSucceeded(r) && r.Spec.Key.BundleDigest != "1" })
		newestExpirable := int64(len(history)-2) - int64(limit)
		for _, r := range expired {
			if r == otherBundle || r.Spec.Revision == rollout.PinnedRevision || r.Spec.Revision > newestExpirable {
				t.Fatalf("revision %d expired", r.Spec.Revision)
			}
		}
		kept := slices.DeleteFunc(slices.Clone(history), func(r *rev) bool { return slices.Contains(expired, r) })
		const live, spared = 2, 3
		if len(kept) > int(limit)+live+spared {
			t.Fatalf("kept %s", numbers(kept))
		}
		if again := revision.Expired(rollout, kept); len(again) > 0 {
			t.Fatalf("a second pass expires %s", numbers(again))
		}
	})
}
