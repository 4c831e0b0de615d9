package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

var (
	namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")
	crds       = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

	// selfManaged are the resources that the control plane fills and empties by itself.
	selfManaged = []string{
		"apiservices", "certificatesigningrequests", "csinodes", "endpoints", "endpointslices", "flowschemas",
		"ipaddresses", "nodes", "prioritylevelconfigurations", "servicecidrs",
	}
)

// Snapshot remembers which objects a cluster holds, so that all later ones can be removed.
type Snapshot struct {
	client      kubernetes.Interface
	metadata    metadata.Interface
	definitions apiextensionsclient.ApiextensionsV1Interface
	resources   []schema.GroupVersionResource
	objects     map[types.UID]bool
	// foreign are the namespaces whose content is left alone.
	foreign map[string]bool
	// local is nil for a cluster whose etcd is out of reach. version is a resourceVersion from before the snapshot.
	local   *Cluster
	version string
}

type object struct {
	resource schema.GroupVersionResource
	metav1.ObjectMeta
}

func (o object) String() string { return o.resource.Resource + " " + o.Namespace + "/" + o.Name }

// TakeSnapshot records the cluster's objects. Of the namespaces that exist, Restore empties only the scratch ones.
func TakeSnapshot(ctx context.Context, config *rest.Config, scratch ...string) (*Snapshot, error) {
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{}
	s := &Snapshot{objects: map[types.UID]bool{}, foreign: map[string]bool{}}
	var err error
	if s.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	if s.metadata, err = metadata.NewForConfig(config); err != nil {
		return nil, err
	}
	if s.definitions, err = apiextensionsclient.NewForConfig(config); err != nil {
		return nil, err
	}
	served, err := s.client.Discovery().ServerPreferredResources()
	if err != nil {
		return nil, err
	}
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, served))
	if err != nil {
		return nil, err
	}
	s.resources = slices.DeleteFunc(slices.Collect(maps.Keys(resources)), func(r schema.GroupVersionResource) bool {
		return slices.Contains(selfManaged, r.Resource) || r.Group == "events.k8s.io" // The core group has the same events.
	})
	objects, err := s.newObjects(ctx, s.resources)
	for _, o := range objects {
		s.objects[o.UID] = true
		if o.resource == namespaces && !slices.Contains(scratch, o.Name) {
			s.foreign[o.Name] = true
		}
	}
	return s, err
}

// TakeSnapshot is the function of that name, with a Restore that lists only the resources that have new objects.
func (c *Cluster) TakeSnapshot(ctx context.Context, scratch ...string) (*Snapshot, error) {
	before, err := c.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	s, err := TakeSnapshot(ctx, c.config, scratch...)
	if err != nil {
		return nil, err
	}
	s.local, s.version = c, before.ResourceVersion
	return s, nil
}

// Restore deletes every object that came after the snapshot, finalizers or not, and waits until all are gone.
func (s *Snapshot) Restore(ctx context.Context) error {
	resources := s.resources
	for round := 0; ; round++ {
		objects, err := s.newObjects(ctx, resources)
		if err == nil && len(objects) == 0 {
			return nil
		}
		if err == nil {
			resources = resourcesToRecheck(objects)
			err = s.remove(ctx, objects)
		}
		select {
		case <-ctx.Done():
			return errors.Join(fmt.Errorf("cannot clean up the cluster, which still holds %v", objects), err)
		case <-time.After(time.Duration(min(round, 10)) * 10 * time.Millisecond):
		}
	}
}

// resourcesToRecheck adds what the control plane may create for the objects while they are being deleted.
func resourcesToRecheck(objects []object) []schema.GroupVersionResource {
	resources := map[schema.GroupVersionResource]bool{
		{Group: "apps", Version: "v1", Resource: "replicasets"}: true,
		{Version: "v1", Resource: "pods"}:                       true,
	}
	for _, o := range objects {
		resources[o.resource] = true
	}
	return slices.Collect(maps.Keys(resources))
}

func (s *Snapshot) newObjects(ctx context.Context, resources []schema.GroupVersionResource) ([]object, error) {
	if s.local != nil {
		var err error
		if resources, err = s.local.createdAfter(ctx, s.version, resources); err != nil {
			return nil, err
		}
	}
	var (
		mutex   sync.Mutex
		objects []object
		group   errgroup.Group
	)
	group.SetLimit(8)
	for _, resource := range resources {
		group.Go(func() error {
			list, err := s.metadata.Resource(resource).List(ctx, metav1.ListOptions{})
			if err != nil {
				return ignoreNotFound(err)
			}
			mutex.Lock()
			defer mutex.Unlock()
			for _, item := range list.Items {
				if o := (object{resource, item.ObjectMeta}); s.isNew(o) {
					objects = append(objects, o)
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return objects, err
}

func (s *Snapshot) isNew(o object) bool {
	switch o.resource.Resource + "/" + o.Name {
	case "serviceaccounts/default", "configmaps/kube-root-ca.crt":
		return false // They would come back at once.
	}
	// The events of cluster-scoped objects go to the default namespace.
	ours := !s.foreign[o.Namespace] || o.resource.Resource == "events" && o.Namespace == corev1.NamespaceDefault
	return ours && !s.objects[o.UID]
}

func (s *Snapshot) remove(ctx context.Context, objects []object) error {
	occupied := map[string]bool{}
	for _, o := range objects {
		occupied[o.Namespace] = true
	}
	var group errgroup.Group
	group.SetLimit(8)
	for _, o := range objects {
		group.Go(func() error {
			switch {
			case o.resource == namespaces && occupied[o.Name]:
				return nil
			case o.resource == namespaces:
				return ignoreNotFound(s.removeNamespace(ctx, o))
			case o.resource == crds:
				return ignoreNotFound(s.removeCRD(ctx, o))
			default:
				return ignoreNotFound(s.removeObject(ctx, o))
			}
		})
	}
	return group.Wait()
}

func (s *Snapshot) removeObject(ctx context.Context, o object) error {
	client := s.metadata.Resource(o.resource).Namespace(o.Namespace)
	if len(o.Finalizers) > 0 {
		if _, err := client.Patch(ctx, o.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	return client.Delete(ctx, o.Name, *metav1.NewDeleteOptions(0))
}

// removeNamespace skips the namespace controller, which waits five seconds. It leaves alone a deletion that is under
// way, for that controller would go on to empty the next namespace of this name.
func (s *Snapshot) removeNamespace(ctx context.Context, o object) error {
	client := s.client.CoreV1().Namespaces()
	if o.DeletionTimestamp == nil {
		if _, err := client.Finalize(ctx, &corev1.Namespace{ObjectMeta: o.ObjectMeta}, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return s.removeObject(ctx, o)
}

// removeCRD first removes what would hold up its deletion: a conversion webhook, and objects with finalizers.
func (s *Snapshot) removeCRD(ctx context.Context, o object) error {
	client := s.definitions.CustomResourceDefinitions()
	crd, err := client.Get(ctx, o.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter {
		noConversion := []byte(`{"spec":{"conversion":{"strategy":"None","webhook":null}}}`)
		if _, err := client.Patch(ctx, o.Name, types.MergePatchType, noConversion, metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	if i := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Served }); i >= 0 {
		resource := schema.GroupVersionResource{Group: crd.Spec.Group, Version: crd.Spec.Versions[i].Name, Resource: crd.Spec.Names.Plural}
		if err := s.removeAll(ctx, resource); ignoreNotFound(err) != nil {
			return err
		}
	}
	if crd.DeletionTimestamp != nil {
		return nil
	}
	return s.removeObject(ctx, o)
}

func (s *Snapshot) removeAll(ctx context.Context, resource schema.GroupVersionResource) error {
	// With a limit, the API server answers without waiting for its cache of the kind to fill.
	list, err := s.metadata.Resource(resource).List(ctx, metav1.ListOptions{Limit: 5000})
	if err != nil {
		return err
	}
	for _, item := range list.Items {
		if err := s.removeObject(ctx, object{resource, item.ObjectMeta}); ignoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
