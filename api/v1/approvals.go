package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The limits of a revision's approvals.
const (
	MaxApprovals      = 8
	MaxApprovalReason = 1024
	MaxAcceptedRisks  = 64
)

// ReasonApproved is on a Pending revision that has its approval, and waits for another gate.
const ReasonApproved = "Approved"

// RiskUnknown stands in an approval for risks that could not be assessed.
const RiskUnknown RiskKind = "Unknown"

// ApprovalRecord says who let a change of bundle go ahead, when and why.
// +kubebuilder:validation:XValidation:rule="!has(self.user) || !has(self.fieldManager)",message="an approval has a user or a fieldManager, and not both"
type ApprovalRecord struct {
	// User is the approver. The admission policy revisor-approvers refuses any name but the requester's own.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	User string `json:"user,omitempty"`
	// FieldManager is the program that approved, where no user is known. Its client chooses that name.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	FieldManager string `json:"fieldManager,omitempty"`
	// Time is when, by the approver's clock. For a field manager, it is that manager's last write.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^[-0-9]+T[0-9:]+(\.[0-9]+)?(Z|[-+][01][0-9]:[0-5][0-9])$`
	Time metav1.Time `json:"time"`
	// Reason is the approver's own words.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Reason string `json:"reason,omitempty"`
	// Risks are those that were accepted.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Risks []Risk `json:"risks,omitempty"`
	// InWindow leaves the timing to the ClusterRolloutPolicies.
	// +optional
	InWindow bool `json:"inWindow,omitempty"`
	// ApprovedVersion is set if the approval was given by spec.rollout.approvedVersion, and is its value.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	ApprovedVersion string `json:"approvedVersion,omitempty"`
}

// VersionApproval is the record of an approvedVersion, which the revision of that version takes over.
type VersionApproval struct {
	ApprovalRecord `json:",inline"`
	// ExtensionUID is that of the extension. A record that was copied from another counts for nothing.
	// +kubebuilder:validation:MaxLength=64
	ExtensionUID string `json:"extensionUID"`
}
