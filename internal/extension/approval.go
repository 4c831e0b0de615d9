package extension

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// approval holds another bundle under spec.rollout.approval: Manual, and one that has a risk under IfRisky.
func approval(facts Facts, aim revision.Aim) *Hold {
	rollout := facts.Extension.Spec.Rollout
	if aim.Wanted == nil || aim.Imposed || rollout.Approval == v1.ApprovalIfRisky && len(facts.Risks) == 0 ||
		!revision.NeedsApproval(rollout, *aim.Wanted, facts.Version, facts.InstalledDigest(), facts.History) {
		return nil
	}
	return &Hold{Scope: OnApproval, Reason: v1.ReasonAwaitingApproval, Message: "the new bundle will wait for approval"}
}

// AwaitingApproval is Progressing for a Pending revision.
func AwaitingApproval(rev *v1.ClusterExtensionRevision) metav1.Condition {
	how := "or set spec.rollout.approvedVersion: " + revision.Version(rev)
	if rev.Annotations[v1.VersionReusedAnnotation] == "true" {
		how = "since approvedVersion cannot tell this image from another with the same version"
	}
	return condition.False(v1.TypeProgressing, v1.ReasonAwaitingApproval,
		fmt.Sprintf("%s awaits approval; run `revisor approve %s`, %s", Describe(rev), rev.Labels[v1.OwnerNameLabel], how))
}
