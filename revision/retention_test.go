package revision_test

import (
	"slices"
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
	if got := numbers(revision.Expired(v1.RolloutConfig{}, history)); got != "[1 3 4 5]" {
		t.Errorf("expired %s, want [1 3 4 5]", got)
	}
	if got := history.WayBack().Spec.Revision; got != 2 {
		t.Errorf("the way back is %d, want 2", got)
	}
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
