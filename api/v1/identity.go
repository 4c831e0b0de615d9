package v1

import "k8s.io/apimachinery/pkg/runtime/schema"

// GroupVersionKind returns the object's type.
func (o ObjectIdentity) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(o.APIVersion, o.Kind)
}

// GroupKind returns the object's type without its version.
func (o ObjectIdentity) GroupKind() schema.GroupKind { return o.GroupVersionKind().GroupKind() }

// String names the object as messages do: "Deployment ops/manager".
func (o ObjectIdentity) String() string {
	if o.Namespace == "" {
		return o.Kind + " " + o.Name
	}
	return o.Kind + " " + o.Namespace + "/" + o.Name
}

// String gives the object and its message.
func (o ObjectStatus) String() string { return o.ObjectIdentity.String() + ": " + o.Message }
