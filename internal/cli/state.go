package cli

import (
	"fmt"
	"strconv"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// extensionState is an extension with its revisions, oldest first.
type extensionState struct {
	extension *v1.ClusterExtension
	revisions revision.History
}

func (s extensionState) newestIn(state v1.LifecycleState) *v1.ClusterExtensionRevision {
	return s.revisions.Last(func(r *v1.ClusterExtensionRevision) bool { return r.Spec.LifecycleState == state })
}

// revision finds a revision by its number or its name.
func (s extensionState) revision(given string) (*v1.ClusterExtensionRevision, error) {
	var numbers []string
	for _, r := range s.revisions {
		number := strconv.FormatInt(r.Spec.Revision, 10)
		if given == number || given == r.Name {
			return r, nil
		}
		numbers = append(numbers, number)
	}
	if len(numbers) == 0 {
		numbers = []string{"none"}
	}
	return nil, fmt.Errorf("%s has no revision %s; it has %s", s.extension.Name, given, strings.Join(numbers, ", "))
}

// isPaced reports whether a policy holds an upgrade, which then has no revision.
func (s extensionState) isPaced() bool {
	reason := condition.Of(s.extension.Status.Conditions, v1.TypeUpgradeAvailable).Reason
	return reason == v1.ReasonAwaitingWindow || reason == v1.ReasonAwaitingTurn
}

func causeOf(r *v1.ClusterExtensionRevision) string { return r.Annotations[v1.ChangeCauseAnnotation] }

func labelOf(r *v1.ClusterExtensionRevision) string {
	return fmt.Sprintf("revision %d (%s)", r.Spec.Revision, revision.Version(r))
}
