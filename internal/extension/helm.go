package extension

import (
	"errors"
	"fmt"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// ErrRefused means that Helm cannot do what an extension asks, however often it is tried.
var ErrRefused = errors.New("--applier=helm cannot run this")

const maxReleaseName = 53

// helmLimits refuses what only revisions can do.
func helmLimits(facts Facts, _ revision.Content) *Hold {
	if !facts.UnderHelm {
		return nil
	}
	var fields []string
	rollout := facts.Extension.Spec.Rollout
	if rollout.Approval != "" && rollout.Approval != v1.ApprovalAutomatic {
		fields = append(fields, "spec.rollout.approval: "+string(rollout.Approval))
	}
	if rollout.OnFailure == v1.FailurePolicyRollback {
		fields = append(fields, "spec.rollout.onFailure: Rollback")
	}
	if rollout.PinnedRevision != 0 {
		fields = append(fields, "spec.rollout.pinnedRevision")
	}
	if rollout.Verify != nil {
		fields = append(fields, "spec.rollout.verify")
	}
	why := fmt.Sprintf("only revisions support %s; remove that", strings.Join(fields, " and "))
	switch {
	case len(facts.Extension.Name) > maxReleaseName:
		why = fmt.Sprintf("a release's name has at most %d characters; give the extension a shorter one", maxReleaseName)
	case len(fields) == 0:
		return nil
	}
	return &Hold{
		Gate: v1.GateHelmLimits, Blocks: true, Reason: v1.ReasonBlocked,
		Message: fmt.Sprintf("%v: %s, or use --applier=revisions", ErrRefused, why),
	}
}

// helmDowngrade stands in for the approval that a downgrade needs if nobody has asked for it.
func helmDowngrade(facts Facts, _ revision.Content) *Hold {
	if !facts.UnderHelm || !facts.isUnaskedDowngrade() {
		return nil
	}
	return &Hold{Gate: v1.GateHelmLimits, Blocks: true, Reason: v1.ReasonBlocked, Message: fmt.Sprintf(
		"the source now leads from %s down to %s; to downgrade, ask for that image by its digest: %s",
		facts.Installed.Version, facts.Next.Version, facts.Next.Image)}
}
