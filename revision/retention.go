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
	running, good := history.Running(), history.good()
	limit := int(ptr.Deref(rollout.HistoryLimit, defaultHistoryLimit))
	archived := history.Only(IsArchived)
	oldest := archived[:max(0, len(archived)-limit)].Except(History{history.Number(rollout.PinnedRevision)}.Has)
	if running == nil {
		return oldest.Except(HasSucceeded) // As after a restore: any good revision may be the way back.
	}
	hasOtherBundle := func(rev *v1.ClusterExtensionRevision) bool {
		return rev.Spec.Key.BundleDigest != running.Spec.Key.BundleDigest
	}
	spared := History{good.Last(hasOtherBundle)}
	if back := history.WayBack(); back != nil && (limit > 0 || hasOtherBundle(back)) {
		spared = append(spared, back)
	}
	return oldest.Except(spared.Has)
}

// Superseded returns the live revisions that never succeeded and that the running one has replaced. They need not wait
// for its success, which may never come. While the installed content runs again, the change that waits for it stays.
func Superseded(history History) History {
	running, installed := history.Running(), history.Installed()
	if running == nil {
		return nil
	}
	superseded := history[:slices.Index(history, running)].Live().Only(HasKey).Except(HasSucceeded)
	if installed == nil || ContentOf(installed) != ContentOf(running) {
		return superseded
	}
	isChange := func(rev *v1.ClusterExtensionRevision) bool { return ContentOf(rev) != ContentOf(running) }
	return superseded.Except(History{superseded.Last(isChange)}.Has)
}
