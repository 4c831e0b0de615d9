package revision

import (
	"encoding/json"
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Annotations is the typed view of what a revision's annotations say about the decision that made it.
type Annotations struct {
	Intent
	// RolledBackFrom is the content that onFailure: Rollback has left for this revision, or zero.
	RolledBackFrom Content
	// Rollback is true while the extension runs a bundle that it went back to.
	Rollback bool
	// VersionReused is true if another image has been offered under the same version.
	VersionReused bool
}

// IsAutoRollback reports whether the revision stands in for one that onFailure: Rollback has given up.
func (a Annotations) IsAutoRollback() bool { return !a.RolledBackFrom.IsZero() }

// AnnotationsOf parses the annotations of a revision, which may be nil. What cannot be read counts as absent.
func AnnotationsOf(rev *v1.ClusterExtensionRevision) (a Annotations) {
	if rev == nil {
		return a
	}
	if intent := rev.Annotations[v1.IntentAnnotation]; intent != "" {
		_ = json.Unmarshal([]byte(intent), &a.Intent)
	}
	a.RolledBackFrom = ParseContent(rev.Annotations[v1.RolledBackFromAnnotation])
	a.Rollback = rev.Annotations[v1.RollbackAnnotation] == "true"
	a.VersionReused = rev.Annotations[v1.VersionReusedAnnotation] == "true"
	return a
}

// ParseContent reads what Content.String gives.
func ParseContent(text string) Content {
	bundle, config, _ := strings.Cut(text, "/")
	return Content{BundleDigest: bundle, ConfigHash: config}
}

// Mark sets the state and the annotations that a new revision takes from its target and from the history.
func Mark(next *v1.ClusterExtensionRevision, target Target, history History) {
	if target.Pending {
		next.Spec.LifecycleState = v1.LifecycleStatePending
	}
	next.Spec.Approvals = target.Approvals
	if IsRollback(target.Key.BundleDigest, Version(next), history) {
		next.Annotations[v1.RollbackAnnotation] = "true"
	}
	if VersionReused(target.Key.BundleDigest, Version(next), history) {
		next.Annotations[v1.VersionReusedAnnotation] = "true"
	}
	Refresh(next, target)
}

// Refresh keeps the annotations and the approvals of a revision in step with the target that it meets.
func Refresh(rev *v1.ClusterExtensionRevision, target Target) {
	if added, ok := newApprovals(rev, target); ok {
		rev.Spec.Approvals = append(slices.Clip(rev.Spec.Approvals), added...)
	}
	rev.Annotations[v1.IntentAnnotation] = target.Intent.String()
	delete(rev.Annotations, v1.RolledBackFromAnnotation)
	if !target.RolledBackFrom.IsZero() {
		rev.Annotations[v1.RolledBackFromAnnotation] = target.RolledBackFrom.String()
	}
}
