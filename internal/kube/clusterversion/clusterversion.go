// Package clusterversion reads which version of OpenShift a cluster runs.
package clusterversion

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is where OpenShift says which version it runs.
var Kind = schema.GroupVersionKind{Group: "config.openshift.io", Version: "v1", Kind: "ClusterVersion"}

// Desired returns the version that a ClusterVersion runs or is on its way to, or "".
func Desired(clusterVersion *unstructured.Unstructured) string {
	desired, _, _ := unstructured.NestedString(clusterVersion.Object, "status", "desired", "version")
	return desired
}

// Read returns the cluster's Desired version, which is "" on any cluster but OpenShift. get fills in a named object.
func Read(ctx context.Context, get func(context.Context, *unstructured.Unstructured) error) (string, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(Kind)
	object.SetName("version")
	if err := get(ctx, object); err != nil && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
		return "", err
	}
	return Desired(object), nil
}
