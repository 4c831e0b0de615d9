package deploy

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

const besideFlag = "--api-group " + v1.RevisorGroup

// FindGroup returns the API group of a cluster's Revisor, or "" if it has none. It reads only discovery, which every
// user may.
func FindGroup(ctx context.Context, config *rest.Config) (string, error) {
	apis, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return "", err
	}
	for _, group := range []string{v1.RevisorGroup, v1.OLMGroup} {
		var served metav1.APIResourceList
		err := apis.RESTClient().Get().AbsPath("/apis", group, v1.GroupVersion.Version).Do(ctx).Into(&served)
		if err != nil && !apierrors.IsNotFound(err) {
			return "", err
		}
		serves := func(name string) bool {
			return slices.ContainsFunc(served.APIResources,
				func(resource metav1.APIResource) bool { return resource.Name == name })
		}
		if serves("clusterextensions") && serves("clusterproxies") { // OLMv1 has only the first.
			return group, nil
		}
	}
	return "", nil
}

// checkOtherGroup returns a fault if Revisor is installed under the group that this process does not use.
func checkOtherGroup(ctx context.Context, config *rest.Config) ([]string, error) {
	const oneRevisor = "a cluster has one Revisor, and this one has it under the API group "
	if !v1.BesideOLMv1() {
		group, err := FindGroup(ctx, config)
		if group != v1.RevisorGroup {
			return nil, err
		}
		return []string{oneRevisor + group + "; pass " + besideFlag + ", or remove that Revisor and its CRDs"}, nil
	}
	// CRDs alone prove nothing here: an attempt to install over OLMv1 leaves some of them.
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	resource := schema.GroupVersionResource{
		Group: v1.OLMGroup, Version: v1.GroupVersion.Version, Resource: "clusterextensions",
	}
	extensions, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, extension := range extensions.Items {
		if slices.Contains(extension.Finalizers, v1.TeardownFinalizer) {
			return []string{fmt.Sprintf(oneRevisor+`%s, with the extension %q; leave out --api-group, or follow "Changing the API group" in docs/install.md`,
				v1.OLMGroup, extension.Name)}, nil
		}
	}
	return nil, nil
}
