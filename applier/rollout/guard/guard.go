// Package guard is the one place that decides what may be done to stored data, and the only one that deletes from a
// cluster.
//
// Data is custom resources, volumes, claims, namespaces, and each value in a Secret or a ConfigMap that did not come
// from a manifest. Each route to its loss has one entry here:
//
//   - KeepValues edits a manifest before it overwrites or adopts a Secret or a ConfigMap.
//   - A Removal judges and deletes objects for a prune, a replacement, an uninstall or a step of a migration.
//   - RemoveRecord deletes what Revisor keeps for its own use.
//
// The fields of custom resources are lost through their CRD's schema, which is checked before each write.
package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

var (
	crdKind        = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	secretKind     = schema.GroupKind{Kind: "Secret"}
	configMapKind  = schema.GroupKind{Kind: "ConfigMap"}
	replicaSetKind = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	podKind        = schema.GroupKind{Kind: "Pod"}
)

// Guard reads from the API server itself, since a cache may not know of what was just stored.
type Guard struct {
	writer    *kube.Writer
	pager     *kube.Pager
	discovery discovery.DiscoveryInterface
	metadata  metadata.Interface
	dynamic   dynamic.Interface
	crds      apiextensions.CustomResourceDefinitionInterface
}

// New returns a Guard that deletes through writer. A command may pass a new kube.Writer.
func New(config *rest.Config, writer *kube.Writer) (*Guard, error) {
	config = kube.Config(config)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	extensions, err := apiextensions.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	g := &Guard{writer: writer, pager: kube.NewPager(config), crds: extensions.CustomResourceDefinitions()}
	var errs [3]error
	g.discovery, errs[0] = discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	g.metadata, errs[1] = metadata.NewForConfigAndClient(config, httpClient)
	g.dynamic, errs[2] = dynamic.NewForConfigAndClient(config, httpClient)
	return g, errors.Join(errs[:]...)
}

// RemoveRecord deletes one of Revisor's own objects, such as an extension, a revision or a part of the store.
// An operator's objects go through a Removal instead. One that is already gone is no error.
func RemoveRecord(ctx context.Context, c client.Writer, record client.Object, more ...client.DeleteOption) error {
	var options []client.DeleteOption
	if uid := record.GetUID(); uid != "" {
		options = append(options, client.Preconditions{UID: &uid})
	}
	return client.IgnoreNotFound(c.Delete(ctx, record, append(options, more...)...))
}

// api is where the objects of a kind are served.
type api struct {
	resource   schema.GroupVersionResource
	namespaced bool
}

// apiOf returns a NotFound error for a kind that the cluster does not serve.
func (g *Guard) apiOf(kind schema.GroupVersionKind) (api, error) {
	list, err := g.discovery.ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if err != nil {
		return api{}, fmt.Errorf("discovering %s: %w", kind.GroupVersion(), err)
	}
	for _, served := range list.APIResources {
		if served.Kind == kind.Kind && !strings.Contains(served.Name, "/") {
			return api{kind.GroupVersion().WithResource(served.Name), served.Namespaced}, nil
		}
	}
	return api{}, apierrors.NewNotFound(schema.GroupResource{Group: kind.Group}, kind.Kind)
}

func identityOf(kind schema.GroupVersionKind, namespace, name string) v1.ObjectIdentity {
	return v1.ObjectIdentity{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Namespace: namespace, Name: name}
}

func (g *Guard) get(ctx context.Context, object Object) (*unstructured.Unstructured, error) {
	return g.dynamic.Resource(object.Resource).Namespace(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
}

// fields is a merge patch, by the object's top-level fields. It must have metadata.
type fields map[string]map[string]any

// patch edits an object that is still at its resource version, and returns the next one.
func (g *Guard) patch(
	ctx context.Context, as *v1.ClusterExtension, object Object, change fields,
) (resourceVersion string, _ error) {
	if object.ResourceVersion != "" {
		change["metadata"]["resourceVersion"] = object.ResourceVersion
	}
	body, err := json.Marshal(change)
	if err != nil {
		return "", err
	}
	send := func(ctx context.Context) error {
		patched, err := g.metadata.Resource(object.Resource).Namespace(object.Namespace).
			Patch(ctx, object.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: v1.FieldManager})
		if err == nil {
			resourceVersion = patched.ResourceVersion
		}
		return err
	}
	err = PreferAccount(as, func(as *v1.ClusterExtension) error {
		return g.writer.Do(ctx, kube.Write{Extension: as, Object: object.ObjectIdentity}, send)
	})
	return resourceVersion, err
}
