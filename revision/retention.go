package revision

import (
	"slices"

	"k8s.io/utils/ptr"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const defaultHistoryLimit = 5

// Expired returns the archived revisions to delete: the oldest beyond the history limit.
// It spares a pinned revision and the way back, so that a run of proxy changes cannot evict them.
func Expired(rollout v1.RolloutConfig, history History) History {
	if history.Running() == nil {
		return nil // Until something runs, as after a restore, the way back is unknown.
	}
	limit := int(ptr.Deref(rollout.HistoryLimit, defaultHistoryLimit))
	spared := History{
		history.Number(rollout.PinnedRevision),
		history.lastGood(func(good, running Content) bool { return good.BundleDigest != running.BundleDigest }),
	}
	if limit > 0 {
		spared = append(spared, history.WayBack())
	}
	archived := slices.DeleteFunc(slices.Clone(history), func(rev *v1.ClusterExtensionRevision) bool { return !IsArchived(rev) })
	return slices.DeleteFunc(archived[:max(0, len(archived)-limit)],
		func(rev *v1.ClusterExtensionRevision) bool { return slices.Contains(spared, rev) })
}
