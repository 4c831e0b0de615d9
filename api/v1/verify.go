package v1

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
