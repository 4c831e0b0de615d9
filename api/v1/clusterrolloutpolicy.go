package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterRolloutPolicyKind is the kind's name.
const ClusterRolloutPolicyKind = "ClusterRolloutPolicy"

// WaveLabel on an extension is a number, 0 if absent. Under a ClusterRolloutPolicy, a lower wave goes first.
const WaveLabel = prefix + "wave"

// OffersAnnotation on an extension lists, as JSON, since when each newer bundle has been on offer. It is kept only
// under a policy that has a minAge.
const OffersAnnotation = prefix + "offers"

// Reasons that come from a ClusterRolloutPolicy.
const (
	// ReasonAwaitingWindow means that an upgrade waits for a window to open.
	ReasonAwaitingWindow = "AwaitingWindow"
	// ReasonAwaitingTurn means that a change waits for other extensions, or for a policy to be corrected.
	ReasonAwaitingTurn = "AwaitingTurn"
	// ReasonAwaitingAge means that an upgrade has not been on offer for a policy's minAge yet.
	ReasonAwaitingAge = "AwaitingAge"
	// ReasonFrozen means that a freeze holds a change of bundle or config.
	ReasonFrozen = "Frozen"
	// ReasonHalted is on a policy under which a change has made an extension fail.
	ReasonHalted = "Halted"
)

// ClusterRolloutPolicy paces the changes that nobody asked of an extension: upgrades from a catalog or a polled tag,
// and a new proxy or CA. Its freezes hold edits too. An extension that several select waits for them all.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rolloutpolicies;rolloutpolicy,categories=olm
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations={"argocd.argoproj.io/sync-options=Prune=false,Delete=false","kustomize.toolkit.fluxcd.io/prune=disabled"}
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=revisor"
// +kubebuilder:printcolumn:name=Extensions,type=integer,JSONPath=`.status.selected`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].message`
type ClusterRolloutPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec ClusterRolloutPolicySpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status ClusterRolloutPolicyStatus `json:"status,omitzero"`
}

// ClusterRolloutPolicyList is a list of policies.
//
// +kubebuilder:object:root=true
type ClusterRolloutPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterRolloutPolicy `json:"items"`
}

// ClusterRolloutPolicySpec says which extensions wait, and for what.
type ClusterRolloutPolicySpec struct {
	// Selector picks extensions by their labels. Without it, the policy has them all.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// Windows are when an upgrade may begin. Without any, it may at any time. A new proxy or CA waits for none.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Windows []RolloutWindow `json:"windows,omitempty"`

	// MaxConcurrent is how many of the extensions may be changing at once. Without it, a whole wave may.
	// +kubebuilder:validation:Minimum=1
	// +optional
	MaxConcurrent int32 `json:"maxConcurrent,omitempty"`

	// Soak is the time between the end of one wave and the start of the next: "30m", "24h".
	// +kubebuilder:validation:MaxLength=32
	// +optional
	Soak string `json:"soak,omitempty"`

	// MinAge holds an upgrade until its digest has been on offer for that long: "72h".
	// +kubebuilder:validation:MaxLength=32
	// +optional
	MinAge string `json:"minAge,omitempty"`

	// Freezes hold every change of bundle or config, asked for or not. Repairs, rollbacks and the proxy still go.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Freezes []Freeze `json:"freezes,omitempty"`
}

// Freeze is a time in which nothing may change.
// +kubebuilder:validation:XValidation:rule="!has(self.from) || !has(self.until) || self.from < self.until",message="until must be later than from"
type Freeze struct {
	// From is when it begins. Without it, it has begun.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^[-0-9]+T[0-9:]+(\.[0-9]+)?(Z|[-+][01][0-9]:[0-5][0-9])$`
	// +optional
	From *metav1.Time `json:"from,omitempty"`
	// Until is when it ends. Without it, it lasts until it is removed.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^[-0-9]+T[0-9:]+(\.[0-9]+)?(Z|[-+][01][0-9]:[0-5][0-9])$`
	// +optional
	Until *metav1.Time `json:"until,omitempty"`
	// Reason is shown on each extension that it holds.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Reason string `json:"reason,omitempty"`
	// Except names the extensions that may change all the same.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +optional
	Except []string `json:"except,omitempty"`
}

// RolloutWindow is a time that recurs.
type RolloutWindow struct {
	// Schedule is when it opens, in cron's five fields: "0 22 * * SAT".
	// +kubebuilder:validation:MaxLength=256
	Schedule string `json:"schedule"`
	// Duration is how long it stays open: "4h", "90m".
	// +kubebuilder:validation:MaxLength=32
	Duration string `json:"duration"`
	// TimeZone is a name such as Europe/Berlin. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}

// ClusterRolloutPolicyStatus says what waits, for what, and until when.
type ClusterRolloutPolicyStatus struct {
	// ObservedGeneration is the generation that this status speaks of.
	// +kubebuilder:default=-1
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling and Stalled. A policy is Stalled while it is invalid or halted.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Selected is the number of extensions that the policy has.
	// +optional
	Selected int32 `json:"selected"`

	// WindowCloses is set while a window is open.
	// +optional
	WindowCloses *metav1.Time `json:"windowCloses,omitempty"`
	// WindowOpens is set while all are closed.
	// +optional
	WindowOpens *metav1.Time `json:"windowOpens,omitempty"`

	// Freeze is set while one is in force.
	// +optional
	Freeze *FreezeStatus `json:"freeze,omitempty"`

	// Changes has an entry for each kind of change that is under way or waits.
	// +listType=map
	// +listMapKey=kind
	// +optional
	Changes []PacedChange `json:"changes,omitempty"`

	// FailedBundles have failed on one of the policy's extensions, so the others leave them out too.
	// +listType=atomic
	// +optional
	FailedBundles []FailedBundle `json:"failedBundles,omitempty"`
}

// FreezeStatus is a freeze that is in force.
type FreezeStatus struct {
	// Until is when it ends, with those that follow it at once. It is absent if there is no end.
	// +optional
	Until *metav1.Time `json:"until,omitempty"`
	// Reason is the freeze's.
	// +optional
	Reason string `json:"reason,omitempty"`
	// Holds names the extensions that have a change which it keeps back.
	// +listType=atomic
	// +optional
	Holds []string `json:"holds,omitempty"`
}

// Soak is the time before a wave.
type Soak struct {
	// Wave is the one that follows it.
	Wave int32 `json:"wave"`
	// Until is when it ends, or has ended.
	Until metav1.Time `json:"until"`
}

// PacedChange is how far one kind of change has come among a policy's extensions.
type PacedChange struct {
	// Kind is the kind of change.
	Kind ChangeKind `json:"kind"`
	// Wave is the lowest that has not finished.
	Wave int32 `json:"wave"`
	// Waiting counts the extensions that have not begun.
	// +optional
	Waiting int32 `json:"waiting,omitempty"`
	// Soak is set if the policy has one, and a lower wave has changed.
	// +optional
	Soak *Soak `json:"soak,omitempty"`
	// Admitted maps each extension whose turn it is to the id of its change.
	// +optional
	Admitted map[string]string `json:"admitted,omitempty"`
	// HaltedBy names the extensions that this kind of change has made fail.
	// +listType=atomic
	// +optional
	HaltedBy []string `json:"haltedBy,omitempty"`
}

// ChangeKind is a kind of change that can come with no edit.
// +kubebuilder:validation:Enum=Proxy;Upgrade
type ChangeKind string

const (
	// ChangeProxy is a new proxy or trusted CA.
	ChangeProxy ChangeKind = "Proxy"
	// ChangeUpgrade is a new bundle from a catalog or a polled tag.
	ChangeUpgrade ChangeKind = "Upgrade"
)

// ChangeState is how far an extension has come with a change.
// +kubebuilder:validation:Enum=Done;Held;Resolving;Frozen;AwaitingAge;AwaitingWindow;AwaitingTurn;RollingOut;Failed
type ChangeState string

const (
	// ChangeDone means that there is nothing to do.
	ChangeDone ChangeState = "Done"
	// ChangeHeld is for a change that no other extension waits for: it is paused, awaits approval, or met a broken
	// extension.
	ChangeHeld ChangeState = "Held"
	// ChangeResolving means that a registry has yet to answer, or that a new proxy must come first.
	ChangeResolving ChangeState = "Resolving"
	// ChangeFrozen is an upgrade that a freeze holds.
	ChangeFrozen ChangeState = "Frozen"
	// ChangeAwaitingAge is an upgrade that has not been on offer for long enough.
	ChangeAwaitingAge ChangeState = "AwaitingAge"
	// ChangeAwaitingWindow is an upgrade outside its windows.
	ChangeAwaitingWindow ChangeState = "AwaitingWindow"
	// ChangeAwaitingTurn waits for its policies to admit it.
	ChangeAwaitingTurn ChangeState = "AwaitingTurn"
	// ChangeRollingOut has begun.
	ChangeRollingOut ChangeState = "RollingOut"
	// ChangeFailed has made a healthy extension fail, which halts the others.
	ChangeFailed ChangeState = "Failed"
)

// ChangeStatus is an extension's part in one kind of change.
type ChangeStatus struct {
	// Kind is the kind of change.
	Kind ChangeKind `json:"kind"`
	// State is how far it has come.
	State ChangeState `json:"state"`
	// Observed is a digest of the proxy settings, or of the catalogs, that State speaks of.
	// +optional
	Observed string `json:"observed,omitempty"`
	// ID tells one change from the next: Observed for a proxy, and the bundle's digest for an upgrade.
	// +optional
	ID string `json:"id,omitempty"`
	// Path is the versions that an upgrade leads through, from the next one on.
	// +listType=atomic
	// +optional
	Path []string `json:"path,omitempty"`
	// Message says what it waits for, or why it failed.
	// +optional
	Message string `json:"message,omitempty"`
	// Since is when the extension last had no such change to make.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
	// Until is when the window that it waits for opens, or when the freeze, the minAge or the soak ends.
	// +optional
	Until *metav1.Time `json:"until,omitempty"`
	// Finished is when the last such change ended under a policy. A soak counts from there.
	// +optional
	Finished *metav1.Time `json:"finished,omitempty"`
}

// Change returns the entry of a kind in Changes, which is zero if there is none.
func (s *ClusterExtensionStatus) Change(kind ChangeKind) ChangeStatus {
	for _, change := range s.Changes {
		if change.Kind == kind {
			return change
		}
	}
	return ChangeStatus{}
}

// Change returns the entry of a kind in Changes, which is zero if there is none.
func (s *ClusterRolloutPolicyStatus) Change(kind ChangeKind) PacedChange {
	for _, change := range s.Changes {
		if change.Kind == kind {
			return change
		}
	}
	return PacedChange{}
}

// IsWaiting reports whether a policy holds the change.
func (c ChangeStatus) IsWaiting() bool {
	return c.State == ChangeFrozen || c.State == ChangeAwaitingAge || c.State == ChangeAwaitingWindow ||
		c.State == ChangeAwaitingTurn
}
