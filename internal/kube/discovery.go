package kube

import (
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// The kinds that Revisor treats in a way of their own.
var (
	CRD         = apiextensionsv1.Kind("CustomResourceDefinition")
	Deployment  = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	ReplicaSet  = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	StatefulSet = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	DaemonSet   = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	Job         = schema.GroupKind{Group: "batch", Kind: "Job"}
	APIService  = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	Namespace   = schema.GroupKind{Kind: "Namespace"}
	Service     = schema.GroupKind{Kind: "Service"}
	Secret      = schema.GroupKind{Kind: "Secret"}
	ConfigMap   = schema.GroupKind{Kind: "ConfigMap"}
	ClusterRole = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
	Certificate = schema.GroupKind{Group: "cert-manager.io", Kind: "Certificate"}
)

// API is where the cluster serves a kind.
type API struct {
	Kind       schema.GroupVersionKind
	Resource   schema.GroupVersionResource
	Namespaced bool
}

// NewAPI takes the resource's plural name.
func NewAPI(kind schema.GroupVersionKind, resource string, namespaced bool) *API {
	return &API{kind, kind.GroupVersion().WithResource(resource), namespaced}
}

// These APIs need no discovery.
var (
	CRDs        = NewAPI(CRD.WithVersion("v1"), "customresourcedefinitions", false)
	Secrets     = NewAPI(Secret.WithVersion("v1"), "secrets", true)
	ReplicaSets = NewAPI(ReplicaSet.WithVersion("v1"), "replicasets", true)
)

// Discover returns a NotFound error for a kind that the cluster does not serve.
func Discover(apis discovery.ServerResourcesInterface, kind schema.GroupVersionKind) (*API, error) {
	list, err := apis.ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if err != nil {
		return nil, fmt.Errorf("discovering %s: %w", kind.GroupVersion(), err)
	}
	return FindAPI(list, kind)
}

// FindAPI is Discover, given the resources of the kind's group and version.
func FindAPI(list *metav1.APIResourceList, kind schema.GroupVersionKind) (*API, error) {
	for _, resource := range list.APIResources {
		if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
			return NewAPI(kind, resource.Name, resource.Namespaced), nil
		}
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{Group: kind.Group}, kind.Kind)
}

// Serves reports whether the cluster has a kind now.
func Serves(apis discovery.ServerResourcesInterface, kind schema.GroupVersionKind) (bool, error) {
	_, err := Discover(apis, kind)
	return err == nil, client.IgnoreNotFound(err)
}

// DefinesGroup reports whether an object is a CRD in an API group.
func DefinesGroup(object v1.ObjectIdentity, group string) bool {
	return object.GroupKind() == CRD && schema.ParseGroupResource(object.Name).Group == group
}
