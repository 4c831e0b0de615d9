package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// HookEvent is a point in a change at which a chart's hook runs. The names are Helm's.
// +kubebuilder:validation:Enum=pre-install;post-install;pre-upgrade;post-upgrade;pre-rollback;post-rollback;pre-delete;post-delete
type HookEvent string

// The events.
const (
	HookPreInstall   HookEvent = "pre-install"
	HookPostInstall  HookEvent = "post-install"
	HookPreUpgrade   HookEvent = "pre-upgrade"
	HookPostUpgrade  HookEvent = "post-upgrade"
	HookPreRollback  HookEvent = "pre-rollback"
	HookPostRollback HookEvent = "post-rollback"
	HookPreDelete    HookEvent = "pre-delete"
	HookPostDelete   HookEvent = "post-delete"
)

// HookDeletePolicy says when a hook's object is deleted. The names are Helm's.
// +kubebuilder:validation:Enum=before-hook-creation;hook-succeeded;hook-failed
type HookDeletePolicy string

// The delete policies.
const (
	HookBeforeCreation HookDeletePolicy = "before-hook-creation"
	HookSucceeded      HookDeletePolicy = "hook-succeeded"
	HookFailed         HookDeletePolicy = "hook-failed"
)

// Hook is an object that is created at certain points of a change, and is not kept in line afterwards.
type Hook struct {
	HookRule `json:",inline"`
	// Manifest is the object.
	Manifest PhaseObject `json:"manifest"`
}

// HookRule says when a hook runs, and when its object goes.
type HookRule struct {
	// Events are when it runs.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	Events []HookEvent `json:"events"`
	// Weight orders the hooks of one event. The lowest runs first.
	// +optional
	Weight int64 `json:"weight,omitempty"`
	// DeletePolicies is before-hook-creation if it is empty.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=3
	// +optional
	DeletePolicies []HookDeletePolicy `json:"deletePolicies,omitempty"`
}

// RetryHookAnnotation on an extension asks for a failed hook to run again. Its value names the attempt that failed.
const RetryHookAnnotation = prefix + "retry-hook"

// HelmRevisionAnnotation on an extension is the revision that its release had when it moved from Helm.
// A chart's .Release.Revision counts on from there.
const HelmRevisionAnnotation = prefix + "helm-revision"

// ReasonHookFailed is why a revision is Stalled when one of its hooks has failed.
const ReasonHookFailed = "HookFailed"

// UninstallHookPolicy says whether an uninstall runs a chart's delete hooks.
// +kubebuilder:validation:Enum=IfSafe;Run;Skip
type UninstallHookPolicy string

const (
	// UninstallHooksIfSafe holds the uninstall if a hook has the right to delete data that is to be kept.
	UninstallHooksIfSafe UninstallHookPolicy = "IfSafe"
	// UninstallHooksRun runs them, whatever they may delete.
	UninstallHooksRun UninstallHookPolicy = "Run"
	// UninstallHooksSkip runs none, and ends one that runs.
	UninstallHooksSkip UninstallHookPolicy = "Skip"
)

// HookAction is the kind of change for which hooks run.
// +kubebuilder:validation:Enum=install;upgrade;rollback;delete
type HookAction string

// The actions.
const (
	HookInstall  HookAction = "install"
	HookUpgrade  HookAction = "upgrade"
	HookRollback HookAction = "rollback"
	HookDelete   HookAction = "delete"
)

// Pre returns the event before the action's objects are written or deleted.
func (a HookAction) Pre() HookEvent { return HookEvent("pre-" + a) }

// Post returns the event after that.
func (a HookAction) Post() HookEvent { return HookEvent("post-" + a) }

// HookStage is how far a change has come. It only moves forward.
// +kubebuilder:validation:Enum=PreHooks;Objects;PostHooks;Done
type HookStage string

// The stages, in order.
const (
	StagePreHooks  HookStage = "PreHooks"
	StageObjects   HookStage = "Objects"
	StagePostHooks HookStage = "PostHooks"
	StageDone      HookStage = "Done"
)

// HookProgress records which hooks have run for a change. A change may take several revisions, as when a new proxy
// arrives in the middle of it.
type HookProgress struct {
	// Action is install, upgrade, rollback or delete.
	Action HookAction `json:"action"`
	// Target is a digest of the chart and the values that the change leads to.
	Target string `json:"target"`
	// Revision is the number of the one with which the change began.
	Revision int64 `json:"revision"`
	// Stage is PreHooks, Objects, PostHooks or Done.
	Stage HookStage `json:"stage"`
	// Begun is true once a hook or an object has been written.
	// +optional
	Begun bool `json:"begun,omitempty"`
	// Interrupted is true while the installed chart and values run instead, without a rollback.
	// +optional
	Interrupted bool `json:"interrupted,omitempty"`
	// Attempt counts how often the change has gone on after a hook that failed.
	// +optional
	Attempt int32 `json:"attempt,omitempty"`
	// Runs has an entry for each hook that has begun.
	// +listType=atomic
	// +optional
	Runs []HookRun `json:"runs,omitempty"`
}

// HookState is how a hook is doing.
// +kubebuilder:validation:Enum=Running;Stuck;Succeeded;Failed
type HookState string

// The states. A hook is Stuck while its pod cannot start, or keeps crashing.
const (
	HookStateRunning   HookState = "Running"
	HookStateStuck     HookState = "Stuck"
	HookStateSucceeded HookState = "Succeeded"
	HookStateFailed    HookState = "Failed"
)

// HookRun is one hook at one event.
type HookRun struct {
	ObjectIdentity `json:",inline"`
	// Event is what it runs for.
	Event HookEvent `json:"event"`
	// State is Running, Stuck, Succeeded or Failed.
	State HookState `json:"state"`
	// Digest covers the manifests that it ran with.
	Digest string `json:"digest"`
	// StartedAt is when its object was written.
	StartedAt metav1.Time `json:"startedAt"`
	// Message is the reason that its pod gives.
	// +optional
	Message string `json:"message,omitempty"`
}
