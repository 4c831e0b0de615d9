package preview

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

// Hold is something that a change waits for.
type Hold struct {
	// Reason is the one that Progressing gives.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Until is when a window opens.
	Until metav1.Time `json:"until,omitzero"`
}

// HoldsOf returns the holds that an extension's status tells of.
func HoldsOf(extension *v1.ClusterExtension) (holds []Hold) {
	if offer := condition.Of(extension.Status.Conditions, v1.TypeUpgradeAvailable); offer.Reason == v1.ReasonAwaitingApproval {
		holds = append(holds, Hold{Reason: offer.Reason, Message: offer.Message})
	}
	if progress := condition.Of(extension.Status.Conditions, v1.TypeProgressing); progress.Reason == v1.ReasonPaused {
		holds = append(holds, Hold{Reason: progress.Reason, Message: progress.Message})
	}
	return slices.Concat(PacedHolds(extension), holds)
}

// PacedHolds returns those that come from a ClusterRolloutPolicy.
func PacedHolds(extension *v1.ClusterExtension) (holds []Hold) {
	for _, change := range extension.Status.Changes {
		if change.IsWaiting() {
			holds = append(holds, Hold{Reason: string(change.State), Message: change.Message, Until: ptr.Deref(change.Until, metav1.Time{})})
		}
	}
	return holds
}
