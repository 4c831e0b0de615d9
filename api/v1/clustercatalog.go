package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterCatalogKind is the kind's name.
const ClusterCatalogKind = "ClusterCatalog"

// CatalogNameLabel is kept on every ClusterCatalog, with its name, so that a selector can pick it.
const CatalogNameLabel = prefix + "metadata.name"

// CatalogRefreshAnnotation makes a ClusterCatalog resolve its tag again each time its value changes.
const CatalogRefreshAnnotation = prefix + "refresh"

// CatalogImageTemplateAnnotation names a ClusterCatalog's image by the cluster's version, in place of its spec's ref.
// OLMv0 reads the same annotation on a CatalogSource.
const CatalogImageTemplateAnnotation = "olm.catalogImageTemplate"

// TypeServing is True on a catalog whose content extensions can use.
const TypeServing = "Serving"

// Reasons of Serving.
const (
	ReasonAvailable                = "Available"
	ReasonUnavailable              = "Unavailable"
	ReasonUserSpecifiedUnavailable = "UserSpecifiedUnavailable"
)

// Reasons of an extension's UpgradeAvailable that come from its catalog.
const (
	// ReasonOutsideVersionRange says that spec.source.catalog.version excludes the upgrade.
	ReasonOutsideVersionRange = "OutsideVersionRange"
	// ReasonMissingDependencies says that the upgrade needs something that is not installed.
	ReasonMissingDependencies = "MissingDependencies"
	// ReasonUnresolved says that the package could not be resolved, so that it is not known whether there is an upgrade.
	ReasonUnresolved = "Unresolved"
)

// ClusterCatalog makes the packages of a file-based catalog available to extensions.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=olm
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations={"argocd.argoproj.io/sync-options=Prune=false,Delete=false","kustomize.toolkit.fluxcd.io/prune=disabled"}
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=revisor"
// +kubebuilder:printcolumn:name=LastUnpacked,type=date,JSONPath=`.status.lastUnpacked`
// +kubebuilder:printcolumn:name=Serving,type=string,JSONPath=`.status.conditions[?(@.type=='Serving')].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Priority,type=integer,priority=1,JSONPath=`.spec.priority`
// +kubebuilder:printcolumn:name=Reason,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=='Progressing')].reason`
// +kubebuilder:printcolumn:name=Image,type=string,priority=1,JSONPath=`.spec.source.image.ref`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name goes into a label, so it may have at most 63 characters"
type ClusterCatalog struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ClusterCatalogSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status ClusterCatalogStatus `json:"status,omitzero"`
}

// ClusterCatalogList is a list of catalogs.
//
// +kubebuilder:object:root=true
type ClusterCatalogList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterCatalog `json:"items"`
}

// AvailabilityMode says whether extensions may use a catalog.
// +kubebuilder:validation:Enum=Available;Unavailable
type AvailabilityMode string

const (
	// AvailabilityModeAvailable is the default.
	AvailabilityModeAvailable AvailabilityMode = "Available"
	// AvailabilityModeUnavailable makes a catalog count as absent.
	AvailabilityModeUnavailable AvailabilityMode = "Unavailable"
)

// ClusterCatalogSpec says where a catalog is, and how much it counts.
type ClusterCatalogSpec struct {
	// Source is where the content comes from.
	Source CatalogSource `json:"source"`

	// Priority decides between catalogs that offer the same package. The higher wins.
	// +kubebuilder:default=0
	// +optional
	Priority int32 `json:"priority,omitempty"`

	// AvailabilityMode turns the catalog off without deleting it.
	// +kubebuilder:default=Available
	// +optional
	AvailabilityMode AvailabilityMode `json:"availabilityMode,omitempty"`
}

// CatalogSourceType says where a catalog's content comes from.
// +kubebuilder:validation:Enum=Image
type CatalogSourceType string

// CatalogSourceTypeImage is a catalog in an image.
const CatalogSourceTypeImage CatalogSourceType = "Image"

// CatalogSource says where a catalog's content comes from.
type CatalogSource struct {
	// Type is Image.
	Type CatalogSourceType `json:"type"`

	// Image names the catalog image.
	// +kubebuilder:validation:XValidation:rule=`self.ref.matches(r'^[a-zA-Z0-9.:\[\]-]+(/[a-z0-9._-]+)+(:\w[\w.-]{0,127}|(:\w[\w.-]{0,127})?@[A-Za-z][A-Za-z0-9+._-]*:[0-9A-Fa-f]{32,})$')`,message="ref must be a registry, a lower-case path and a tag or digest, such as registry.example.com/catalog:latest"
	Image ImageSource `json:"image"`
}

// ClusterCatalogStatus says what content is in use.
type ClusterCatalogStatus struct {
	// ObservedGeneration is the generation that this status speaks of.
	// +kubebuilder:default=-1
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Serving, Progressing, Ready, Reconciling and Stalled.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// ResolvedSource is the image in use. It stays while a newer one cannot be pulled or read.
	// +optional
	ResolvedSource *ResolvedCatalogSource `json:"resolvedSource,omitempty"`

	// LastUnpacked is when that image was read.
	// +optional
	LastUnpacked *metav1.Time `json:"lastUnpacked,omitempty"`

	// Index is where the cluster keeps a summary of that image, for searches and for restarts.
	// +optional
	Index *CatalogIndex `json:"index,omitempty"`
}

// ResolvedCatalogSource is a catalog's source, by digest.
type ResolvedCatalogSource struct {
	// Type is Image.
	Type CatalogSourceType `json:"type"`
	// Image is the image in use.
	Image ResolvedImage `json:"image"`
}

// ResolvedImage is an image by digest.
type ResolvedImage struct {
	// Ref is a digest reference.
	Ref string `json:"ref"`
}

// CatalogIndex locates a catalog's packages, channels and versions.
type CatalogIndex struct {
	// Namespace is the controller's system namespace.
	Namespace string `json:"namespace"`
	// ConfigMaps hold the parts of the index, in order.
	// +listType=atomic
	ConfigMaps []string `json:"configMaps"`
	// Digest is the SHA-256 of the joined parts.
	Digest string `json:"digest"`
}
