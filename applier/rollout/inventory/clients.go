package inventory

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// API is where the cluster serves a kind.
type API struct {
	Kind       schema.GroupVersionKind
	Resource   schema.GroupVersionResource
	Namespaced bool
}

// The APIs of the objects that the engine writes though no revision has them.
var (
	Secrets     = &API{Secret.WithVersion("v1"), corev1.SchemeGroupVersion.WithResource("secrets"), true}
	ReplicaSets = &API{ReplicaSet.WithVersion("v1"), appsv1.SchemeGroupVersion.WithResource("replicasets"), true}
)

// NeedsBody reports whether Observe needs whole objects of the kind. Of any other, only metadata is asked for.
func (a *API) NeedsBody() bool {
	return bodyProbes[revision.TraitsOf(a.Kind.GroupKind()).Probe] != nil || a.Kind.GroupKind() == Service
}

// Clients share one connection pool.
type Clients struct {
	Typed    kubernetes.Interface
	CRDs     apiextensions.CustomResourceDefinitionInterface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
}

func newClients(config *rest.Config) (*Clients, error) {
	config = kube.Config(config)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	extensions, err := apiextensions.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	c := &Clients{CRDs: extensions.CustomResourceDefinitions()}
	var errs [3]error
	c.Dynamic, errs[0] = dynamic.NewForConfigAndClient(config, httpClient)
	c.Metadata, errs[1] = metadata.NewForConfigAndClient(config, httpClient)
	c.Typed, errs[2] = kubernetes.NewForConfigAndClient(config, httpClient)
	return c, errors.Join(errs[:]...)
}

// Fetch reads an object from the API server, and learns it. It is nil if there is none.
func (v *Inventory) Fetch(ctx context.Context, api *API, id ID) (_ *Object, err error) {
	var object metav1.Object
	if api.NeedsBody() {
		object, err = v.Dynamic.Resource(api.Resource).Namespace(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
	} else {
		object, err = v.Metadata.Resource(api.Resource).Namespace(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return v.Learn(Observe(api, object)), nil
}

// Body reads all of an object. If that has gone, it returns a conflict: what was decided must be decided again.
func (c *Clients) Body(ctx context.Context, o *Object) (*unstructured.Unstructured, error) {
	body, err := c.Dynamic.Resource(o.API.Resource).Namespace(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && body.GetUID() != o.UID {
		return nil, apierrors.NewConflict(o.API.Resource.GroupResource(), o.Name, errors.New("it has been deleted"))
	}
	return body, err
}

func (c *Clients) list(ctx context.Context, api *API, options metav1.ListOptions) (runtime.Object, error) {
	if api.NeedsBody() {
		return c.Dynamic.Resource(api.Resource).List(ctx, options)
	}
	return c.Metadata.Resource(api.Resource).List(ctx, options)
}
