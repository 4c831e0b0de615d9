package verify

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// Change is a revision that has not succeeded yet, with what it replaces.
type Change struct {
	Extension *v1.ClusterExtension
	History   revision.History
	Revision  *v1.ClusterExtensionRevision
	// Retried is true if the installed revision has failed, and somebody has asked for another watch.
	Retried bool
}

// KeepsContent reports whether the bundle and config stay, as in a proxy change.
func (c Change) KeepsContent() bool {
	installed := c.History.Installed()
	return installed != nil && revision.ContentOf(installed) == revision.ContentOf(c.Revision)
}

// NeedsBaseline reports whether the custom resources are to be noted before the first write.
func (c Change) NeedsBaseline() bool {
	return c.Extension.Spec.Rollout.Verify != nil && !c.goesBack() && !c.continuesWatch()
}

// Unsettled returns the latest verification of another revision that has a baseline and has not passed, or zero.
func (c Change) Unsettled() v1.Verification {
	return revision.VerificationOf(c.History.Live().Last(func(rev *v1.ClusterExtensionRevision) bool {
		return rev.Spec.Revision != c.Revision.Spec.Revision && revision.HasBegun(rev) &&
			revision.VerificationOf(rev).Baseline.Name != ""
	}))
}

// continuesWatch is true for a new proxy, which neither ends a watch nor undoes the failure of a bundle or config.
func (c Change) continuesWatch() bool {
	last := revision.VerificationOf(c.History.Installed())
	staysFailed := last.State == v1.VerificationFailed && last.Before != "" && !c.Retried
	return c.KeepsContent() && (last.State == v1.VerificationWatching || staysFailed)
}

// goesBack is true for a rollback of any kind. That waits for no baseline, and nothing waits for its verdict.
func (c Change) goesBack() bool {
	installed, annotations := c.History.Installed(), revision.AnnotationsOf(c.Revision)
	switch last := revision.VerificationOf(installed); {
	case c.Extension.Spec.Rollout.PinnedRevision != 0:
		return true
	case installed == nil:
		return false
	case last.State != v1.VerificationPassed && last.Before == revision.ContentOf(c.Revision).String():
		return true
	case annotations.IsAutoRollback() && c.KeepsContent():
		return true
	}
	return annotations.Rollback && installed.Spec.Key.BundleDigest != c.Revision.Spec.Key.BundleDigest
}

// Begin returns the watch over a revision that has just rolled out. Step sets its end.
func (c Change) Begin(now time.Time) v1.Verification {
	last, watch := revision.VerificationOf(c.History.Installed()), revision.VerificationOf(c.Revision)
	if c.continuesWatch() {
		return last
	}
	if c.KeepsContent() && last.State == v1.VerificationFailed && !watch.Awaited {
		watch = Inherit(last)
	}
	watch.State, watch.Since, watch.Before = v1.VerificationWatching, metav1.NewTime(now).Rfc3339Copy(), c.before()
	return watch
}

// before returns the content that a failure of the revision would go back to, or "".
func (c Change) before() string {
	installed := c.History.Installed()
	last := revision.VerificationOf(installed)
	isUnproven := last.State == v1.VerificationFailed || last.State == v1.VerificationWatching && last.Awaited
	switch {
	case !revision.HasKey(installed):
		return ""
	case c.goesBack():
		// If the change that failed had cut an earlier watch short, the earlier change may be the cause.
		earlier := c.History.Only(revision.HasSucceeded).With(revision.ContentOf(c.Revision))
		if revision.AnnotationsOf(c.Revision).IsAutoRollback() && revision.IsWatched(earlier) {
			return revision.VerificationOf(earlier).Before
		}
		return ""
	case isUnproven && last.Before != "":
		return last.Before
	case c.KeepsContent():
		return ""
	}
	return revision.ContentOf(installed).String()
}

// Inherit returns a verification that has not begun, with the baseline of another.
func Inherit(other v1.Verification) v1.Verification {
	return v1.Verification{
		State: v1.VerificationNoted, Awaited: other.Awaited, Baseline: other.Baseline,
		Noted: other.Noted, Healthy: other.Noted, NotVerified: other.NotVerified,
	}
}
