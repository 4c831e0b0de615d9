package preview

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/revisor-k8s/revisor/internal/kube"
)

// An apply removes only what an earlier apply has set. The functions here read that from managedFields.

func isApply(entry metav1.ManagedFieldsEntry) bool {
	return entry.Operation == metav1.ManagedFieldsOperationApply || entry.Manager == "kubectl-client-side-apply"
}

func names(entry metav1.ManagedFieldsEntry, field string) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
}

// outlasts reports whether no apply has set a field of this name.
func outlasts(live metav1.Object, field string) bool {
	return !slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return isApply(entry) && names(entry, field)
	})
}

// isSetByKubectl reports whether kubectl has set a field of this name, as against a GitOps tool that adds its own.
func isSetByKubectl(live metav1.Object, field string) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return strings.HasPrefix(entry.Manager, "kubectl") && names(entry, field)
	})
}

// unremoved names the fields of live's spec that the plan takes as removed, though no apply would remove them.
func unremoved(live *unstructured.Unstructured, planned map[string]any) (notes []string) {
	applied := &fieldpath.Set{}
	for _, entry := range live.GetManagedFields() {
		if isApply(entry) {
			applied = applied.Union(kube.FieldsOf(entry))
		}
	}
	for _, entry := range live.GetManagedFields() {
		var left []string
		for path := range kube.FieldsOf(entry).Leaves().Difference(applied).All() {
			fields := fieldNames(path)
			_, had, _ := unstructured.NestedFieldNoCopy(live.Object, fields...)
			_, stays, _ := unstructured.NestedFieldNoCopy(planned, fields...)
			if had && !stays && fields[0] == "spec" {
				left = append(left, strings.Join(fields, "."))
			}
		}
		if len(left) > 0 {
			notes = append(notes, fmt.Sprintf("an apply leaves %s, which %s has set; this plan holds once that is removed, "+
				"as with kubectl edit", strings.Join(slices.Compact(left), ", "), entry.Manager))
		}
	}
	return notes
}

// fieldNames returns a path as far as its first list.
func fieldNames(path fieldpath.Path) (fields []string) {
	for _, element := range path {
		if element.FieldName == nil {
			break
		}
		fields = append(fields, *element.FieldName)
	}
	return fields
}
