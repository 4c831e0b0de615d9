package olmv0

import (
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

// The codes of the obstacles that only the administrator can judge.
const (
	codeReadsRecords      v1.FindingCode = "ReadsOLMRecords"
	codeReadByOthers      v1.FindingCode = "RecordsReadByOthers"
	codeControlled        v1.FindingCode = "SubscriptionControlled"
	codeRightsLost        v1.FindingCode = "RightsLost"
	codeNeighbourUpgrades v1.FindingCode = "NeighbourWouldUpgrade"
	codeHoldMayNotLast    v1.FindingCode = "HoldMayNotLast"
)

// Acceptable are the codes that the administrator may override.
var Acceptable = []v1.FindingCode{
	codeReadsRecords, codeReadByOthers, codeControlled, codeRightsLost, codeNeighbourUpgrades, codeHoldMayNotLast,
}

// The codes of the obstacles that must be cured. A failed check of the revision keeps its own code.
const (
	codeNotInstalled     v1.FindingCode = "NotInstalled"
	codeNotSettled       v1.FindingCode = "NotSettled"
	codeDuplicate        v1.FindingCode = "DuplicateSubscription"
	codeSharedPlan       v1.FindingCode = "SharedInstallPlan"
	codeAPIService       v1.FindingCode = "OwnsAPIService"
	codeScopedAccount    v1.FindingCode = "ScopedServiceAccount"
	codeOwnsOperator     v1.FindingCode = "OwnsOperator"
	codeSharedObject     v1.FindingCode = "SharedObject"
	codeName             v1.FindingCode = "NameUnavailable"
	codeDependent        v1.FindingCode = "DependentStays"
	codePull             v1.FindingCode = "PullFailed"
	codeBundleUnknown    v1.FindingCode = "BundleUnknown"
	codeBundleUnusable   v1.FindingCode = "BundleUnusable"
	codeInvalid          v1.FindingCode = "ExtensionInvalid"
	codeSecret           v1.FindingCode = "SecretExposed"
	codeEdited           v1.FindingCode = "EditNotCarried"
	codeRecordTooLarge   v1.FindingCode = "RecordTooLarge"
	codeUndoUnfinished   v1.FindingCode = "UndoUnfinished"
	codeSubscriptionBack v1.FindingCode = "SubscriptionReturned"
	codeExtensionChanged v1.FindingCode = "ExtensionChanged"
	codeOperatorGroups   v1.FindingCode = "OperatorGroupCount"
	codeDependencyMoved  v1.FindingCode = "DependencyMoved"
	codeFrozen           v1.FindingCode = "Frozen"
)

func obstacle(code v1.FindingCode, cure, cause string, args ...any) move.Obstacle {
	return move.NewObstacle(Acceptable, code, cure, cause, args...)
}

type obstacles []move.Obstacle

func (o *obstacles) add(code v1.FindingCode, cure, cause string, args ...any) {
	*o = append(*o, obstacle(code, cure, cause, args...))
}

// accept sets aside the obstacles that have one of these codes, if that is Acceptable.
func (p *Plan) accept(codes []v1.FindingCode) {
	p.Obstacles = slices.DeleteFunc(p.Obstacles, func(found move.Obstacle) bool {
		isAccepted := slices.Contains(codes, found.Code) && slices.Contains(Acceptable, found.Code)
		found.Cure = ""
		if isAccepted && !slices.Contains(p.Accepted, found) {
			p.Accepted = append(p.Accepted, found)
		}
		return isAccepted
	})
}
