package v1

const prefix = "olm.operatorframework.io/"

// FieldManager applies every object of an extension.
const FieldManager = "revisor"

// TeardownFinalizer holds an extension until its objects have been removed in order.
const TeardownFinalizer = prefix + "teardown"

// Labels on an extension's revisions, objects and stored manifests.
const (
	OwnerKindLabel = prefix + "owner-kind"
	OwnerNameLabel = prefix + "owner-name"
)

// ManifestDigestAnnotation is the digest of the manifest last applied to an object.
const ManifestDigestAnnotation = prefix + "manifest-digest"

// ProxySaltAnnotation is on an object that holds proxy credentials. It keeps the manifest's digest from being a fast
// test for passwords.
const ProxySaltAnnotation = prefix + "proxy-salt"

// InstalledBundleAnnotation repeats on an extension which bundle it runs, so that
// a backup restored without status or revisions comes back at the same version.
const InstalledBundleAnnotation = prefix + "installed-bundle"

// WrittenForAnnotation on an object says, as JSON, for which bundle and config it was last written.
// So what runs can be told when the extension and its revisions are gone.
const WrittenForAnnotation = prefix + "written-for"

// FailuresAnnotation on an extension lists, as JSON, the rollouts that failed. It outlasts their revisions.
const FailuresAnnotation = prefix + "failures"

// CertProviderAnnotation on an extension overrides the controller's --cert-provider. Moving in sets it to keep the
// provider in use.
const CertProviderAnnotation = prefix + "cert-provider"

// Annotations on a revision.
const (
	PackageNameAnnotation   = prefix + "package-name"
	BundleNameAnnotation    = prefix + "bundle-name"
	BundleVersionAnnotation = prefix + "bundle-version"
	// BundleReferenceAnnotation is the image as the spec or the catalog gave it.
	BundleReferenceAnnotation = prefix + "bundle-reference"
	// BundleWeightAnnotation is how much of the controller's budget for memory a bundle takes. Small ones have none.
	BundleWeightAnnotation = prefix + "bundle-weight"
	// SignerAnnotation is who signed the bundle. It is absent if no policy asked for a signature when that was pulled.
	SignerAnnotation = prefix + "signer"
	// CatalogNameAnnotation is the catalog that the bundle was found in.
	CatalogNameAnnotation             = prefix + "catalog-name"
	ServiceAccountNameAnnotation      = prefix + "service-account-name"
	ServiceAccountNamespaceAnnotation = prefix + "service-account-namespace"
	// PropertiesAnnotation is the bundle's properties, as a JSON array.
	PropertiesAnnotation = "olm.properties"
	// ProxyConfigHashAnnotation repeats spec.key.proxyHash. It is absent without a proxy.
	ProxyConfigHashAnnotation = prefix + "proxy-config-hash"
	// ProxyPartsAnnotation has a hash for each proxy setting, so that a later cause can name the one that changed.
	ProxyPartsAnnotation = prefix + "proxy-parts"
	// ChangeCauseAnnotation says in plain words why the revision was made.
	ChangeCauseAnnotation = "kubernetes.io/change-cause"
	// ChangeKindAnnotation is the first of those causes in one word, for programs.
	ChangeKindAnnotation = prefix + "change-kind"
	// RendererAnnotation is the renderer's version, certificate provider and, if it rewrites images, mirrors, that last
	// gave these objects.
	RendererAnnotation = prefix + "renderer"
	// NamespaceAnnotation is the spec.namespace that last gave these objects.
	NamespaceAnnotation = prefix + "namespace"
	// RenderWarningsAnnotation is the renderer's warnings, a line each.
	RenderWarningsAnnotation = prefix + "render-warnings"
	// RollbackAnnotation is "true" while an extension runs a bundle that it went back to.
	RollbackAnnotation = prefix + "rollback"
	// RolledBackFromAnnotation identifies the bundle and config that onFailure: Rollback left.
	RolledBackFromAnnotation = prefix + "rolled-back-from"
	// OverridesAnnotation has, as JSON, a digest of the bundle's own value for each field that a patch changes.
	OverridesAnnotation = prefix + "overrides"
	// ConfigKeysAnnotation lists the keys of the config in which the revision differs from the one before.
	ConfigKeysAnnotation = prefix + "config-keys"
	// IntentAnnotation says, as JSON, who wanted the revision's change and where that began.
	IntentAnnotation = prefix + "intent"
	// SucceededAnnotation is "true" on an archived revision that once succeeded. Unlike status, it survives a backup.
	SucceededAnnotation = prefix + "succeeded"
	// FailureAnnotation says why an archived revision stalled. It survives a backup too.
	FailureAnnotation = prefix + "failure"
	// VersionReusedAnnotation is "true" when other content was offered under the same version. approvedVersion then
	// does not apply.
	VersionReusedAnnotation = prefix + "version-reused"
)

// Annotations through which the builtin certificate provider is asked for, and reports, its work.
const (
	ServingCertForAnnotation     = prefix + "serving-cert-for"
	CertificateExpiresAnnotation = prefix + "certificate-expires"
	InjectCAFromAnnotation       = prefix + "inject-ca-from"
	InjectedCAAnnotation         = prefix + "injected-ca"
)

// OwnerLabels returns the labels that mark an object as the named extension's.
func OwnerLabels(extension string) map[string]string {
	return map[string]string{OwnerKindLabel: OwnerKind(), OwnerNameLabel: extension}
}
