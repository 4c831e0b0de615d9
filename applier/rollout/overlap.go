package rollout

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/revisor-k8s/revisor/revision"
)

// overlapping returns other extensions' Deployments whose pods a Service selects, or the Services that so select a Deployment's.
func (v *inventory) overlapping(object *live) (found []*live) {
	for _, other := range v.selecting[object.id.namespace] {
		if selectsForeign(object, other) || selectsForeign(other, object) {
			found = append(found, other)
		}
	}
	return found
}

func selectsForeign(service, workload *live) bool {
	return service.id.kind == serviceKind && workload.id.kind == deploymentKind && service.owner != workload.owner &&
		labels.ValidatedSetSelector(service.selector).Matches(labels.Set(workload.podLabels))
}

// overlaps warns of a Service that would send traffic to another extension's pods.
func (e *Engine) overlaps(service *live) []string {
	e.inventory.mu.RLock()
	defer e.inventory.mu.RUnlock()
	targets := e.inventory.overlapping(service)
	if len(targets) == 0 || len(service.selector) == 0 {
		return nil
	}
	first := slices.MinFunc(targets, func(a, b *live) int { return revision.CompareObjects(a.identity(), b.identity()) })
	return []string{fmt.Sprintf("%s also selects the pods of %s, which belongs to extension %q; give each extension its own namespace",
		service.identity(), first.identity(), first.owner)}
}
