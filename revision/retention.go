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
	running := history.Running()
	limit := int(ptr.Deref(rollout.HistoryLimit, defaultHistoryLimit))
	spared := History{
		history.Number(rollout.PinnedRevision),
		history.lastGood(func(good, running Content) bool { return good.BundleDigest != running.BundleDigest }),
	}
	if back := history.WayBack(); back != nil && (limit > 0 || back.Spec.Key.BundleDigest != running.Spec.Key.BundleDigest) {
		spared = append(spared, back)
	}
	archived := slices.DeleteFunc(slices.Clone(history), func(rev *v1.ClusterExtensionRevision) bool { return !IsArchived(rev) })
	return slices.DeleteFunc(archived[:max(0, len(archived)-limit)],
		func(rev *v1.ClusterExtensionRevision) bool {
			// Until something runs, as after a restore, any good revision may be the way back.
			return slices.Contains(spared, rev) || running == nil && HasSucceeded(rev)
		})
}

// Superseded returns the live revisions that never succeeded and that the running one has replaced. They need not wait
// for its success, which may never come. While the installed content runs again, the change that waits for it stays.
func Superseded(history History) History {
	running := history.Running()
	superseded := slices.DeleteFunc(history.Live(), func(rev *v1.ClusterExtensionRevision) bool {
		return running == nil || rev.Spec.Revision >= running.Spec.Revision || HasSucceeded(rev) || !HasKey(rev)
	})
	if installed := history.Installed(); installed == nil || running == nil || ContentOf(installed) != ContentOf(running) {
		return superseded
	}
	waiting := superseded.Last(func(rev *v1.ClusterExtensionRevision) bool { return ContentOf(rev) != ContentOf(running) })
	return slices.DeleteFunc(superseded, func(rev *v1.ClusterExtensionRevision) bool { return rev == waiting })
}
