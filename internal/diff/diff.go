// Package diff tells what changes between two sets of manifests, in a form that is safe to show.
package diff

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/check/rbac"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// Report holds no secret value.
type Report struct {
	Objects           []ObjectChange `json:"objects,omitempty"`
	Unchanged         int            `json:"unchanged"`
	Images            []ImageChange  `json:"images,omitempty"`
	PermissionsGained []rbac.Grant   `json:"permissionsGained,omitempty"`
	PermissionsLost   []rbac.Grant   `json:"permissionsLost,omitempty"`
	CRDRisks          []CRDRisk      `json:"crdRisks,omitempty"`
}

// Action is what happens to an object or a field.
type Action string

// The actions.
const (
	Added   Action = "added"
	Changed Action = "changed"
	Removed Action = "removed"
	// Replaced is for an object that is deleted and created anew, since a field changes that cannot.
	Replaced Action = "replaced"
	// Kept is for an object that stays for its data, though the manifests no longer have it or have an older CRD.
	Kept Action = "kept"
)

// ObjectChange is an object that differs.
type ObjectChange struct {
	Action    Action `json:"action"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// RenamedFrom is set for a role or binding that replaces one with another name.
	RenamedFrom string        `json:"renamedFrom,omitempty"`
	Fields      []FieldChange `json:"fields,omitempty"`
	// Descriptions counts the changed descriptions of a CRD, which Fields leaves out.
	Descriptions int `json:"descriptions,omitempty"`
	// Hidden is true if the user may not read the object, so that the rest of the report leaves it out.
	Hidden bool `json:"hidden,omitempty"`
	// Generated are the fields that a chart generates anew at each render.
	Generated []string `json:"generated,omitempty"`
}

// Identity names the object, without its API version.
func (c ObjectChange) Identity() v1.ObjectIdentity {
	return v1.ObjectIdentity{Kind: c.Kind, Namespace: c.Namespace, Name: c.Name}
}

// CRDRisk is a schema change that could break a CRD's users.
type CRDRisk struct {
	CRD  string `json:"crd"`
	Risk string `json:"risk"`
}

const crdKind = "CustomResourceDefinition"

type objectKey struct{ kind, group, namespace, name string }

func keyOf(object *unstructured.Unstructured) objectKey {
	return objectKey{object.GetKind(), object.GroupVersionKind().Group, object.GetNamespace(), object.GetName()}
}

func (k objectKey) compare(other objectKey) int {
	return cmp.Or(cmp.Compare(k.kind, other.kind), cmp.Compare(k.group, other.group),
		cmp.Compare(k.namespace, other.namespace), cmp.Compare(k.name, other.name))
}

// side is one of the two sets of manifests.
type side struct {
	objects map[objectKey]*unstructured.Unstructured
	policy  rbac.Policy
}

func newSide(objects []*unstructured.Unstructured) (side, error) {
	policy, err := rbac.PolicyOf(objects)
	s := side{objects: map[objectKey]*unstructured.Unstructured{}, policy: policy}
	for _, object := range objects {
		s.objects[keyOf(object)] = object
	}
	return s, err
}

// keysNotIn returns, in order, the objects that other lacks.
func (s side) keysNotIn(other side) []objectKey {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(s.objects), objectKey.compare),
		func(key objectKey) bool { return other.objects[key] != nil })
}

// Compare reports how to differs from from. It changes neither.
func Compare(from, to []*unstructured.Unstructured) (Report, error) {
	before, fromErr := newSide(from)
	after, toErr := newSide(to)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return Report{}, err
	}
	oldGrants, newGrants := before.policy.Grants(), after.policy.Grants()
	report := Report{
		Images: compareImages(from, to), PermissionsGained: newGrants.Without(oldGrants),
		PermissionsLost: oldGrants.Without(newGrants),
	}

	renamedFrom := findRenames(before, after)
	for _, key := range slices.SortedFunc(maps.Keys(after.objects), objectKey.compare) {
		report.compareObject(before.objects[cmp.Or(renamedFrom[key], key)], after.objects[key])
	}
	renamed := slices.Collect(maps.Values(renamedFrom))
	for _, key := range before.keysNotIn(after) {
		if slices.Contains(renamed, key) {
			continue
		}
		report.Objects = append(report.Objects, ObjectChange{
			Action: Removed, Kind: key.kind, Namespace: key.namespace, Name: key.name,
		})
		if key.kind == crdKind {
			report.CRDRisks = append(report.CRDRisks, CRDRisk{
				key.name, "no longer in the bundle; it stays while it has objects",
			})
		}
	}
	return report, nil
}

// Note corrects the action for some objects by what the cluster knows, and the manifests alone do not tell.
func (r *Report) Note(action Action, objects []v1.ObjectIdentity) {
	for _, id := range objects {
		id.APIVersion = ""
		for i, change := range r.Objects {
			if change.Identity() == id {
				r.Objects[i].Action = action
			}
		}
	}
}

// Hold takes out the changes to a CRD that a rollback leaves in place.
func (r *Report) Hold(crd string) {
	r.CRDRisks = slices.DeleteFunc(r.CRDRisks, func(risk CRDRisk) bool { return risk.CRD == crd })
	for i, change := range r.Objects {
		if change.Kind == crdKind && change.Name == crd {
			r.Objects[i] = ObjectChange{Action: Kept, Kind: crdKind, Name: crd}
		}
	}
}

func (r *Report) compareObject(from, to *unstructured.Unstructured) {
	change := ObjectChange{Action: Added, Kind: to.GetKind(), Namespace: to.GetNamespace(), Name: to.GetName()}
	if from != nil {
		change.Action = Changed
		if revision.IsReplacement(from, to) {
			change.Action = Replaced
		}
		if from.GetName() != to.GetName() {
			change.RenamedFrom = from.GetName()
		}
		change.Fields, change.Descriptions = compareFields(from, to)
		if len(change.Fields)+change.Descriptions == 0 && change.RenamedFrom == "" {
			r.Unchanged++
			return
		}
		if change.Kind == crdKind && len(change.Fields) > 0 {
			for _, risk := range crdRisks(from, to) {
				r.CRDRisks = append(r.CRDRisks, CRDRisk{change.Name, risk})
			}
		}
	}
	r.Objects = append(r.Objects, change)
}

func crdRisks(from, to *unstructured.Unstructured) []string {
	old, oldErr := check.AsCRD(from)
	next, err := check.AsCRD(to)
	if err = cmp.Or(err, oldErr); err != nil {
		return []string{err.Error()}
	}
	return condition.Lines(check.Risks(old, next))
}
