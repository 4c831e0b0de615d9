package kube

import (
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Serves reports whether the cluster has a kind now.
func Serves(apis discovery.ServerResourcesInterface, kind schema.GroupVersionKind) (bool, error) {
	list, err := apis.ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("discovering %s: %w", kind.GroupVersion(), err)
	}
	isKind := func(resource metav1.APIResource) bool { return resource.Kind == kind.Kind }
	return err == nil && slices.ContainsFunc(list.APIResources, isKind), nil
}

// DefinesGroup reports whether an object is a CRD in an API group.
func DefinesGroup(object v1.ObjectIdentity, group string) bool {
	return object.GroupKind() == apiextensionsv1.Kind("CustomResourceDefinition") &&
		schema.ParseGroupResource(object.Name).Group == group
}
