package rollout

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/revisor-k8s/revisor/revision"
)

// neighbours finds the Services and Deployments that may overlap, without a look at all those of a namespace.
// A Deployment is listed under each label of its pods, and a Service under the first of its selector.
type neighbours map[neighbourKey]map[objectID]*live

type neighbourKey struct{ kind, namespace, label, value string }

func neighbourKeys(object *live) []neighbourKey {
	var keys []neighbourKey
	switch {
	case object.id.kind == deploymentKind:
		for label, value := range object.podLabels {
			keys = append(keys, neighbourKey{deploymentKind.Kind, object.id.namespace, label, value})
		}
	case object.id.kind == serviceKind && len(object.selector) > 0:
		first := slices.Min(slices.Collect(maps.Keys(object.selector)))
		keys = append(keys, neighbourKey{serviceKind.Kind, object.id.namespace, first, object.selector[first]})
	}
	return keys
}

func (n neighbours) add(object *live) {
	for _, key := range neighbourKeys(object) {
		index(n, key, object)
	}
}

func (n neighbours) remove(object *live) {
	for _, key := range neighbourKeys(object) {
		unindex(n, key, object.id)
	}
}

// overlapping returns other extensions' Deployments whose pods a Service selects, or the Services that so select a Deployment's.
func (n neighbours) overlapping(object *live) []*live {
	var found []*live
	for _, key := range neighbourKeys(object) {
		if key.kind = serviceKind.Kind; object.id.kind == serviceKind {
			key.kind = deploymentKind.Kind
		}
		for _, other := range n[key] {
			if selectsForeign(object, other) || selectsForeign(other, object) {
				found = append(found, other)
			}
		}
	}
	return found
}

func selectsForeign(service, workload *live) bool {
	return service.id.kind == serviceKind && service.owner != workload.owner &&
		labels.ValidatedSetSelector(service.selector).Matches(labels.Set(workload.podLabels))
}

// overlaps warns of a Service that would send traffic to another extension's pods.
func (e *Engine) overlaps(service *live) []string {
	targets := e.inventory.foreignTargets(service)
	if len(targets) == 0 {
		return nil
	}
	first := slices.MinFunc(targets, func(a, b *live) int { return revision.CompareObjects(a.identity(), b.identity()) })
	return []string{fmt.Sprintf("%s also selects the pods of %s, which belongs to extension %q; give each extension its own namespace",
		service.identity(), first.identity(), first.owner)}
}
