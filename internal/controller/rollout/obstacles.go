package rollout

import (
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// obstacles holds, for each change that is blocked, the objects that the user has been told to delete or to edit.
type obstacles map[revision.Content][]v1.ObjectIdentity

// updated keeps those of a change that is still wanted, and has no verdict at the moment. A new proxy replaces its
// revision, and no repair may undo the user's work meanwhile.
func (o obstacles) updated(history revision.History, permitted []revision.Content) obstacles {
	next, candidates, running := obstacles{}, history.Candidates(), history.Running()
	for content, objects := range o {
		isWanted := slices.Contains(permitted, content) || candidates.With(content) != nil
		if isWanted && running != nil && content != revision.ContentOf(running) {
			next[content] = objects
		}
	}
	for _, candidate := range candidates.Only(revision.IsBlocked) {
		next[revision.ContentOf(candidate)] = obstaclesOf(candidate)
	}
	return next
}

// obstaclesOf reads them back from checkedStatus.
func obstaclesOf(rev *v1.ClusterExtensionRevision) (objects []v1.ObjectIdentity) {
	for _, phase := range rev.Status.Phases {
		for _, unready := range phase.Unready {
			objects = append(objects, unready.ObjectIdentity)
		}
	}
	return objects
}
