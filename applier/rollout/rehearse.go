package rollout

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// RehearseTakeOver gives an object, in memory, the field managers that it has once it is adopted. Without that, a dry
// run would see a former installer's field, such as a variable's value, clash with the valueFrom that replaces it.
func RehearseTakeOver(object *unstructured.Unstructured) error {
	taken := &metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{Annotations: object.GetAnnotations(), ManagedFields: object.GetManagedFields()},
	}
	taken.SetGroupVersionKind(object.GroupVersionKind())
	err := Inherit(taken)
	object.SetManagedFields(taken.ManagedFields)
	return err
}
