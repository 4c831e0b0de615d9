package proxy

import (
	"context"
	"fmt"
	"path"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/kube"
)

var (
	configMaps = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	secrets    = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	crds       = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")
)

// input is one object or, without a name, all of a resource.
type input struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

func (i input) String() string {
	return strings.TrimSpace(i.resource.GroupResource().String() + " " + path.Join(i.namespace, i.name))
}

// inputs reads from the API server, and watches whatever the last pass read. The set follows the spec and the
// kinds that the cluster serves, and nothing is cached, so no decision rests on a stale object.
type inputs struct {
	objects dynamic.Interface
	watches kube.Watches
}

// read returns an object or a list, and nil if there is no such object or resource.
func read[T any](ctx context.Context, from *inputs, object input) (_ *T, err error) {
	if object.resource.Group == openShiftAPI.Group { // Its CRD may be absent, or come later.
		crd := input{resource: crds, name: object.resource.GroupResource().String()}
		from.watch(crd)
		if _, err := from.watches.Client.Resource(crds).Get(ctx, crd.name, metav1.GetOptions{}); err != nil {
			return nil, client.IgnoreNotFound(fmt.Errorf("reading %s: %w", crd, err))
		}
	}
	var found runtime.Unstructured
	if resource := from.objects.Resource(object.resource).Namespace(object.namespace); object.name != "" {
		from.watch(object)
		found, err = resource.Get(ctx, object.name, metav1.GetOptions{})
	} else if found, err = resource.List(ctx, metav1.ListOptions{}); !apierrors.IsNotFound(err) {
		from.watch(object)
	}
	typed := new(T)
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(found.UnstructuredContent(), typed)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(fmt.Errorf("reading %s: %w", object, err))
	}
	return typed, nil
}

func (i *inputs) watch(target input) { i.watches.Use(target.resource, target.namespace, target.name) }
