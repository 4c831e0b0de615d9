package v1

// Annotations through which a rollout remembers, on the objects themselves, what it is in the middle of.
const (
	// ReplacedDeploymentAnnotation is on a ReplicaSet whose pods serve until the Deployment of that name has new ones.
	ReplacedDeploymentAnnotation = prefix + "replaced-deployment"
	// OwnEntriesAnnotation holds the manifest's entries of the lists to which others may add.
	OwnEntriesAnnotation = prefix + "own-entries"
	// KeptKeysAnnotation lists the keys of a Secret or a ConfigMap whose stored values stand in place of the manifest's.
	KeptKeysAnnotation = prefix + "kept-keys"
	// WebhookNameAnnotation is on a webhook configuration that could not have the name of its webhook.
	WebhookNameAnnotation = prefix + "webhook-name"
	// ExemptionAnnotation is on a webhook configuration that lets its operator's repair through, since it does not answer.
	ExemptionAnnotation = prefix + "exempts-repair"
	// UnconvertedVersionsAnnotation is on a CRD that serves these versions before its conversion webhook answers.
	UnconvertedVersionsAnnotation = prefix + "unconverted-versions"
	// CertificateSecretAnnotation restarts a webhook's pods when another provider's Secret has replaced theirs. It is
	// that one's UID.
	CertificateSecretAnnotation = prefix + "certificate-secret"
	// WithheldTTLAnnotation is the ttlSecondsAfterFinished that a Job gets once its revision has succeeded.
	WithheldTTLAnnotation = prefix + "withheld-ttl"
	// LeaveFieldsAnnotation has, a line each, the JSON pointers that the config's leaveFields names in an object.
	LeaveFieldsAnnotation = prefix + "leave-fields"
	// GoesWithClaimsAnnotation is on a chart's Secret that pods read along with a claim. It may be the only key to that.
	GoesWithClaimsAnnotation = prefix + "goes-with-claims"
	// SharedWithAnnotationPrefix and an extension's name say that this one needs a ClusterRole too.
	SharedWithAnnotationPrefix = "shared." + prefix
)
