package revision

import (
	"slices"

	"k8s.io/utils/ptr"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const defaultHistoryLimit = 5

// Expired returns the archived revisions to delete: those beyond the history limit, first the ones that only a proxy
// change made, and then the oldest. It spares a pinned revision and the way back.
func Expired(rollout v1.RolloutConfig, history History) History {
	running, good := history.Running(), history.good()
	limit := int(ptr.Deref(rollout.HistoryLimit, defaultHistoryLimit))
	archived := history.Only(IsArchived)
	copies := archived.Only(history.isProxyCopy)
	changes := archived.Except(copies.Has)
	room := max(0, limit-len(changes))
	if limit > 0 && running != nil && history.isProxyCopy(running) {
		// The change that led to what runs is archived only because of the proxy, so it takes no other's place.
		changes = changes.Except(History{changes.With(ContentOf(running))}.Has)
	}
	beyond := slices.Concat(changes[:max(0, len(changes)-limit)], copies[:max(0, len(copies)-room)])
	oldest := archived.Only(beyond.Has).Except(History{history.Number(rollout.PinnedRevision)}.Has)
	if running == nil {
		return oldest.Except(HasSucceeded) // As after a restore: any good revision may be the way back.
	}
	hasOtherBundle := func(rev *v1.ClusterExtensionRevision) bool {
		return rev.Spec.Key.BundleDigest != running.Spec.Key.BundleDigest
	}
	spared := History{good.Last(hasOtherBundle), history.BeforeWatch()}
	if back := history.WayBack(); back != nil && (limit > 0 || hasOtherBundle(back)) {
		spared = append(spared, back)
	}
	for i, rev := range spared {
		if rev != nil && copies.Has(rev) { // Its original has the same bundle and config, and tells more.
			spared[i] = good.Except(copies.Has).With(ContentOf(rev))
		}
	}
	return oldest.Except(spared.Has)
}

// isProxyCopy reports whether another revision tells of the same change, and differs only in its proxy or CA.
// That other one has all that a rollback needs, a chart's stored output included.
func (h History) isProxyCopy(rev *v1.ClusterExtensionRevision) bool {
	at := slices.Index(h, rev)
	isTwin := func(other *v1.ClusterExtensionRevision) bool {
		return HasKey(rev) && ContentOf(other) == ContentOf(rev) &&
			(other.Spec.Key.ProxyHash != rev.Spec.Key.ProxyHash || rev.Annotations[v1.ChangeKindAnnotation] == "proxy")
	}
	if !HasBegun(rev) && slices.ContainsFunc(h[at+1:], isTwin) {
		return true // It was replaced while it waited.
	}
	for _, earlier := range slices.Backward(h[:at]) {
		switch {
		case isTwin(earlier) && (HasSucceeded(earlier) || HasBegun(earlier) && !HasSucceeded(rev)):
			return true
		case HasSucceeded(earlier) && ContentOf(earlier) != ContentOf(rev):
			return false
		}
	}
	return false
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
