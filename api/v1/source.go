package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// SourceType says where an extension's bundle comes from.
// +kubebuilder:validation:Enum=Catalog;Image;Chart
type SourceType string

const (
	// SourceTypeCatalog resolves a package in the ClusterCatalogs.
	SourceTypeCatalog SourceType = "Catalog"
	// SourceTypeImage pulls one bundle image.
	SourceTypeImage SourceType = "Image"
	// SourceTypeChart picks a version of a Helm chart from a repository.
	SourceTypeChart SourceType = "Chart"
)

// SourceConfig says where the bundle comes from.
// +kubebuilder:validation:XValidation:rule="(self.sourceType == 'Catalog') == has(self.catalog)",message="catalog is required when sourceType is Catalog, and forbidden otherwise"
// +kubebuilder:validation:XValidation:rule="(self.sourceType == 'Image') == has(self.image)",message="image is required when sourceType is Image, and forbidden otherwise"
// +kubebuilder:validation:XValidation:rule="(self.sourceType == 'Chart') == has(self.chart)",message="chart is required when sourceType is Chart, and forbidden otherwise"
// +kubebuilder:validation:XValidation:rule="!has(self.image) || self.image.ref.matches('^[^@]*(@sha[0-9]+:[^@/]*)?$') || oldSelf.hasValue() && has(oldSelf.value().image) && oldSelf.value().image.ref == self.image.ref",optionalOldSelf=true,fieldPath=".image.ref",message="ref may have an @ only before a digest; put a login in a pull Secret, since every viewer can read ref"
type SourceConfig struct {
	// SourceType picks one of the fields below.
	SourceType SourceType `json:"sourceType"`

	// Catalog picks a bundle from the catalogs.
	// +optional
	Catalog *CatalogFilter `json:"catalog,omitempty"`

	// Image names a bundle image.
	// +optional
	Image *ImageSource `json:"image,omitempty"`

	// Chart picks a Helm chart.
	// +optional
	Chart *ChartSource `json:"chart,omitempty"`
}

// ChartStep says which versions an upgrade of a chart passes through.
// +kubebuilder:validation:Enum=Direct;Minor
type ChartStep string

const (
	// ChartStepDirect goes straight to the newest version that is allowed.
	ChartStepDirect ChartStep = "Direct"
	// ChartStepMinor passes through the newest patch of each minor version.
	ChartStepMinor ChartStep = "Minor"
)

// ChartSource picks a version of a Helm chart.
// +kubebuilder:validation:XValidation:rule="has(self.releaseName) == has(oldSelf.releaseName) && (!has(self.releaseName) || self.releaseName == oldSelf.releaseName)",message="releaseName is immutable, since the chart's objects are named after it"
type ChartSource struct {
	// Repository is oci://host/path, without the chart's name, or the https:// address that has an index.yaml.
	// +kubebuilder:validation:MaxLength=700
	// +kubebuilder:validation:XValidation:rule="self.startsWith('oci://') || self.startsWith('https://')",message="repository must begin with oci:// or https://"
	// +kubebuilder:validation:XValidation:rule="!self.contains('@') && !self.contains('?')",message="repository may have no @ and no query; put a login in a pull Secret, since every viewer can read repository"
	Repository string `json:"repository"`

	// Name is the chart's name in the repository.
	// +kubebuilder:validation:MaxLength=250
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?$`
	Name string `json:"name"`

	// Version is a version or a range. Without it, the newest that is no pre-release is taken.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Version string `json:"version,omitempty"`

	// Digest, if set, is the only content at which the extension may come to rest: the digest of the OCI manifest, or
	// of the archive in an https:// repository.
	// +kubebuilder:validation:MaxLength=71
	// +kubebuilder:validation:Pattern=`^sha256:[0-9a-f]{64}$`
	// +optional
	Digest string `json:"digest,omitempty"`

	// HopDigests name the only content that each of these versions may have, if an upgrade leads through it.
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=version
	// +optional
	HopDigests []HopDigest `json:"hopDigests,omitempty"`

	// PollIntervalMinutes is how often the repository is asked for newer versions.
	// +kubebuilder:validation:Minimum=1
	// +optional
	PollIntervalMinutes int32 `json:"pollIntervalMinutes,omitempty"`

	// ReleaseName is what the templates see as .Release.Name. The default is the extension's name. It cannot change.
	// +kubebuilder:validation:MaxLength=53
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	// +optional
	ReleaseName string `json:"releaseName,omitempty"`

	// Step is Direct by default. Minor passes through the newest patch of each minor version.
	// +optional
	Step ChartStep `json:"step,omitempty"`

	// SkipVersions are never installed.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=64
	// +kubebuilder:validation:items:Pattern=`^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$`
	// +listType=atomic
	// +optional
	SkipVersions []string `json:"skipVersions,omitempty"`
}

// HopDigest ties a version to its content.
type HopDigest struct {
	// Version is the bundle's.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Version string `json:"version"`
	// Digest is that of its image or archive.
	// +kubebuilder:validation:MaxLength=71
	// +kubebuilder:validation:Pattern=`^sha256:[0-9a-f]{64}$`
	Digest string `json:"digest"`
}

// ImageSource names an image.
// +kubebuilder:validation:XValidation:rule="!has(self.pollIntervalMinutes) || !self.ref.contains('@')",message="a digest never changes, so pollIntervalMinutes cannot be set with one"
type ImageSource struct {
	// Ref is a tag or digest reference.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1000
	Ref string `json:"ref"`

	// PollIntervalMinutes is how often a tag is resolved again. Without it, a tag is resolved once for each value of ref.
	// +kubebuilder:validation:Minimum=1
	// +optional
	PollIntervalMinutes int32 `json:"pollIntervalMinutes,omitempty"`
}

// UpgradeConstraintPolicy says whether a catalog's upgrade graph binds.
// +kubebuilder:validation:Enum=CatalogProvided;SelfCertified
type UpgradeConstraintPolicy string

const (
	// UpgradeConstraintPolicyCatalogProvided follows the graph, one hop at a time.
	UpgradeConstraintPolicyCatalogProvided UpgradeConstraintPolicy = "CatalogProvided"
	// UpgradeConstraintPolicySelfCertified allows any version, a lower one too.
	UpgradeConstraintPolicySelfCertified UpgradeConstraintPolicy = "SelfCertified"
)

// CatalogFilter picks a bundle from the catalogs.
type CatalogFilter struct {
	// PackageName cannot change.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="packageName is immutable"
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	PackageName string `json:"packageName"`

	// Version is a version or a range. Without it, the newest is taken.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`self == '' || (self.trim() + ' ').matches(r'^(([<>!=]?=|=[<>]|[<>~^]|~>)? *v?([0-9]+|[xX*])([.]([0-9]+|[xX*])){0,2}(-[0-9A-Za-z.-]+)?([+][0-9A-Za-z.-]+)?( +| *, *| *[|][|] *))+$') && !self.trim().endsWith(',') && !self.trim().endsWith('|')`,message="version must be a version or a range, such as 1.2.3, 1.2.x, ~1.2 or >=1.2, <2"
	// +optional
	Version string `json:"version,omitempty"`

	// Digest, if set, is that of the only bundle image at which the extension may come to rest.
	// +kubebuilder:validation:MaxLength=71
	// +kubebuilder:validation:Pattern=`^sha256:[0-9a-f]{64}$`
	// +optional
	Digest string `json:"digest,omitempty"`

	// HopDigests name the only content that each of these versions may have, if an upgrade leads through it.
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=version
	// +optional
	HopDigests []HopDigest `json:"hopDigests,omitempty"`

	// Channels limits the choice to these channels. Without it, all count. Case matters.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:MinLength=1
	// +optional
	Channels []string `json:"channels,omitempty"`

	// SkipVersions are never installed. An upgrade that leads through one goes straight on to its successor.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=64
	// +kubebuilder:validation:items:Pattern=`^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$`
	// +listType=atomic
	// +optional
	SkipVersions []string `json:"skipVersions,omitempty"`

	// Selector limits the choice to ClusterCatalogs with these labels.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// UpgradeConstraintPolicy says whether the catalog's upgrade graph binds.
	// +kubebuilder:default=CatalogProvided
	// +optional
	UpgradeConstraintPolicy UpgradeConstraintPolicy `json:"upgradeConstraintPolicy,omitempty"`
}
