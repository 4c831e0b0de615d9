package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ClusterExtensionRevision is an immutable record of the objects that an extension should have.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=revisions;revision;cer,categories=olm
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations={"argocd.argoproj.io/sync-options=Prune=false,Delete=false","kustomize.toolkit.fluxcd.io/prune=disabled"}
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=revisor"
// +kubebuilder:printcolumn:name=Extension,type=string,JSONPath=`.metadata.labels.olm\.operatorframework\.io/owner-name`
// +kubebuilder:printcolumn:name=Revision,type=integer,JSONPath=`.spec.revision`
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.metadata.annotations.olm\.operatorframework\.io/bundle-version`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.spec.lifecycleState`
// +kubebuilder:printcolumn:name=Available,type=string,JSONPath=`.status.conditions[?(@.type=='Available')].status`
// +kubebuilder:printcolumn:name=Cause,type=string,JSONPath=`.metadata.annotations.kubernetes\.io/change-cause`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Bundle,type=string,priority=1,JSONPath=`.spec.key.bundleDigest`
// +kubebuilder:printcolumn:name=Proxy,type=string,priority=1,JSONPath=`.spec.key.proxyHash`
// +kubebuilder:printcolumn:name=Config,type=string,priority=1,JSONPath=`.spec.key.configHash`
type ClusterExtensionRevision struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClusterExtensionRevisionSpec `json:"spec"`
	// +optional
	Status ClusterExtensionRevisionStatus `json:"status,omitzero"`
}

// ClusterExtensionRevisionList is a list of revisions.
//
// +kubebuilder:object:root=true
type ClusterExtensionRevisionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterExtensionRevision `json:"items"`
}

// LifecycleState is where a revision is in its life. It only moves forward.
// +kubebuilder:validation:Enum=Pending;Active;Archived
type LifecycleState string

const (
	// LifecycleStatePending awaits approval, or has it and waits for another gate.
	LifecycleStatePending LifecycleState = "Pending"
	// LifecycleStateActive is rolled out and enforced, unless a newer one is.
	LifecycleStateActive LifecycleState = "Active"
	// LifecycleStateArchived is history.
	LifecycleStateArchived LifecycleState = "Archived"
)

// ClusterExtensionRevisionSpec is immutable but for lifecycleState, approvals and progressDeadlineMinutes.
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.approvals) || [0, 1, 2, 3, 4, 5, 6, 7].all(i, i >= size(oldSelf.approvals) || has(self.approvals) && i < size(self.approvals) && self.approvals[i] == oldSelf.approvals[i])",message="an approval cannot be changed or removed"
// +kubebuilder:validation:XValidation:rule="has(self.key) == has(oldSelf.key) && (!has(self.key) || self.key == oldSelf.key)",message="key is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.source) == has(oldSelf.source) && (!has(self.source) || self.source == oldSelf.source)",message="source is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.hooks) == has(oldSelf.hooks) && (!has(self.hooks) || self.hooks == oldSelf.hooks)",message="hooks is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.collisionProtection) == has(oldSelf.collisionProtection) && (!has(self.collisionProtection) || self.collisionProtection == oldSelf.collisionProtection)",message="collisionProtection is immutable"
type ClusterExtensionRevisionSpec struct {
	// LifecycleState goes from Pending to Active to Archived. Setting a Pending revision to Active approves it.
	// +kubebuilder:default=Active
	// +kubebuilder:validation:XValidation:rule="oldSelf != 'Archived' || self == 'Archived'",message="an archived revision cannot be un-archived; set spec.rollout.pinnedRevision on the extension to run it again"
	// +kubebuilder:validation:XValidation:rule="oldSelf != 'Active' || self != 'Pending'",message="an active revision cannot go back to Pending"
	// +optional
	LifecycleState LifecycleState `json:"lifecycleState,omitempty"`

	// Approvals say who let this bundle go ahead. One can be added at the end, and none changed. The last one counts.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	// +optional
	Approvals []ApprovalRecord `json:"approvals,omitempty"`

	// Revision is the revision's number. Numbers only rise.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="revision is immutable"
	Revision int64 `json:"revision"`

	// Key identifies the inputs that gave this revision. Revisions that OLMv1 made have none.
	// +optional
	Key RevisionKey `json:"key,omitzero"`

	// Source holds what is needed to render again without a registry.
	// +optional
	Source RevisionSource `json:"source,omitzero"`

	// CollisionProtection applies to each object that has none of its own. The default is Prevent.
	// +optional
	CollisionProtection CollisionProtection `json:"collisionProtection,omitempty"`

	// Phases are rolled out in order.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="phases is immutable"
	Phases []Phase `json:"phases"`

	// Hooks are a chart's, in the order in which they run.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=500
	// +optional
	Hooks []Hook `json:"hooks,omitempty"`

	// ProgressDeadlineMinutes follows the extension's.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=720
	// +optional
	ProgressDeadlineMinutes int32 `json:"progressDeadlineMinutes,omitempty"`
}

// RevisionKey identifies the inputs of a revision.
type RevisionKey struct {
	// BundleDigest is the digest of the bundle image.
	// +kubebuilder:validation:MaxLength=256
	BundleDigest string `json:"bundleDigest"`
	// ProxyHash covers the proxy settings in effect for this extension. It is absent without any.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	ProxyHash string `json:"proxyHash,omitempty"`
	// ConfigHash covers all else in the extension's spec that shapes the revision.
	// +kubebuilder:validation:MaxLength=64
	ConfigHash string `json:"configHash"`
}

// RevisionSource says where a revision's inputs are stored.
type RevisionSource struct {
	// Image is the bundle image, by digest.
	// +kubebuilder:validation:MaxLength=1100
	// +optional
	Image string `json:"image,omitempty"`
	// Bundle is the bundle's stored content.
	// +optional
	Bundle ContentRef `json:"bundle,omitzero"`
	// Config is the stored spec.config.inline, if there was any.
	// +optional
	Config ContentRef `json:"config,omitzero"`
	// MediaType is absent for an OLM bundle.
	// +optional
	MediaType MediaType `json:"mediaType,omitempty"`
	// Values is what a chart's templates were given: its merged values and the release's name.
	// +optional
	Values ContentRef `json:"values,omitzero"`
	// Output is what the templates gave, before the proxy and the patches. Every revision of the same chart and values
	// is made from it, so nothing that the chart generates changes.
	// +optional
	Output ContentRef `json:"output,omitzero"`
	// CreateNamespace is the extension's spec.install.createNamespace.
	// +optional
	CreateNamespace bool `json:"createNamespace,omitempty"`
	// UserRoles is the extension's spec.install.userRoles.
	// +optional
	UserRoles bool `json:"userRoles,omitempty"`
}

// MediaType is the form in which a bundle is shipped.
// +kubebuilder:validation:Enum="helm+v3";"plain+v0"
type MediaType string

const (
	// MediaTypeRegistry is an OLM bundle, with a ClusterServiceVersion.
	MediaTypeRegistry MediaType = ""
	// MediaTypeHelm is a chart.
	MediaTypeHelm MediaType = "helm+v3"
	// MediaTypePlain is manifests that are installed as they are.
	MediaTypePlain MediaType = "plain+v0"
)

// ContentRef points into the manifest store.
type ContentRef struct {
	// Name is the Secret in Revisor's namespace that holds the content, or its first part.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// Digest is the SHA-256 of the uncompressed content. It is checked on every read.
	// +kubebuilder:validation:MaxLength=128
	Digest string `json:"digest"`
}

// Phase is a set of objects that are applied together, and must be ready before the next phase starts.
type Phase struct {
	// Name is a DNS label.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// Objects are applied concurrently.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=2000
	Objects []PhaseObject `json:"objects"`
}

// PhaseObject is one manifest, inline or in the store.
// +kubebuilder:validation:XValidation:rule="has(self.object) != has(self.ref)",message="exactly one of object and ref is required"
type PhaseObject struct {
	// Object is the manifest of a small object that holds nothing secret.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	Object *runtime.RawExtension `json:"object,omitempty"`
	// Ref points to any other manifest.
	// +optional
	Ref *ObjectRef `json:"ref,omitempty"`
	// CollisionProtection overrides the revision's.
	// +optional
	CollisionProtection CollisionProtection `json:"collisionProtection,omitempty"`
}

// ObjectRef points to a stored manifest.
type ObjectRef struct {
	ContentRef `json:",inline"`
	// Target is the object that the manifest describes.
	Target ObjectIdentity `json:"target"`
}

// ObjectIdentity names an object.
type ObjectIdentity struct {
	// APIVersion is the object's group and version.
	APIVersion string `json:"apiVersion"`
	// Kind is the object's kind.
	Kind string `json:"kind"`
	// Namespace is absent for a cluster-scoped object.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name.
	Name string `json:"name"`
}

// ClusterExtensionRevisionStatus says how far a revision has come.
type ClusterExtensionRevisionStatus struct {
	// Conditions are Validated, Progressing, Available, Degraded, Stalled and Succeeded.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Phases is each phase's state.
	// +listType=atomic
	// +optional
	Phases []PhaseStatus `json:"phases,omitempty"`

	// Verification is the watch that follows the rollout.
	// +optional
	Verification *Verification `json:"verification,omitempty"`

	// Findings are why the revision fails its checks.
	// +listType=atomic
	// +optional
	Findings []Finding `json:"findings,omitempty"`

	// Held lists objects that the checks chose to leave as they are, such as a newer CRD in a rollback.
	// +listType=atomic
	// +optional
	Held []ObjectStatus `json:"held,omitempty"`

	// CheckWarnings are the findings of the checks that did not block the revision.
	// +listType=atomic
	// +optional
	CheckWarnings []string `json:"checkWarnings,omitempty"`

	// Warnings are about the cluster as it is now: skipped kinds, kept CRDs and overlapping Services.
	// +listType=atomic
	// +optional
	Warnings []string `json:"warnings,omitempty"`
}

// PhaseState is how far a phase has come.
// +kubebuilder:validation:Enum=Waiting;Progressing;Complete
type PhaseState string

const (
	// PhaseWaiting has not started.
	PhaseWaiting PhaseState = "Waiting"
	// PhaseProgressing has objects that are not ready.
	PhaseProgressing PhaseState = "Progressing"
	// PhaseComplete has only ready or skipped objects.
	PhaseComplete PhaseState = "Complete"
)

// PhaseStatus is the state of one phase.
type PhaseStatus struct {
	// Name is the phase's name.
	Name string `json:"name"`
	// State is how far it has come.
	State PhaseState `json:"state"`
	// Unready lists the objects that hold the phase up.
	// +listType=atomic
	// +optional
	Unready []ObjectStatus `json:"unready,omitempty"`
	// Skipped lists optional objects whose kind the cluster does not serve. They are applied if it appears.
	// +listType=atomic
	// +optional
	Skipped []ObjectIdentity `json:"skipped,omitempty"`
}

// ObjectStatus says something about one object.
type ObjectStatus struct {
	ObjectIdentity `json:",inline"`
	// Message says why the object is listed.
	Message string `json:"message"`
}
