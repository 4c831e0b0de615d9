package rollout

import (
	"testing"

	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/revision"
)

func TestOnlyAChangeOfBundleOrConfigRunsAJob(t *testing.T) {
	ours, earlier := revision.Stamp{ConfigHash: "new"}, revision.Stamp{ConfigHash: "old"}
	job := func(stamp revision.Stamp, health inventory.Health) *inventory.Object {
		return &inventory.Object{Digest: "other", Stamp: stamp.String(), Health: health}
	}
	complete, running := inventory.Health{}, inventory.Unready("has not completed")
	failed := inventory.Health{Readiness: inventory.Impaired, Stalled: true}
	upgrade, again, repair := occasion{}, occasion{ranBefore: true}, occasion{isOver: true}
	for name, test := range map[string]struct {
		occasion
		have              *inventory.Object
		unchanged, leaves bool
	}{
		"an install runs it":                         {occasion: upgrade},
		"an upgrade runs one that is gone":           {occasion: upgrade, unchanged: true},
		"an upgrade runs one that it changes":        {occasion: upgrade, have: job(earlier, complete)},
		"an upgrade leaves one that it does not":     {occasion: upgrade, have: job(earlier, complete), unchanged: true, leaves: true},
		"a repair does not bring it back":            {occasion: repair, leaves: true},
		"a repair does not rewrite it":               {occasion: repair, have: job(earlier, failed), leaves: true},
		"a new proxy does not bring it back":         {occasion: again, leaves: true},
		"a new proxy leaves one that has completed":  {occasion: again, have: job(earlier, complete), leaves: true},
		"so does a new proxy in an unfinished start": {occasion: upgrade, have: job(ours, complete), leaves: true},
		"a new proxy does not interrupt it":          {occasion: upgrade, have: job(ours, running), leaves: true},
		"a new proxy may cure one that has failed":   {occasion: upgrade, have: job(ours, failed)},
		"a rollback ends a failed upgrade's":         {occasion: again, have: job(earlier, running), unchanged: true},
		"a failure is not tried again unasked":       {occasion: upgrade, have: &inventory.Object{Digest: "d", Health: failed}, leaves: true},
	} {
		test.content = ours.Content()
		if got := test.occasion.leaves(&item{digest: "d"}, test.have, !test.unchanged); got != test.leaves {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
