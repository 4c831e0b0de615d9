package check

import (
	"context"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/revision"
)

// CodePatchMisfit is for a patch that does not fit the new version.
const CodePatchMisfit v1.FindingCode = "PatchMisfit"

// patches is the rollout.Checker for what an upgrade does to the config's patches.
type patches struct{}

// Check implements rollout.Checker.
func (patches) Check(_ context.Context, review rollout.Review) (verdict rollout.Verdict, _ error) {
	for _, container := range revision.LostByPatches(review.Installed, review.Revision) {
		verdict.Faults = append(verdict.Faults, v1.Finding{
			Code: CodePatchMisfit, Cause: container + ": this version has no such container, so its patch would add one",
			Cure: "correct spec.config.inline.patches",
		})
	}
	verdict.Warnings = PatchWarnings(review.Installed, review.Revision)
	return verdict, nil
}

// PatchWarnings says where the patches and a change of bundle meet. from may be nil.
func PatchWarnings(from, to *v1.ClusterExtensionRevision) (warnings []string) {
	for _, field := range revision.HiddenByPatches(from, to) {
		warnings = append(warnings, field+": a patch hides this version's change; remove it if it is no longer needed")
	}
	for _, field := range revision.LapsedPatches(from, to) {
		warnings = append(warnings, field+
			": a patch no longer changes this; remove it if this version has the fix, or else correct it")
	}
	return warnings
}
