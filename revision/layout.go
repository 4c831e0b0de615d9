package revision

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// ResourcePhase is the last one of a chart or of plain manifests. It has the objects of their own CRDs and APIServices.
const ResourcePhase = "resources"

// Layout puts the objects of one revision into phases.
//
// An OLM bundle goes by the table of kinds. Charts and plain manifests are written for an installer that waits for
// nothing, so their pods may need any of their other objects. Those come before the pods wherever they can.
type Layout struct {
	mediaType v1.MediaType
	// own has the kinds that the objects define. An APIService defines a whole group, which has no Kind here.
	own map[schema.GroupKind]bool
}

// LayoutOf returns the layout for all the objects of a revision.
func LayoutOf(mediaType v1.MediaType, objects []*unstructured.Unstructured) Layout {
	l := Layout{mediaType, map[schema.GroupKind]bool{}}
	for _, object := range objects {
		if kind := object.GetKind(); kind == "CustomResourceDefinition" || kind == "APIService" {
			group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
			defined, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
			l.own[schema.GroupKind{Group: group, Kind: defined}] = true
		}
	}
	return l
}

func (l Layout) phaseOf(kind schema.GroupKind) string {
	listed := TraitsOf(kind).Phase
	switch {
	case l.mediaType == v1.MediaTypeRegistry:
		return listed
	case isBuiltIn(kind.Group) && listed == publishPhase:
		return WorkloadPhase
	case isBuiltIn(kind.Group):
		return listed
	case l.own[kind] || l.own[schema.GroupKind{Group: kind.Group}]:
		return ResourcePhase
	}
	return infrastructurePhase
}

// Sorted returns objects in the order in which Add takes them.
func (l Layout) Sorted(objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	order := append(slices.Clip(phaseNames), ResourcePhase)
	position := func(object *unstructured.Unstructured) int {
		return slices.Index(order, l.phaseOf(object.GroupVersionKind().GroupKind()))
	}
	return slices.SortedFunc(slices.Values(objects), func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(position(a), position(b)), CompareObjects(IdentityOf(a), IdentityOf(b)))
	})
}

// Add appends an object's entry to the last phase, or to a new one.
func (l Layout) Add(phases []v1.Phase, kind schema.GroupKind, entry v1.PhaseObject) []v1.Phase {
	if name := l.phaseOf(kind); len(phases) == 0 || phases[len(phases)-1].Name != name {
		phases = append(phases, v1.Phase{Name: name})
	}
	last := &phases[len(phases)-1]
	last.Objects = append(last.Objects, entry)
	return phases
}

// IsManifests reports whether a revision, which may be nil, is of a chart or of plain manifests.
func IsManifests(rev *v1.ClusterExtensionRevision) bool {
	return rev != nil && rev.Spec.Source.MediaType != v1.MediaTypeRegistry
}
