package extension

import (
	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
	"github.com/revisor-k8s/revisor/revision"
)

// RollbackTarget returns where `revisor rollback` goes by default, or nil if there is no such revision.
func RollbackTarget(extension *v1.ClusterExtension, history revision.History) *v1.ClusterExtensionRevision {
	installed := history.Installed()
	if pinned := history.Number(extension.Spec.Rollout.PinnedRevision); pinned != nil {
		if !isAtRest(history) || revision.ContentOf(installed) != revision.ContentOf(pinned) {
			return nil
		}
		// What came after the pinned revision has been left.
		return history.Except(func(rev *v1.ClusterExtensionRevision) bool {
			return rev.Spec.Revision > pinned.Spec.Revision && rev != installed
		}).WayBack()
	}
	if HasWaitingEdit(extension, history) && !revision.FailedVerification(installed) {
		return installed // The last change is that edit, and it has written nothing.
	}
	return history.RollbackTarget()
}

func isAtRest(history revision.History) bool {
	return revision.HasKey(history.Installed()) && history.Installed() == history.Running()
}

// HasWaitingEdit reports whether the spec's source or config has an edit that has written nothing, and that no pin hides.
func HasWaitingEdit(extension *v1.ClusterExtension, history revision.History) bool {
	if !isAtRest(history) || extension.Spec.Rollout.PinnedRevision != 0 {
		return false
	}
	rev := history.Installed()
	intent := revision.AnnotationsOf(rev)
	if intent.Source != "" && intent.Source != sourceDigest(extension) {
		return true
	}
	if intent.Asked && history.Order().Compare(revision.Version(rev), intent.Destination) < 0 {
		return false // The config may be meant for a later hop of the same change.
	}
	// Only the controller may read what valuesFrom holds, and only the spec shows an edit that it has not seen yet.
	inline, err := inlineOf(extension)
	if err != nil || extension.Status.ConfigPending {
		return true
	}
	var digest string
	if canonical := inline.Canonical(); len(canonical) > 0 {
		digest = fingerprint.Digest(canonical)
	}
	return digest != rev.Spec.Source.Config.Digest
}
