package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// VerifyConfig says how a rollout is judged by the custom resources of the extension's CRDs.
type VerifyConfig struct {
	// For is how long a rollout is watched: "10m", which is the default, or "2h".
	// +kubebuilder:validation:MaxLength=32
	// +optional
	For string `json:"for,omitempty"`

	// MaxRegressed is how many custom resources that were healthy before may be unhealthy at the end. The default is 0.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MaxRegressed int32 `json:"maxRegressed,omitempty"`

	// Checks say what is healthy, for kinds whose status follows no convention.
	// +listType=map
	// +listMapKey=kind
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Checks []HealthCheck `json:"checks,omitempty"`
}

// HealthCheck says when an object of one kind is healthy.
type HealthCheck struct {
	// Kind is a kind of the extension's CRDs, as Cluster or Cluster.postgresql.cnpg.io.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	Kind string `json:"kind"`
	// Healthy is a CEL expression on self, the object, that gives a boolean.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Healthy string `json:"healthy"`
}

// TypeVerified is on an extension that has spec.rollout.verify, or whose rollout has failed its verification.
const TypeVerified = "Verified"

// The reasons of Verified. Ready, Progressing and Stalled have the first two as well.
const (
	ReasonVerifying          = "Verifying"
	ReasonVerificationFailed = "VerificationFailed"
	// ReasonNotVerified means that no custom resource has been judged.
	ReasonNotVerified = "NotVerified"
)

// VerificationFailedAnnotation is "true" on an archived revision that failed its verification. Unlike status, it
// survives a backup.
const VerificationFailedAnnotation = prefix + "verification-failed"

// VerificationState is how far the watch over a revision has come.
// +kubebuilder:validation:Enum=Noted;Watching;Passed;Failed
type VerificationState string

const (
	// VerificationNoted has the baseline, and waits for the rollout to end.
	VerificationNoted VerificationState = "Noted"
	// VerificationWatching has no verdict yet. On an archived revision, a newer one cut the watch short.
	VerificationWatching VerificationState = "Watching"
	// VerificationPassed is final.
	VerificationPassed VerificationState = "Passed"
	// VerificationFailed is final, unless a workload failed it and then stays up.
	VerificationFailed VerificationState = "Failed"
)

// Verification is the watch that follows a rollout.
type Verification struct {
	// State is Noted, Watching, Passed or Failed.
	State VerificationState `json:"state"`
	// Awaited is true if the next hop and the next wave wait for the verdict.
	// +optional
	Awaited bool `json:"awaited,omitempty"`
	// Since is when the watch began. A pause moves it.
	// +optional
	Since metav1.Time `json:"since,omitzero"`
	// Until is when the verdict is due, or was reached.
	// +optional
	Until metav1.Time `json:"until,omitzero"`
	// PausedAt is when a pause stopped the clock.
	// +optional
	PausedAt metav1.Time `json:"pausedAt,omitzero"`
	// Before identifies the bundle and config that a failure goes back to. Without it, a failure blames neither.
	// +optional
	Before string `json:"before,omitempty"`
	// Outage is set while a workload is down, or was so a moment ago.
	// +optional
	Outage *Outage `json:"outage,omitempty"`

	// Baseline lists the custom resources that were healthy before the first write.
	// +optional
	Baseline ContentRef `json:"baseline,omitzero"`
	// Noted is how many those are.
	// +optional
	Noted int32 `json:"noted,omitempty"`
	// Healthy is how many of them were healthy at the last look.
	// +optional
	Healthy int32 `json:"healthy,omitempty"`
	// Regressed is how many were not, though nobody had edited or deleted them.
	// +optional
	Regressed int32 `json:"regressed,omitempty"`
	// Regressions are the first of those.
	// +listType=atomic
	// +optional
	Regressions []ObjectStatus `json:"regressions,omitempty"`
	// NotVerified says which kinds have objects whose health could not be read before the first write.
	// +listType=atomic
	// +optional
	NotVerified []string `json:"notVerified,omitempty"`
	// Error is why the last look came to nothing.
	// +optional
	Error string `json:"error,omitempty"`
	// Failure is why the state is Failed.
	// +optional
	Failure string `json:"failure,omitempty"`
}

// Outage is a stretch of time in which a workload was down, with no more than short breaks.
type Outage struct {
	// Down is false in a break.
	// +optional
	Down bool `json:"down,omitempty"`
	// Since is when Down last changed.
	Since metav1.Time `json:"since"`
	// EarlierSeconds is how long a workload was down before that.
	// +optional
	EarlierSeconds int32 `json:"earlierSeconds,omitempty"`
	// Count is how often one has gone down.
	Count int32 `json:"count"`
}
