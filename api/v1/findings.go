package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// FindingCode names a kind of finding, for programs.
type FindingCode string

// Finding is one reason for which a revision fails its checks.
type Finding struct {
	// Object is absent if the finding is about the revision as a whole.
	// +optional
	Object ObjectIdentity `json:"object,omitzero"`
	// Code is the kind of finding.
	Code FindingCode `json:"code"`
	// Cause says what is wrong.
	Cause string `json:"cause"`
	// Cure says what to do about it.
	// +optional
	Cure string `json:"cure,omitempty"`
}

// String words the finding as one line: "object: cause; cure".
func (f Finding) String() string {
	line := f.Cause
	if f.Object.Kind != "" {
		line = f.Object.String() + ": " + line
	}
	if f.Cure != "" {
		line += "; " + f.Cure
	}
	return line
}

// Gate names a rule that can keep a change back.
type Gate string

// The gates.
const (
	GatePause        Gate = "Pause"
	GateProxyUnknown Gate = "ProxyUnknown"
	GateRestore      Gate = "Restore"
	GateHelmLimits   Gate = "HelmLimits"
	GateHistory      Gate = "History"
	GateFailure      Gate = "Failure"
	GateDependencies Gate = "Dependencies"
	GateUpgradeable  Gate = "Upgradeable"
	GateApproval     Gate = "Approval"
	GateWindow       Gate = "Window"
	GateTurn         Gate = "Turn"
	GateProxyTurn    Gate = "ProxyTurn"
	GateProxyFirst   Gate = "ProxyFirst"
	GateRegistry     Gate = "Registry"
	GateOneChange    Gate = "OneChange"
	GatePin          Gate = "Pin"
	GateDependsOn    Gate = "DependsOn"
	GateVerification Gate = "Verification"
	GateFreeze       Gate = "Freeze"
	GateMinAge       Gate = "MinAge"
)

// Hold is a gate that is closed.
type Hold struct {
	// Gate is Pause, ProxyUnknown, Restore, HelmLimits, History, Failure, Dependencies, Upgradeable, Approval, Window,
	// Turn, ProxyTurn, ProxyFirst, Registry, OneChange, Pin, DependsOn, Verification, Freeze or MinAge.
	Gate Gate `json:"gate"`
	// Message says what waits, and what ends the hold.
	Message string `json:"message"`
	// Withheld is the causes of the revisions that Pause, ProxyUnknown or Restore keeps from being made.
	// +listType=atomic
	// +optional
	Withheld []string `json:"withheld,omitempty"`
	// Until is when the hold ends by itself.
	// +optional
	Until *metav1.Time `json:"until,omitempty"`
}

// Hold returns the hold of a gate, or nil if that is open.
func (s *ClusterExtensionStatus) Hold(gate Gate) *Hold {
	for i := range s.Holds {
		if s.Holds[i].Gate == gate {
			return &s.Holds[i]
		}
	}
	return nil
}

// FailedBundle is a bundle whose rollout failed.
type FailedBundle struct {
	// Package is the bundle's package.
	// +optional
	Package string `json:"package,omitempty"`
	// Version is its version.
	Version string `json:"version"`
	// Digest is that of its image.
	Digest string `json:"digest"`
	// Extension is where it failed. Only a policy's status has it.
	// +optional
	Extension string `json:"extension,omitempty"`
	// Cause says how it failed. Only an extension's status has it.
	// +optional
	Cause string `json:"cause,omitempty"`
}
