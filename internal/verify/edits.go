package verify

import (
	"encoding/json"
	"hash/fnv"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// mark is all that a baseline keeps of an object: enough to tell later whether somebody has edited it.
type mark struct {
	Generation int64 `json:"g"`
	// Spec is a digest of all but the metadata and the status.
	Spec uint32 `json:"s"`
	// Operator is a digest of the managedFields entries in which the operator holds parts of that.
	Operator uint32 `json:"o"`
	// Others is the Unix time at which anybody else last set a part of it, or 0.
	Others int64 `json:"t"`
	// Shipped is true if the object is one of the extension's own, as a chart may have. Its rollouts are no edits.
	Shipped bool `json:"-"`
}

// wasEditedSince takes any change of the spec for an edit, unless managedFields show that it is the operator's or
// the rollout's alone.
// A new default or another API version changes the digest but not the generation, and the status of a kind without
// that subresource does the opposite.
func (m mark) wasEditedSince(before mark) bool {
	byOperator := m.Operator != before.Operator && before.Others != 0 && m.Others <= before.Others
	byRollout := m.Shipped && m.Others <= before.Others
	return m.Generation != before.Generation && m.Spec != before.Spec && !byOperator && !byRollout
}

func markOf(object *unstructured.Unstructured, extension string) mark {
	spec := maps.Clone(object.Object)
	maps.DeleteFunc(spec, func(field string, _ any) bool { return !isSpec(field) })
	result := mark{Generation: object.GetGeneration(), Spec: digest(spec)}

	// The operator is whoever writes the status.
	operators := sets.New[string]()
	var specWriters, operatorEntries []metav1.ManagedFieldsEntry
	for _, entry := range object.GetManagedFields() {
		writesSpec, writesStatus := partsOf(entry)
		if writesStatus && !strings.HasPrefix(entry.Manager, "kubectl") {
			operators.Insert(entry.Manager)
		}
		if writesSpec {
			specWriters = append(specWriters, entry)
		}
	}
	for _, entry := range specWriters {
		switch {
		case entry.Manager == v1.FieldManager && object.GetLabels()[v1.OwnerNameLabel] == extension:
			result.Shipped = true
		case operators.Has(entry.Manager):
			operatorEntries = append(operatorEntries, entry)
		case entry.Time != nil:
			result.Others = max(result.Others, entry.Time.Unix())
		}
	}
	result.Operator = digest(operatorEntries)
	return result
}

func isSpec(field string) bool {
	return field != "apiVersion" && field != "kind" && field != "metadata" && field != "status"
}

func partsOf(entry metav1.ManagedFieldsEntry) (spec, status bool) {
	var fields map[string]json.RawMessage
	if encoded, err := json.Marshal(entry.FieldsV1); err == nil {
		_ = json.Unmarshal(encoded, &fields) // An entry that cannot be read holds nothing.
	}
	for key := range fields {
		field, isField := strings.CutPrefix(key, "f:")
		spec = spec || isField && isSpec(field)
	}
	return spec, fields["f:status"] != nil
}

func digest(value any) uint32 {
	hash := fnv.New32a()
	_ = json.NewEncoder(hash).Encode(value) //nolint:errchkjson // It came from JSON.
	return hash.Sum32()
}
