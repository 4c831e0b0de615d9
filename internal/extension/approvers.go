package extension

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/secret"
	"github.com/revisor-k8s/revisor/revision"
)

// The functions here keep the record of who approved. A user writes their own, on the revision or beside
// approvedVersion. The controller only carries those to new revisions, and otherwise names the field manager.

const maxRiskMessage = 512

// ApprovingManagers returns the entries of managedFields that tell who approved, so that a cache must keep them.
func ApprovingManagers(object metav1.Object) []metav1.ManagedFieldsEntry {
	switch typed := object.(type) {
	case *v1.ClusterExtension:
		if typed.Spec.Rollout.ApprovedVersion != "" {
			return managed.Owners(object, "spec", "rollout", "approvedVersion")
		}
	case *v1.ClusterExtensionRevision:
		if wasActivatedBare(typed, revision.AnnotationsOf(typed)) {
			return managed.Owners(object, "spec", "lifecycleState")
		}
	}
	return nil
}

// wasActivatedBare reports whether somebody has set a Pending revision to Active, and has left no record.
func wasActivatedBare(rev *v1.ClusterExtensionRevision, annotations revision.Annotations) bool {
	return annotations.NeedsApproval && revision.IsActive(rev) && len(revision.OwnApprovals(rev)) == 0
}

// AcceptedRisks returns risks in the form that an approval keeps: bounded, and without secrets.
func AcceptedRisks(risks []v1.Risk) (accepted []v1.Risk) {
	for i, risk := range risks {
		risk.Message = condition.Clip(secret.Redact(risk.Message), maxRiskMessage)
		if i == v1.MaxAcceptedRisks-1 && len(risks) > v1.MaxAcceptedRisks {
			risk.Message += fmt.Sprintf("; and %d more", len(risks)-v1.MaxAcceptedRisks)
			return append(accepted, risk)
		}
		accepted = append(accepted, risk)
	}
	return accepted
}

func (f Facts) acceptedRisks() []v1.Risk {
	return AcceptedRisks(append(skipRisks(f.Next.Skipped, f.Next.Version), f.Next.Risks...))
}

// approvalsOf returns the record that a target's revision is to have.
func (f Facts) approvalsOf(target revision.Target, goal revision.Content) (records []v1.ApprovalRecord) {
	content := target.Content()
	existing := f.History.Live().With(content)
	switch {
	case existing == nil, target.Pending && !target.Intent.Held:
	case target.Pending:
		// It is not known yet whether approvedVersion will be what lets it go.
		records = slices.Concat(revision.OwnApprovals(existing), f.bareApproval(existing))
	default:
		records = slices.Concat(existing.Spec.Approvals, f.bareApproval(existing))
	}
	if content == goal && !target.Pending && f.lacksVersionApproval(goal) {
		record := f.versionApproval()
		record.Risks = f.acceptedRisks()
		records = append(records, record)
	}
	return records[:min(len(records), v1.MaxApprovals)]
}

// bareApproval returns the record that a revision lacks, if it does.
func (f Facts) bareApproval(rev *v1.ClusterExtensionRevision) []v1.ApprovalRecord {
	if !wasActivatedBare(rev, f.annotations(rev)) {
		return nil
	}
	record := f.managersApproval(rev)
	if rev.Spec.Key.BundleDigest == f.Next.Digest() {
		record.Risks = f.acceptedRisks()
	}
	return []v1.ApprovalRecord{record}
}

// versionApproval returns the record of spec.rollout.approvedVersion: the user's, or else the field manager's.
func (f Facts) versionApproval() v1.ApprovalRecord {
	rollout := f.Extension.Spec.Rollout
	given := rollout.ApprovalRecord
	isGiven := given != nil && given.ApprovedVersion == rollout.ApprovedVersion
	if isGiven && given.ExtensionUID == string(f.Extension.UID) {
		return given.ApprovalRecord
	}
	// An extension that was created with a record, from Git or from a backup, has had no name checked.
	record := f.managersApproval(f.Extension)
	record.ApprovedVersion, record.InWindow = rollout.ApprovedVersion, isGiven && given.InWindow
	return record
}

func (f Facts) managersApproval(object metav1.Object) v1.ApprovalRecord {
	record := v1.ApprovalRecord{Time: metav1.NewTime(f.Now).Rfc3339Copy()}
	if managers := ApprovingManagers(object); len(managers) > 0 {
		record.FieldManager = managers[0].Manager
		if managers[0].Time != nil {
			record.Time = *managers[0].Time
		}
	}
	return record
}

// lacksVersionApproval reports whether approvedVersion names the next bundle, and no revision records that yet.
func (f Facts) lacksVersionApproval(goal revision.Content) bool {
	running := f.running().BundleDigest
	if running == "" || running == goal.BundleDigest || f.isPinned() || !f.isApprovedInSpec(goal) {
		return false
	}
	existing := f.History.Live().With(goal)
	if existing == nil {
		return true
	}
	wanted := f.versionApproval()
	return !slices.ContainsFunc(existing.Spec.Approvals, func(record v1.ApprovalRecord) bool {
		return record.ApprovedVersion == wanted.ApprovedVersion && record.InWindow == wanted.InWindow
	})
}

// lacksApprovalRecord reports whether the goal has an approval that is yet to be recorded, with its risks.
func (f Facts) lacksApprovalRecord(goal revision.Content) bool {
	existing := f.History.Live().With(goal)
	return f.lacksVersionApproval(goal) || existing != nil && wasActivatedBare(existing, f.annotations(existing))
}

// leavesTiming reports whether the goal has been approved, and only for when its policies allow.
func (f Facts) leavesTiming(goal revision.Content) bool {
	inSpec := f.isApprovedInSpec(goal)
	if inSpec && !f.versionApproval().InWindow {
		return false
	}
	if own := revision.OwnApprovals(f.History.Candidates().With(goal)); len(own) > 0 {
		return own[len(own)-1].InWindow
	}
	return inSpec && !f.wasActivated(goal)
}

// keepsRevision reports whether a goal that a gate holds has a revision that somebody has approved. That revision waits
// as a Pending one, or the approval would go with it.
func (f Facts) keepsRevision(goal revision.Content, held *Hold) bool {
	return !held.Blocks && held.Gate != v1.GateFailure && held.Gate != v1.GateHistory && !f.UnderHelm && !f.isPinned() &&
		f.History.Candidates().With(goal) != nil && f.isApproved(goal)
}
