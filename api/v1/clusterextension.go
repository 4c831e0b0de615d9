package v1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClusterExtension asks for an operator to be installed and kept running.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=olm
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations={"argocd.argoproj.io/sync-options=Prune=false,Delete=false","kustomize.toolkit.fluxcd.io/prune=disabled"}
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=revisor"
// +kubebuilder:printcolumn:name="Installed Bundle",type=string,JSONPath=`.status.install.bundle.name`
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.install.bundle.version`
// +kubebuilder:printcolumn:name=Installed,type=string,JSONPath=`.status.conditions[?(@.type=='Installed')].status`
// +kubebuilder:printcolumn:name=Progressing,type=string,JSONPath=`.status.conditions[?(@.type=='Progressing')].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].status`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].message`
// +kubebuilder:printcolumn:name=Available,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=='Available')].status`
// +kubebuilder:printcolumn:name=Reason,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=='Progressing')].reason`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name goes into a label, so it may have at most 63 characters"
type ClusterExtension struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClusterExtensionSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status ClusterExtensionStatus `json:"status,omitzero"`
}

// ClusterExtensionList is a list of extensions.
//
// +kubebuilder:object:root=true
type ClusterExtensionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterExtension `json:"items"`
}

// ClusterExtensionSpec says which operator to install, and how.
type ClusterExtensionSpec struct {
	// Namespace holds the operator's namespaced objects. It cannot change.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="namespace is immutable"
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",message="namespace must be a DNS label: lower-case letters, digits and hyphens"
	Namespace string `json:"namespace"`

	// ServiceAccount, if set, is impersonated for every write to the extension's objects.
	// +optional
	ServiceAccount *ServiceAccountReference `json:"serviceAccount,omitempty"`

	// Source says where the bundle comes from.
	Source SourceConfig `json:"source"`

	// DependsOn names extensions that are installed and upgraded before this one, and uninstalled after it.
	// +kubebuilder:validation:MaxItems=32
	// +listType=map
	// +listMapKey=name
	// +optional
	DependsOn []Dependency `json:"dependsOn,omitempty"`

	// Install says what is checked and created before the first write.
	// +optional
	Install InstallConfig `json:"install,omitzero"`

	// Config configures the operator.
	// +optional
	Config *ExtensionConfig `json:"config,omitempty"`

	// Rollout says when changes go ahead.
	// +optional
	Rollout RolloutConfig `json:"rollout,omitzero"`

	// Uninstall says what deleting the extension removes.
	// +optional
	Uninstall UninstallConfig `json:"uninstall,omitzero"`

	// ProgressDeadlineMinutes is how long a rollout may take before it is reported as failed. It goes on being tried.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=720
	// +optional
	ProgressDeadlineMinutes int32 `json:"progressDeadlineMinutes,omitempty"`
}

// Dependency names another extension.
type Dependency struct {
	// Name is the extension's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// Version is the range that it must run. Without it, any version will do.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Version string `json:"version,omitempty"`
}

// ServiceAccountReference names a ServiceAccount in the extension's namespace.
type ServiceAccountReference struct {
	// Name cannot change.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="name is immutable"
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`
}

// InstallConfig says what is checked and created before the first write.
type InstallConfig struct {
	// Preflight tunes the checks.
	// +optional
	Preflight PreflightConfig `json:"preflight,omitzero"`

	// CollisionProtection says whether objects that already exist are adopted. The default is Prevent.
	// +optional
	CollisionProtection CollisionProtection `json:"collisionProtection,omitempty"`

	// CreateNamespace creates spec.namespace if it is missing. An uninstall leaves it.
	// +optional
	CreateNamespace bool `json:"createNamespace,omitempty"`

	// UserRoles adds OLMv0's admin, edit, view and crdview ClusterRoles for each owned CRD.
	// +optional
	UserRoles bool `json:"userRoles,omitempty"`

	// StorageMigration is WhenNeeded by default: custom resources are rewritten before an upgrade that removes a version
	// at which they may be stored. Never blocks such an upgrade.
	// +optional
	StorageMigration StorageMigrationPolicy `json:"storageMigration,omitempty"`
}

// StorageMigrationPolicy says whether Revisor may rewrite custom resources for an upgrade.
// +kubebuilder:validation:Enum=WhenNeeded;Never
type StorageMigrationPolicy string

const (
	// StorageMigrationWhenNeeded rewrites a CRD's objects when an upgrade removes one of its stored versions.
	StorageMigrationWhenNeeded StorageMigrationPolicy = "WhenNeeded"
	// StorageMigrationNever leaves that to the administrator.
	StorageMigrationNever StorageMigrationPolicy = "Never"
)

// CollisionProtection says which existing objects an extension may adopt.
// +kubebuilder:validation:Enum=Prevent;IfNoController;None
type CollisionProtection string

const (
	// CollisionProtectionPrevent adopts nothing.
	CollisionProtectionPrevent CollisionProtection = "Prevent"
	// CollisionProtectionIfNoController adopts what has no controller and belongs to no other extension.
	CollisionProtectionIfNoController CollisionProtection = "IfNoController"
	// CollisionProtectionNone takes over anything.
	CollisionProtectionNone CollisionProtection = "None"
)

// PreflightConfig tunes the checks that a revision must pass.
type PreflightConfig struct {
	// CRDUpgradeSafety says which CRD changes block an upgrade.
	CRDUpgradeSafety CRDUpgradeSafetyConfig `json:"crdUpgradeSafety"`
}

// CRDUpgradeSafetyConfig says which CRD changes block an upgrade.
type CRDUpgradeSafetyConfig struct {
	// Enforcement is InUse where preflight is not set.
	Enforcement CRDUpgradeSafetyEnforcement `json:"enforcement"`
}

// CRDUpgradeSafetyEnforcement is a rule set for CRD changes.
// +kubebuilder:validation:Enum=InUse;Strict;None
type CRDUpgradeSafetyEnforcement string

const (
	// EnforcementInUse blocks a change that would harm a stored object.
	EnforcementInUse CRDUpgradeSafetyEnforcement = "InUse"
	// EnforcementStrict blocks a change that could harm any object.
	EnforcementStrict CRDUpgradeSafetyEnforcement = "Strict"
	// EnforcementNone blocks nothing.
	EnforcementNone CRDUpgradeSafetyEnforcement = "None"
)

// ConfigType says where an extension's config is.
// +kubebuilder:validation:Enum=Inline
type ConfigType string

// ConfigTypeInline means that the config is in the inline field.
const ConfigTypeInline ConfigType = "Inline"

// ExtensionConfig configures the operator.
// +kubebuilder:validation:XValidation:rule="(self.configType == 'Inline') == has(self.inline)",message="inline is required when configType is Inline, and forbidden otherwise"
type ExtensionConfig struct {
	// ConfigType is Inline.
	ConfigType ConfigType `json:"configType"`

	// Inline takes deploymentConfig and patches. A bundle also takes watchNamespace, and a chart values, valuesFrom,
	// skipHooks and leaveFields.
	// +kubebuilder:validation:Type=object
	// +kubebuilder:validation:MinProperties=1
	// +optional
	Inline *apiextensionsv1.JSON `json:"inline,omitempty"`
}

// Approval says who lets a change of bundle go ahead.
// +kubebuilder:validation:Enum=Automatic;Manual;IfRisky
type Approval string

const (
	// ApprovalAutomatic rolls out a new bundle at once.
	ApprovalAutomatic Approval = "Automatic"
	// ApprovalManual holds a new bundle as a Pending revision.
	ApprovalManual Approval = "Manual"
	// ApprovalIfRisky does so only for a bundle that has a Risk.
	ApprovalIfRisky Approval = "IfRisky"
)

// FailurePolicy says what happens when a rollout passes its deadline, or fails its verification.
// +kubebuilder:validation:Enum=Wait;Rollback
type FailurePolicy string

const (
	// FailurePolicyWait keeps trying.
	FailurePolicyWait FailurePolicy = "Wait"
	// FailurePolicyRollback goes back, and stays there until a retry, another bundle, or an edit of the config that failed.
	FailurePolicyRollback FailurePolicy = "Rollback"
)

// RolloutConfig says when changes go ahead.
type RolloutConfig struct {
	// Approval is Automatic by default. Manual holds a change of bundle, not the first install. IfRisky holds only one
	// that has a risk.
	// +optional
	Approval Approval `json:"approval,omitempty"`

	// ApprovedVersion approves the bundle that has this version or digest, which then waits for no window or wave either.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	ApprovedVersion string `json:"approvedVersion,omitempty"`

	// ApprovalRecord says who set ApprovedVersion, and why. `revisor approve` writes it. Leave it out of manifests.
	// +optional
	ApprovalRecord *VersionApproval `json:"approvalRecord,omitempty"`

	// OnFailure is Wait by default. Rollback implies a deadline of 10 minutes if none is set.
	// +optional
	OnFailure FailurePolicy `json:"onFailure,omitempty"`

	// Verify judges each rollout by the health of the custom resources that the operator manages.
	// +optional
	Verify *VerifyConfig `json:"verify,omitempty"`

	// PinnedRevision runs that revision's bundle and config, with today's proxy, until it is cleared.
	// +kubebuilder:validation:Minimum=1
	// +optional
	PinnedRevision int64 `json:"pinnedRevision,omitempty"`

	// Paused stops new revisions and all writes to the extension's objects.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// HistoryLimit is how many archived revisions are kept, 5 by default. Those of proxy changes go first. A pinned one
	// and the way back are always spared.
	// +kubebuilder:validation:Minimum=0
	// +optional
	HistoryLimit *int32 `json:"historyLimit,omitempty"`
}

// CRDPolicy says what becomes of a CRD that an extension no longer has.
// +kubebuilder:validation:Enum=KeepIfUsed;Keep;Delete
type CRDPolicy string

const (
	// CRDPolicyKeepIfUsed deletes a CRD only if it has no objects. An uninstall keeps them all if one has.
	CRDPolicyKeepIfUsed CRDPolicy = "KeepIfUsed"
	// CRDPolicyKeep deletes no CRD.
	CRDPolicyKeep CRDPolicy = "Keep"
	// CRDPolicyDelete makes an uninstall delete the CRDs and their objects while the operator still runs,
	// and the Secrets and ConfigMaps in which others have stored values.
	CRDPolicyDelete CRDPolicy = "Delete"
)

// UninstallConfig says what deleting the extension removes.
type UninstallConfig struct {
	// CRDs is KeepIfUsed by default.
	// +optional
	CRDs CRDPolicy `json:"crds,omitempty"`

	// Hooks says whether a chart's delete hooks run. The default, IfSafe, holds the uninstall if one of them has the
	// right to delete data that is to be kept. Run and Skip decide that, also while the extension is being deleted.
	// +optional
	Hooks UninstallHookPolicy `json:"hooks,omitempty"`

	// Orphan leaves everything running.
	// +optional
	Orphan bool `json:"orphan,omitempty"`
}

// ClusterExtensionStatus says what runs and what is under way.
type ClusterExtensionStatus struct {
	// ObservedGeneration is the generation that this status speaks of.
	// +kubebuilder:default=-1
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling, Stalled, Installed, Progressing, Available, Degraded and UpgradeAvailable, and
	// for a catalog source the deprecation conditions.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Install is the bundle of the newest revision that has succeeded.
	// +optional
	Install *InstallStatus `json:"install,omitempty"`

	// ActiveRevisions is the installed revision, then those that are rolling out or waiting.
	// +listType=map
	// +listMapKey=name
	// +optional
	ActiveRevisions []RevisionStatus `json:"activeRevisions,omitempty"`

	// LatestRevision is the highest revision number used so far.
	// +optional
	LatestRevision int64 `json:"latestRevision,omitempty"`

	// ConfigPending is true while the config that the spec asks for, with what its valuesFrom holds, is not the installed
	// one or cannot be read.
	// +optional
	ConfigPending bool `json:"configPending,omitempty"`

	// Hooks is how far a chart's hooks have come for its latest change.
	// +optional
	Hooks *HookProgress `json:"hooks,omitempty"`

	// Available is the newer versions on offer. It is absent if there is none.
	// +optional
	Available *AvailableVersions `json:"available,omitempty"`

	// Risks are why the bundle that awaits approval needs a look.
	// +listType=atomic
	// +optional
	Risks []Risk `json:"risks,omitempty"`

	// Holds are the gates that keep a change back.
	// +listType=atomic
	// +optional
	Holds []Hold `json:"holds,omitempty"`

	// FailedBundles are not tried again unless `revisor retry` asks for that.
	// +listType=atomic
	// +optional
	FailedBundles []FailedBundle `json:"failedBundles,omitempty"`

	// Changes is how far the extension has come with the cluster's proxy, and with upgrades that nobody asked for.
	// +listType=map
	// +listMapKey=kind
	// +optional
	Changes []ChangeStatus `json:"changes,omitempty"`

	// Warnings hold nothing up, but are worth reading.
	// +listType=atomic
	// +optional
	Warnings []string `json:"warnings,omitempty"`
}

// AvailableVersions are those that are newer than the installed one, whatever holds them back.
type AvailableVersions struct {
	// Next is one upgrade away.
	// +optional
	Next string `json:"next,omitempty"`
	// Latest is where the upgrades in the extension's channels end.
	// +optional
	Latest string `json:"latest,omitempty"`
	// OtherChannel is a channel that the extension does not follow, and that has a still newer version.
	// +optional
	OtherChannel string `json:"otherChannel,omitempty"`
	// OtherVersion is that version.
	// +optional
	OtherVersion string `json:"otherVersion,omitempty"`
}

// RiskKind is a way in which an upgrade can do harm.
type RiskKind string

// The kinds of risk.
const (
	RiskPermissions  RiskKind = "Permissions"
	RiskWebhook      RiskKind = "Webhook"
	RiskRegistry     RiskKind = "Registry"
	RiskMajorVersion RiskKind = "MajorVersion"
	RiskNoRollback   RiskKind = "NoRollback"
	RiskSigner       RiskKind = "Signer"
	RiskAPIRemoved   RiskKind = "APIRemoved"
	// RiskMaskedByPatch means that the config keeps the upgrade's new image from running.
	RiskMaskedByPatch RiskKind = "MaskedByPatch"
	// RiskSkippedVersion means that the upgrade leaves out a version that failed. It needs approval in every mode.
	RiskSkippedVersion RiskKind = "SkippedVersion"
	// RiskOtherPackage means that the bundle is of another operator. It needs approval in every mode.
	RiskOtherPackage RiskKind = "OtherPackage"
	// RiskIgnoredValue means that a value which shaped the running chart changes nothing in the new one.
	RiskIgnoredValue RiskKind = "IgnoredValue"
)

// Risk is a reason for which approval: IfRisky holds an upgrade.
type Risk struct {
	// Kind is Permissions, Webhook, Registry, MajorVersion, NoRollback, Signer, APIRemoved, MaskedByPatch,
	// SkippedVersion, OtherPackage or IgnoredValue.
	Kind RiskKind `json:"kind"`
	// Message says what the upgrade would do.
	Message string `json:"message"`
}

// String returns the message.
func (r Risk) String() string { return r.Message }

// InstallStatus says what is installed.
type InstallStatus struct {
	// Bundle is the installed bundle.
	Bundle BundleMetadata `json:"bundle"`
	// MaxOpenShiftVersion is the last minor version of OpenShift that the bundle supports, if it names one.
	// +optional
	MaxOpenShiftVersion string `json:"maxOpenShiftVersion,omitempty"`
}

// BundleMetadata names a bundle.
type BundleMetadata struct {
	// Name is the bundle's name.
	Name string `json:"name"`
	// Version is its semantic version.
	Version string `json:"version"`
}

// RevisionStatus is the state of a revision that is not archived.
type RevisionStatus struct {
	// Name is the revision's name.
	Name string `json:"name"`
	// Conditions are Available and Progressing of a revision that has not succeeded yet.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
