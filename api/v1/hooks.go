package v1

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
