package rollout

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/revisor-k8s/revisor/test/seeded"
)

func TestNeighboursFindWhatALookAtAllWould(t *testing.T) {
	letter := rapid.SampledFrom([]string{"a", "b"})
	seeded.Check(t, func(t *rapid.T) {
		known, current := neighbours{}, map[objectID]*live{}
		for range rapid.IntRange(1, 30).Draw(t, "changes") {
			id := objectID{kind: serviceKind, namespace: letter.Draw(t, "namespace"), name: fmt.Sprint(rapid.IntRange(0, 3).Draw(t, "name"))}
			object := &live{id: id, owner: letter.Draw(t, "owner"), selector: rapid.MapOf(letter, letter).Draw(t, "selector")}
			if rapid.Bool().Draw(t, "deployment") {
				object.id.kind, object.podLabels = deploymentKind, rapid.MapOf(letter, letter).Draw(t, "labels")
			}
			if old := current[object.id]; old != nil {
				known.remove(old)
			}
			known.add(object)
			current[object.id] = object
		}
		for _, service := range current {
			for _, workload := range current {
				if service.id.kind != serviceKind || workload.id.kind != deploymentKind {
					continue
				}
				want := service.id.namespace == workload.id.namespace && len(service.selector) > 0 && selectsForeign(service, workload)
				if slices.Contains(known.overlapping(service), workload) != want || slices.Contains(known.overlapping(workload), service) != want {
					t.Fatalf("overlap of %+v and %+v: want %t", service, workload, want)
				}
			}
		}
	})
}
