package revision

import v1 "github.com/revisor-k8s/revisor/api/v1"

// VerificationOf returns the watch over a revision, which may be nil. It is zero for one that was never watched.
func VerificationOf(rev *v1.ClusterExtensionRevision) v1.Verification {
	if rev == nil || rev.Status.Verification == nil {
		return v1.Verification{}
	}
	return *rev.Status.Verification
}

// IsWatched reports whether a revision, which may be nil, has rolled out and has had no verdict.
func IsWatched(rev *v1.ClusterExtensionRevision) bool {
	return VerificationOf(rev).State == v1.VerificationWatching
}

// FailedVerification reports whether a revision, which may be nil, has rolled out and has then done harm.
func FailedVerification(rev *v1.ClusterExtensionRevision) bool {
	return VerificationOf(rev).State == v1.VerificationFailed ||
		rev != nil && rev.Annotations[v1.VerificationFailedAnnotation] == "true"
}

// FailureOf returns the revision that holds the failed verification of rev, or nil. That is a later one with the same
// bundle if the watch went on under it, as after a proxy change.
func (h History) FailureOf(rev *v1.ClusterExtensionRevision) *v1.ClusterExtensionRevision {
	if FailedVerification(rev) {
		return rev
	}
	before := VerificationOf(rev).Before
	if !IsWatched(rev) || before == "" {
		return nil
	}
	return h.Last(func(later *v1.ClusterExtensionRevision) bool {
		return later.Spec.Revision > rev.Spec.Revision && FailedVerification(later) &&
			later.Spec.Key.BundleDigest == rev.Spec.Key.BundleDigest && VerificationOf(later).Before == before
	})
}

// LacksVerdict reports whether another change cut short the watch over a revision's new bundle or config.
func (h History) LacksVerdict(rev *v1.ClusterExtensionRevision) bool {
	wentOn := func(later *v1.ClusterExtensionRevision) bool {
		return later.Spec.Revision > rev.Spec.Revision && ContentOf(later) == ContentOf(rev) &&
			VerificationOf(later).Awaited && (!IsArchived(later) || !IsWatched(later))
	}
	watch := VerificationOf(rev)
	return IsWatched(rev) && IsArchived(rev) && watch.Awaited && watch.Before != "" && h.Last(wentOn) == nil
}

// Worked returns the revisions that have succeeded, and have not failed their verification.
func (h History) Worked() History {
	return h.Only(func(rev *v1.ClusterExtensionRevision) bool { return HasSucceeded(rev) && h.FailureOf(rev) == nil })
}

// BeforeWatch returns where a failed verification of the installed revision goes back to, or nil.
func (h History) BeforeWatch() *v1.ClusterExtensionRevision {
	watch := VerificationOf(h.Installed())
	if watch.Before == "" || watch.State == v1.VerificationPassed {
		return nil
	}
	return h.good().With(ParseContent(watch.Before))
}

// Baselines returns the stored lists of healthy custom resources that a verdict may still need.
func (h History) Baselines() (refs []v1.ContentRef) {
	for _, rev := range h.Live() {
		if ref := VerificationOf(rev).Baseline; ref.Name != "" {
			refs = append(refs, ref)
		}
	}
	return refs
}
