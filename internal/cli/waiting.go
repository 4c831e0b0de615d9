package cli

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

// holdReport is something that a change waits for.
type holdReport struct {
	// Reason is the one that Progressing gives.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Until is when a window opens.
	Until metav1.Time `json:"until,omitzero"`
}

// holdsOf returns the holds that an extension's status tells of.
func holdsOf(extension *v1.ClusterExtension) (holds []holdReport) {
	if offer := condition.Of(extension.Status.Conditions, v1.TypeUpgradeAvailable); offer.Reason == v1.ReasonAwaitingApproval {
		holds = append(holds, holdReport{Reason: offer.Reason, Message: offer.Message})
	}
	if progress := condition.Of(extension.Status.Conditions, v1.TypeProgressing); progress.Reason == v1.ReasonPaused {
		holds = append(holds, holdReport{Reason: progress.Reason, Message: progress.Message})
	}
	return slices.Concat(pacedHolds(extension), holds)
}

// pacedHolds returns those that come from a ClusterRolloutPolicy.
func pacedHolds(extension *v1.ClusterExtension) (holds []holdReport) {
	for _, change := range extension.Status.Changes {
		if change.IsWaiting() {
			holds = append(holds, holdReport{Reason: string(change.State), Message: change.Message, Until: ptr.Deref(change.Until, metav1.Time{})})
		}
	}
	return holds
}

// isPaced reports whether a policy holds an upgrade, which then has no revision.
func (s extensionState) isPaced() bool {
	reason := condition.Of(s.extension.Status.Conditions, v1.TypeUpgradeAvailable).Reason
	return reason == v1.ReasonAwaitingWindow || reason == v1.ReasonAwaitingTurn
}
