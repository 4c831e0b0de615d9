package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	// searchLasts lets the passes of one uninstall share a search, unless a finalizer holds them up.
	searchLasts = 3 * time.Second
	// longestChain bounds the owners between data and the extension's object. It also ends a cycle.
	longestChain = 5
	// mostOwners bounds the owners that one search reads. Past it, any object counts as an owner of data.
	mostOwners = 2000
)

// Owners knows which of an extension's objects own data. Its zero value has not searched yet.
type Owners struct {
	mu       sync.Mutex
	searched time.Time
	uids     map[types.UID]bool
	// incomplete is true if some data could not be listed, so that any object may own it.
	incomplete bool
	spared     map[v1.ObjectIdentity]string
}

// Spared returns the data that the garbage collector would have taken along with the extension's objects.
func (o *Owners) Spared() (spared []v1.ObjectStatus) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, identity := range slices.SortedFunc(maps.Keys(o.spared), revision.CompareObjects) {
		spared = append(spared, v1.ObjectStatus{ObjectIdentity: identity, Message: o.spared[identity]})
	}
	return spared
}

func (r *Removal) ownsData(ctx context.Context, uid types.UID) (bool, error) {
	o := r.scope.Owners
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.searched) > searchLasts {
		found, err := r.search(ctx, r.scope.Objects)
		if err != nil {
			return true, err
		}
		if o.uids == nil {
			o.uids, o.spared = map[types.UID]bool{}, map[v1.ObjectIdentity]string{}
		}
		for _, link := range found.links {
			o.uids[link.owner.UID] = true
		}
		maps.Copy(o.spared, found.spared)
		o.searched, o.incomplete = time.Now(), found.incomplete
	}
	return o.incomplete || o.uids[uid], nil
}

// detachData takes an owner's reference off what leads to data, so that the rest can go by cascade.
func (r *Removal) detachData(ctx context.Context, as *v1.ClusterExtension, owner Object) error {
	found, err := r.search(ctx, []Object{owner})
	if err != nil {
		return err
	}
	for _, link := range found.links {
		dependent := link.dependent
		others := slices.DeleteFunc(slices.Clone(dependent.references), func(reference metav1.OwnerReference) bool {
			return reference.UID == owner.UID
		})
		patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
			"resourceVersion": dependent.ResourceVersion, "ownerReferences": others,
		}})
		if err != nil {
			return err
		}
		send := func(ctx context.Context) error {
			objects := r.guard.metadata.Resource(dependent.Resource).Namespace(dependent.Namespace)
			_, err := objects.Patch(ctx, dependent.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: v1.FieldManager})
			return err
		}
		err = PreferAccount(as, func(as *v1.ClusterExtension) error {
			return r.guard.writer.Do(ctx, kube.Write{Extension: as, Object: dependent.ObjectIdentity}, send)
		})
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("sparing %s: %w", dependent.ObjectIdentity, err)
		}
	}
	return nil
}

// dependent is an object with its owner references.
type dependent struct {
	Object
	references []metav1.OwnerReference
}

// link is the reference through which the deletion of one of our objects would reach data.
type link struct {
	owner     Object
	dependent dependent
}

// search follows the owner references of data up to some of the extension's objects.
type search struct {
	*Removal
	ours map[types.UID]Object
	// ends are the kinds at which a chain of owners ends: their objects are data too, or come and go in any case.
	ends []schema.GroupKind
	// apis and owners hold what has been read. An owner that is gone has no references.
	apis   map[schema.GroupVersionKind]api
	owners map[types.UID]dependent

	// links has each link once, under the UIDs of its two ends.
	links  map[[2]types.UID]link
	spared map[v1.ObjectIdentity]string
	// incomplete is true if something could not be read.
	incomplete bool
}

// place is where data may be.
type place struct {
	kind      schema.GroupVersionKind
	resource  schema.GroupVersionResource
	namespace string
	// depth is how many owners between an object and ours are read.
	depth int
}

func corePlace(kind, resource, namespace string, depth int) place {
	return place{corev1.SchemeGroupVersion.WithKind(kind), corev1.SchemeGroupVersion.WithResource(resource), namespace, depth}
}

func (r *Removal) search(ctx context.Context, objects []Object) (*search, error) {
	s := &search{
		Removal: r, ours: map[types.UID]Object{}, ends: []schema.GroupKind{podKind},
		apis: map[schema.GroupVersionKind]api{}, owners: map[types.UID]dependent{},
		links: map[[2]types.UID]link{}, spared: map[v1.ObjectIdentity]string{},
	}
	for _, object := range objects {
		s.ours[object.UID] = object
	}
	places, err := s.places(ctx, objects)
	if err != nil {
		return nil, err
	}
	for _, where := range places {
		err := r.guard.each(ctx, where.resource, where.namespace, func(object metav1.Object) error {
			return s.visit(ctx, where, object)
		})
		if apierrors.IsForbidden(err) || kube.ConversionFailed(err) {
			s.incomplete = true
		} else if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return s, nil
}

// places returns where these objects can own data. One in a namespace owns nothing outside it.
func (s *search) places(ctx context.Context, objects []Object) (places []place, _ error) {
	namespaces := map[string]bool{}
	for _, object := range objects {
		namespaces[object.Namespace] = true
	}
	within := slices.Sorted(maps.Keys(namespaces))
	if namespaces[""] {
		within = []string{""}
		places = append(places, corePlace("PersistentVolume", "persistentvolumes", "", longestChain),
			corePlace("Namespace", "namespaces", "", longestChain))
	}
	for _, namespace := range within {
		places = append(places, corePlace("PersistentVolumeClaim", "persistentvolumeclaims", namespace, longestChain))
	}
	givenUp := s.scope.Cause == Uninstall && s.scope.CRDs == v1.CRDPolicyDelete
	for namespace := range namespaces {
		depth := longestChain
		if namespace == "" {
			depth = 0 // A whole cluster's Secrets have too many owners to read.
		}
		if !givenUp {
			places = append(places, corePlace(secretKind.Kind, "secrets", namespace, depth),
				corePlace(configMapKind.Kind, "configmaps", namespace, depth))
		}
	}
	for _, object := range s.scope.Objects {
		if object.GroupKind() != crdKind {
			continue
		}
		crd, err := s.usageOf(ctx, object.Name)
		if err != nil {
			return nil, err
		}
		s.ends = append(s.ends, crd.kind)
		switch {
		case givenUp || crd.description == "":
		case crd.listed.Empty():
			s.incomplete = true
		default:
			for _, namespace := range within {
				places = append(places, place{crd.kind.WithVersion(crd.listed.Version), crd.listed, namespace, longestChain})
			}
		}
	}
	return places, nil
}

func dependentOf(kind schema.GroupVersionKind, resource schema.GroupVersionResource, object metav1.Object) dependent {
	identity := v1.ObjectIdentity{
		APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName(),
	}
	return dependent{
		Object{ObjectIdentity: identity, UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(), Resource: resource},
		object.GetOwnerReferences(),
	}
}

func (s *search) visit(ctx context.Context, where place, object metav1.Object) error {
	data := dependentOf(where.kind, where.resource, object)
	links := s.linksAbove(ctx, data, where.depth)
	if len(links) == 0 || object.GetDeletionTimestamp() != nil {
		return ctx.Err()
	}
	if HoldsValues(data.GroupKind()) {
		live, err := s.guard.dynamic.Resource(where.resource).Namespace(data.Namespace).Get(ctx, data.Name, metav1.GetOptions{})
		if err != nil || len(StoredKeys(live, nil)) == 0 {
			return client.IgnoreNotFound(err)
		}
	}
	for _, found := range links {
		s.links[[2]types.UID{found.owner.UID, found.dependent.UID}] = found
	}
	// A CRD's verdict speaks for its objects, of which there may be thousands.
	if _, isOurs := s.ours[data.UID]; !isOurs && !slices.Contains(s.ends, data.GroupKind()) {
		s.spared[data.ObjectIdentity] = "it may hold data, so it is not deleted along with " + links[0].owner.String()
	}
	return nil
}

// linksAbove returns where the owners of an object, and theirs, lead to ours.
func (s *search) linksAbove(ctx context.Context, object dependent, depth int) (links []link) {
	for _, reference := range object.references {
		if owner, isOurs := s.ours[reference.UID]; isOurs {
			links = append(links, link{owner, object})
		} else if depth > 0 {
			links = append(links, s.linksAbove(ctx, s.owner(ctx, object.Namespace, reference), depth-1)...)
		}
	}
	return links
}

// owner has no error, since another team's broken API must not hold up the removal. The search is then incomplete.
func (s *search) owner(ctx context.Context, namespace string, reference metav1.OwnerReference) dependent {
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
	if owner, known := s.owners[reference.UID]; known || slices.Contains(s.ends, kind.GroupKind()) {
		return owner
	}
	if len(s.owners) >= mostOwners {
		s.incomplete = true
		return dependent{}
	}
	owner, err := s.read(ctx, kind, namespace, reference.Name)
	if client.IgnoreNotFound(err) != nil {
		s.incomplete = true
	}
	if owner.UID != reference.UID {
		owner = dependent{}
	}
	s.owners[reference.UID] = owner
	return owner
}

func (s *search) read(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (_ dependent, err error) {
	served, known := s.apis[kind]
	if !known {
		if served, err = s.guard.apiOf(kind); err != nil {
			return dependent{}, err
		}
		s.apis[kind] = served
	}
	if !served.namespaced {
		namespace = ""
	}
	object, err := s.guard.metadata.Resource(served.resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return dependent{}, err
	}
	return dependentOf(kind, served.resource, object), nil
}
