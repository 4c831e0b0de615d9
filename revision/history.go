// Package revision decides which revisions an extension should have. Nothing in it talks to a cluster.
package revision

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
)

// History is one extension's revisions, oldest first.
type History []*v1.ClusterExtensionRevision

// NewHistory sorts revisions into a History that points at them.
func NewHistory(revisions []v1.ClusterExtensionRevision) History {
	history := make(History, len(revisions))
	for i := range revisions {
		history[i] = &revisions[i]
	}
	slices.SortFunc(history, func(a, b *v1.ClusterExtensionRevision) int {
		return cmp.Compare(a.Spec.Revision, b.Spec.Revision)
	})
	return history
}

// Name returns the name of an extension's revision.
func Name(extension string, number int64) string { return fmt.Sprintf("%s-%d", extension, number) }

// Last returns the newest revision that matches, or nil.
func (h History) Last(matches func(*v1.ClusterExtensionRevision) bool) *v1.ClusterExtensionRevision {
	for _, rev := range slices.Backward(h) {
		if matches(rev) {
			return rev
		}
	}
	return nil
}

// Newest returns the revision with the highest number, or nil.
func (h History) Newest() *v1.ClusterExtensionRevision {
	if len(h) == 0 {
		return nil
	}
	return h[len(h)-1]
}

// Number returns the revision with that number, or nil.
func (h History) Number(number int64) *v1.ClusterExtensionRevision {
	return h.Last(func(rev *v1.ClusterExtensionRevision) bool { return rev.Spec.Revision == number })
}

// With returns the newest revision that has this content, or nil.
func (h History) With(content Content) *v1.ClusterExtensionRevision {
	return h.Last(func(rev *v1.ClusterExtensionRevision) bool { return ContentOf(rev) == content })
}

// WithBundle returns the newest revision that has this bundle, or nil.
func (h History) WithBundle(digest string) *v1.ClusterExtensionRevision {
	return h.Last(func(rev *v1.ClusterExtensionRevision) bool { return rev.Spec.Key.BundleDigest == digest })
}

// WithConfig returns the newest revision that has this config, or nil.
func (h History) WithConfig(hash string) *v1.ClusterExtensionRevision {
	return h.Last(func(rev *v1.ClusterExtensionRevision) bool { return rev.Spec.Key.ConfigHash == hash })
}

// Only returns a copy with the revisions that match.
func (h History) Only(matches func(*v1.ClusterExtensionRevision) bool) History {
	return h.Except(func(rev *v1.ClusterExtensionRevision) bool { return !matches(rev) })
}

// Except returns a copy without the revisions that match.
func (h History) Except(matches func(*v1.ClusterExtensionRevision) bool) History {
	return slices.DeleteFunc(slices.Clone(h), matches)
}

// Has reports whether rev is in the history.
func (h History) Has(rev *v1.ClusterExtensionRevision) bool { return slices.Contains(h, rev) }

// Live returns the revisions that are not archived.
func (h History) Live() History { return h.Except(IsArchived) }

// Running returns the revision that decides what each object should be:
// the newest active one that has passed its checks. It is nil if there is none.
func (h History) Running() *v1.ClusterExtensionRevision {
	return h.Last(func(rev *v1.ClusterExtensionRevision) bool { return IsActive(rev) && HasBegun(rev) })
}

// Installed returns the newest revision that has succeeded and is not archived, or nil.
func (h History) Installed() *v1.ClusterExtensionRevision {
	return h.Last(func(rev *v1.ClusterExtensionRevision) bool { return !IsArchived(rev) && HasSucceeded(rev) })
}

// Candidates returns the live revisions above the running one. They await approval or their checks, or fail those.
func (h History) Candidates() History {
	live := h.Live()
	return live[slices.Index(live, h.Running())+1:]
}

// RollbackTarget returns where `revisor rollback` goes by default. If the last change is blocked, or has been rolled
// back automatically, what is installed is where that change began.
func (h History) RollbackTarget() *v1.ClusterExtensionRevision {
	installed := h.Installed()
	if !HasKey(installed) || installed != h.Running() || FailedVerification(installed) {
		return h.WayBack()
	}
	blocked := slices.ContainsFunc(h.Candidates(), func(rev *v1.ClusterExtensionRevision) bool {
		origin := AnnotationsOf(rev).Origin // A later hop of a path began further back.
		return IsBlocked(rev) && (origin == "" || origin == ContentOf(installed).String())
	})
	if blocked || AnnotationsOf(installed).IsAutoRollback() {
		return installed
	}
	return h.WayBack()
}

// WayBack returns the revision before the running one's change: where that began, or else the last
// good revision with another bundle or config. It never goes forward, and is nil if there is none.
func (h History) WayBack() *v1.ClusterExtensionRevision {
	running := h.Running()
	if running == nil {
		return nil
	}
	annotations := AnnotationsOf(running)
	origin, current := ParseContent(annotations.Origin), ContentOf(running)
	versions := h.Order()
	back := h.good().Except(func(rev *v1.ClusterExtensionRevision) bool {
		order := versions.Compare(Version(rev), Version(running))
		// After a rollback, another image of the same version may be the one that was left.
		left := order == 0 && annotations.Rollback &&
			rev.Spec.Key.BundleDigest != current.BundleDigest && ContentOf(rev) != origin
		return order > 0 || left || ContentOf(rev) == current
	})
	if proven := back.Except(h.LacksVerdict); len(proven) > 0 {
		back = proven
	}
	return cmp.Or(back.With(origin), back.Newest())
}

// RanBefore reports whether content has rolled out, and comes before a revision's: by its version, or else by when each
// first did. So what a rollback has left does not come before what that led to.
func (h History) RanBefore(content Content, rev *v1.ClusterExtensionRevision) bool {
	good := h.good()
	first := func(wanted Content) int {
		return slices.IndexFunc(good, func(other *v1.ClusterExtensionRevision) bool { return ContentOf(other) == wanted })
	}
	at := first(content)
	return at >= 0 && cmp.Or(h.Order().Compare(Version(good[at]), Version(rev)), at-first(ContentOf(rev))) < 0
}

// good returns the revisions that have worked and can be rendered again.
func (h History) good() History { return h.Worked().Only(HasKey) }

// IsActive reports whether rev is neither archived nor awaits approval.
func IsActive(rev *v1.ClusterExtensionRevision) bool {
	return rev.Spec.LifecycleState == v1.LifecycleStateActive
}

// IsArchived reports whether rev is history.
func IsArchived(rev *v1.ClusterExtensionRevision) bool {
	return rev.Spec.LifecycleState == v1.LifecycleStateArchived
}

// IsPending reports whether rev awaits approval, or has it and waits for another gate.
func IsPending(rev *v1.ClusterExtensionRevision) bool {
	return rev.Spec.LifecycleState == v1.LifecycleStatePending
}

// HasSucceeded reports whether rev ever rolled out completely. It may have failed its verification since.
func HasSucceeded(rev *v1.ClusterExtensionRevision) bool {
	return meta.IsStatusConditionTrue(rev.Status.Conditions, v1.TypeSucceeded) ||
		rev.Annotations[v1.SucceededAnnotation] == "true"
}

// HasKey reports whether Revisor made rev, so that it can be rendered again. It is false for nil.
func HasKey(rev *v1.ClusterExtensionRevision) bool {
	return rev != nil && rev.Spec.Key != v1.RevisionKey{}
}

// Version returns the version of rev's bundle.
func Version(rev *v1.ClusterExtensionRevision) string {
	return rev.Annotations[v1.BundleVersionAnnotation]
}

// KeyOf returns rev's key.
func KeyOf(rev *v1.ClusterExtensionRevision) fingerprint.Key { return fingerprint.Key(rev.Spec.Key) }

// Content is the part of a key that a user chooses for one extension: all but the proxy.
type Content struct {
	BundleDigest string
	ConfigHash   string
}

// ContentOf returns rev's bundle and config.
func ContentOf(rev *v1.ClusterExtensionRevision) Content {
	return Content{BundleDigest: rev.Spec.Key.BundleDigest, ConfigHash: rev.Spec.Key.ConfigHash}
}

// IsZero reports whether c stands for no content.
func (c Content) IsZero() bool { return c == Content{} }

// String is the form that annotations store.
func (c Content) String() string { return c.BundleDigest + "/" + c.ConfigHash }

// DigestOf returns the digest of an image that is referred to by one.
func DigestOf(image string) string { return image[strings.LastIndex(image, "@")+1:] }

// IsStalled reports whether a revision has failed: its checks, a write, its pods or its deadline.
func IsStalled(rev *v1.ClusterExtensionRevision) bool {
	return meta.IsStatusConditionTrue(rev.Status.Conditions, v1.TypeStalled)
}

// IsBlocked reports whether a revision has failed its checks.
func IsBlocked(rev *v1.ClusterExtensionRevision) bool {
	return meta.IsStatusConditionFalse(rev.Status.Conditions, v1.TypeValidated)
}

// HasBegun reports whether a revision has passed its checks, so that it may have written to objects.
func HasBegun(rev *v1.ClusterExtensionRevision) bool {
	return meta.IsStatusConditionTrue(rev.Status.Conditions, v1.TypeValidated) || HasSucceeded(rev)
}

// failsChecks is also true when the checks have been without a verdict for so long that status says so.
func failsChecks(rev *v1.ClusterExtensionRevision) bool {
	validated := meta.FindStatusCondition(rev.Status.Conditions, v1.TypeValidated)
	return validated != nil && validated.Status != metav1.ConditionTrue
}
