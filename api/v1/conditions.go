package v1

// Condition types.
const (
	// TypeReady, TypeReconciling and TypeStalled are what kstatus, and so Flux and Helm, read. At most one is True.
	TypeReady       = "Ready"
	TypeReconciling = "Reconciling"
	// TypeStalled is also on a revision that has failed, and stays there when that is archived.
	TypeStalled = "Stalled"

	// TypeInstalled is True on an extension once a revision has succeeded, even while an upgrade fails.
	TypeInstalled = "Installed"
	// TypeProgressing is True/Succeeded at rest, as in OLMv1. Any other reason says what is under way or in the way.
	TypeProgressing = "Progressing"
	// TypeAvailable is True while every workload has an available replica.
	TypeAvailable = "Available"
	// TypeDegraded is True when something needs an administrator's attention.
	TypeDegraded = "Degraded"
	// TypeValidated is True on a revision that has passed its checks. The newest such active revision decides what runs.
	TypeValidated = "Validated"
	// TypeSucceeded is set on a revision when it first completes, and never cleared.
	TypeSucceeded = "Succeeded"
	// TypeUpgradeAvailable names a newer version that a version range or an approval holds back.
	TypeUpgradeAvailable = "UpgradeAvailable"
	// TypeIncompatibleWithNextOpenShift is True if the installed bundle does not support the cluster's next minor version.
	TypeIncompatibleWithNextOpenShift = "IncompatibleWithNextOpenShift"

	TypeDeprecated        = "Deprecated"
	TypePackageDeprecated = "PackageDeprecated"
	TypeChannelDeprecated = "ChannelDeprecated"
	TypeBundleDeprecated  = "BundleDeprecated"
)

// Condition reasons.
const (
	ReasonSucceeded                = "Succeeded"
	ReasonFailed                   = "Failed"
	ReasonAbsent                   = "Absent"
	ReasonRollingOut               = "RollingOut"
	ReasonRetrying                 = "Retrying"
	ReasonBlocked                  = "Blocked"
	ReasonInvalidConfiguration     = "InvalidConfiguration"
	ReasonProgressDeadlineExceeded = "ProgressDeadlineExceeded"
	ReasonAwaitingApproval         = "AwaitingApproval"
	ReasonPaused                   = "Paused"
	ReasonRolledBack               = "RolledBack"
	ReasonUninstalling             = "Uninstalling"
	ReasonArchived                 = "Archived"

	ReasonProbesSucceeded = "ProbesSucceeded"
	ReasonProbeFailure    = "ProbeFailure"
	ReasonAsExpected      = "AsExpected"

	ReasonChecksPassed = "ChecksPassed"
	ReasonChecksFailed = "ChecksFailed"
	// ReasonMigratingStorage means that the checks have passed, and that custom resources are being rewritten.
	ReasonMigratingStorage = "MigratingStorage"

	ReasonUpToDate = "UpToDate"
	// ReasonBundleFailed means that the next version has failed, and is not tried again by itself.
	ReasonBundleFailed = "BundleFailed"
	// ReasonPinned means that spec.rollout.pinnedRevision holds a newer version back.
	ReasonPinned = "Pinned"
	// ReasonUnreachable means that a newer version exists, and that no allowed upgrade leads to it.
	ReasonUnreachable = "Unreachable"
	// ReasonNotUpgradeable means that the operator's own OperatorCondition holds its upgrade.
	ReasonNotUpgradeable = "OperatorConditionNotUpgradeable"

	// ReasonMaxOpenShiftVersion means that the bundle's olm.maxOpenShiftVersion is too low, or cannot be read.
	ReasonMaxOpenShiftVersion = "MaxOpenShiftVersion"

	ReasonDeprecated               = "Deprecated"
	ReasonNotDeprecated            = "NotDeprecated"
	ReasonDeprecationStatusUnknown = "DeprecationStatusUnknown"
)
