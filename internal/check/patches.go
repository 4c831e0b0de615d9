package check

import (
	"context"

	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/revision"
)

// patches is the rollout.Guard for what an upgrade does to the config's patches.
type patches struct{}

// Check implements rollout.Guard.
func (patches) Check(_ context.Context, review rollout.Review) (verdict rollout.Verdict, _ error) {
	for _, container := range revision.LostByPatches(review.Installed, review.Revision) {
		verdict.Faults = append(verdict.Faults, container+": this version has no such container, so its patch would add one; correct spec.config.inline.patches")
	}
	for _, field := range revision.HiddenByPatches(review.Installed, review.Revision) {
		verdict.Warnings = append(verdict.Warnings, field+": a patch hides this version's change; remove it if it is no longer needed")
	}
	return verdict, nil
}
