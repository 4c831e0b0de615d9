package managed

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Owners returns the entries that have a field, whoever their managers are. The path is as for Fields.Has.
func Owners(object metav1.Object, path ...any) []metav1.ManagedFieldsEntry {
	return slices.DeleteFunc(slices.Clone(object.GetManagedFields()), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource != "" || entry.FieldsV1 == nil || !Fields(entry.FieldsV1.GetRawBytes()).Has(path...)
	})
}
