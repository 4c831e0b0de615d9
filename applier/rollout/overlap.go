package rollout

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/revisor-k8s/revisor/revision"
)

// routeKeys files a Service under its namespace, and a Deployment under each label of its pods.
// So a pass need not try a Service against a thousand Deployments.
func routeKeys(object *live) (keys []string) {
	switch {
	case object.id.kind == serviceKind && len(object.selector) > 0:
		return []string{object.id.namespace}
	case object.id.kind == deploymentKind:
		for name, value := range object.podLabels {
			keys = append(keys, labelKey(object.id.namespace, name, value))
		}
	}
	return keys
}

func labelKey(namespace, name, value string) string { return namespace + " " + name + "=" + value }

// selectedBy returns other extensions' Deployments whose pods a Service selects.
func (v *inventory) selectedBy(service *live) (found []*live) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var fewest map[objectID]*live
	for name, value := range service.selector {
		labelled := v.routes[labelKey(service.id.namespace, name, value)]
		if len(labelled) == 0 {
			return nil
		}
		if fewest == nil || len(labelled) < len(fewest) {
			fewest = labelled
		}
	}
	for _, workload := range fewest {
		if selectsForeign(service, workload) {
			found = append(found, workload)
		}
	}
	return found
}

func selectsForeign(service, workload *live) bool {
	return service.owner != workload.owner && labels.ValidatedSetSelector(service.selector).Matches(labels.Set(workload.podLabels))
}

// overlaps warns of a Service that would send traffic to another extension's pods.
func (e *Engine) overlaps(service *live) []string {
	targets := e.inventory.selectedBy(service)
	if len(targets) == 0 {
		return nil
	}
	first := slices.MinFunc(targets, func(a, b *live) int { return revision.CompareObjects(a.identity(), b.identity()) })
	return []string{fmt.Sprintf("%s also selects the pods of %s, which belongs to extension %q; give each extension its own namespace",
		service.identity(), first.identity(), first.owner)}
}
