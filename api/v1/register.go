// Package v1 holds Revisor's custom resource types. They are a superset of OLMv1's.
//
// +kubebuilder:object:generate=true
// +groupName=olm.operatorframework.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of every kind in this package. UseGroup changes it, so no package variable
// may copy it.
var GroupVersion = schema.GroupVersion{Group: OLMGroup, Version: "v1"}

// Kind names.
const (
	ClusterExtensionKind         = "ClusterExtension"
	ClusterExtensionRevisionKind = "ClusterExtensionRevision"
)

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&ClusterExtension{}, &ClusterExtensionList{},
		&ClusterExtensionRevision{}, &ClusterExtensionRevisionList{},
		&ClusterProxy{}, &ClusterProxyList{},
		&ClusterCatalog{}, &ClusterCatalogList{},
		&ClusterRolloutPolicy{}, &ClusterRolloutPolicyList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
