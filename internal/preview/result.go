package preview

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// Result is one extension's change. It is the output of diff and plan.
type Result struct {
	Extension string `json:"extension"`
	// From is absent for a first install.
	From    *Side `json:"from,omitempty"`
	To      Side  `json:"to"`
	Changed bool  `json:"changed"`
	// Faults would block the change.
	Faults   []string `json:"faults,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Path is the versions that an upgrade leads through, from To on.
	Path []string `json:"path,omitempty"`
	// Risks are the reasons for which approval: IfRisky would hold the change.
	Risks []v1.Risk `json:"risks,omitempty"`
	// Hooks are those of a chart that the change will run, in order.
	Hooks []rollout.HookPlan `json:"hooks,omitempty"`
	// Holds are what the change waits for. Warnings has their messages too.
	Holds []Hold `json:"holds,omitempty"`

	diff.Report `json:",inline"`

	// Uncompared is true if the user could read no object, so that the Report is empty.
	Uncompared bool `json:"-"`
}

func (r *Result) warn(warnings ...string) { r.Warnings = appendNew(r.Warnings, warnings) }

func (r *Result) addRisks(risks []v1.Risk) { r.Risks = appendNew(r.Risks, risks) }

// appendNew appends the items that a list lacks.
func appendNew[T comparable](list, items []T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func (r *Result) addHolds(holds ...Hold) {
	for _, hold := range holds {
		r.Holds = append(r.Holds, hold)
		r.warn(hold.Message)
	}
}

// Side is where a change begins or ends.
type Side struct {
	// Revision is absent for what a plan would make.
	Revision int64  `json:"revision,omitempty"`
	Version  string `json:"version"`
	Image    string `json:"image,omitempty"`
}

func sideOf(r *v1.ClusterExtensionRevision) *Side {
	if r == nil {
		return nil
	}
	return &Side{r.Spec.Revision, revision.Version(r), r.Spec.Source.Image}
}

func (s *Side) String() string {
	switch {
	case s == nil:
		return "nothing"
	case s.Revision == 0:
		return s.Version
	}
	return fmt.Sprintf("revision %d (%s)", s.Revision, s.Version)
}

// Hold is something that a change waits for.
type Hold struct {
	// Reason is the one that Progressing gives.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Until is when it ends by itself.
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
	if frozen := extension.Status.Hold(v1.GateFreeze); frozen != nil {
		holds = append(holds, Hold{
			Reason: v1.ReasonFrozen, Message: frozen.Message, Until: ptr.Deref(frozen.Until, metav1.Time{}),
		})
	}
	for _, change := range extension.Status.Changes {
		if change.IsWaiting() && change.State != v1.ChangeFrozen {
			holds = append(holds, Hold{
				Reason: string(change.State), Message: change.Message, Until: ptr.Deref(change.Until, metav1.Time{}),
			})
		}
	}
	return holds
}
