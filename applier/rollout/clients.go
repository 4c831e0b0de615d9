package rollout

import (
	"context"
	"errors"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/revisor-k8s/revisor/internal/kube"
)

// clients share one connection pool.
type clients struct {
	typed    kubernetes.Interface
	crds     apiextensions.CustomResourceDefinitionInterface
	dynamic  dynamic.Interface
	metadata metadata.Interface
}

func newClients(config *rest.Config) (*clients, error) {
	config = kube.Config(config)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &clients{}
	var errs [3]error
	c.dynamic, errs[0] = dynamic.NewForConfigAndClient(config, httpClient)
	c.metadata, errs[1] = metadata.NewForConfigAndClient(config, httpClient)
	c.typed, errs[2] = kubernetes.NewForConfigAndClient(config, httpClient)
	extensions, err := apiextensions.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	c.crds = extensions.CustomResourceDefinitions()
	return c, errors.Join(errs[:]...)
}

// The methods below ask for whole objects only where a probe needs them. Else the server sends just metadata.

func (c *clients) get(ctx context.Context, k *kind, id objectID) (*live, error) {
	if k.needsBody() {
		object, err := c.dynamic.Resource(k.resource).Namespace(id.namespace).Get(ctx, id.name, metav1.GetOptions{})
		return observed(k, object, err)
	}
	object, err := c.metadata.Resource(k.resource).Namespace(id.namespace).Get(ctx, id.name, metav1.GetOptions{})
	return observed(k, object, err)
}

// body reads all of an object. If that has gone, what was decided about it must be decided again.
func (c *clients) body(ctx context.Context, object *live) (*unstructured.Unstructured, error) {
	body, err := c.dynamic.Resource(object.kind.resource).Namespace(object.id.namespace).Get(ctx, object.id.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && body.GetUID() != object.uid {
		return nil, apierrors.NewConflict(object.kind.resource.GroupResource(), object.id.name, errors.New("it has been deleted"))
	}
	return body, err
}

func (c *clients) patch(ctx context.Context, k *kind, id objectID, patchType types.PatchType, body []byte, options metav1.PatchOptions) (*live, error) {
	if k.needsBody() && len(options.DryRun) == 0 {
		object, err := c.dynamic.Resource(k.resource).Namespace(id.namespace).Patch(ctx, id.name, patchType, body, options)
		return observed(k, object, err)
	}
	object, err := c.metadata.Resource(k.resource).Namespace(id.namespace).Patch(ctx, id.name, patchType, body, options)
	return observed(k, object, err)
}

func (c *clients) list(ctx context.Context, k *kind, options metav1.ListOptions) (runtime.Object, error) {
	if k.needsBody() {
		return c.dynamic.Resource(k.resource).List(ctx, options)
	}
	return c.metadata.Resource(k.resource).List(ctx, options)
}

func (c *clients) watch(ctx context.Context, k *kind, options metav1.ListOptions) (watch.Interface, error) {
	if k.needsBody() {
		return c.dynamic.Resource(k.resource).Watch(ctx, options)
	}
	return c.metadata.Resource(k.resource).Watch(ctx, options)
}

func observed(k *kind, object metav1.Object, err error) (*live, error) {
	if err != nil {
		return nil, err
	}
	return observe(k, object), nil
}
