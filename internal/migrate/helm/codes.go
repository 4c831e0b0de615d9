package helm

import (
	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

// The codes of the obstacles that only the administrator can judge.
const (
	codeMayBeManaged  v1.FindingCode = "ReleaseMayBeManaged"
	codeRenderDiffers v1.FindingCode = "RenderDiffers"
	codeRestart       v1.FindingCode = "PodsWouldRestart"
)

// Acceptable are the codes that the administrator may override.
var Acceptable = []v1.FindingCode{codeMayBeManaged, codeRenderDiffers, codeRestart}

// The codes of the obstacles that must be cured. A failed check of the revision keeps its own code.
const (
	codeNotSettled       v1.FindingCode = "NotSettled"
	codeManaged          v1.FindingCode = "ReleaseManaged"
	codeName             v1.FindingCode = "NameUnavailable"
	codePull             v1.FindingCode = "PullFailed"
	codeChartDiffers     v1.FindingCode = "ChartDiffers"
	codeInvalid          v1.FindingCode = "ExtensionInvalid"
	codeSharedObject     v1.FindingCode = "SharedObject"
	codeSecret           v1.FindingCode = "SecretExposed"
	codeEdited           v1.FindingCode = "EditNotCarried"
	codeUndoUnfinished   v1.FindingCode = "UndoUnfinished"
	codeReleaseBack      v1.FindingCode = "ReleaseReturned"
	codeExtensionChanged v1.FindingCode = "ExtensionChanged"
	codeDependent        v1.FindingCode = "DependentStays"
	codeRecordTooLarge   v1.FindingCode = "RecordTooLarge"
)

func obstacle(code v1.FindingCode, cure, cause string, args ...any) move.Obstacle {
	return move.NewObstacle(Acceptable, code, cure, cause, args...)
}
