package guard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	// longestChain bounds the owners between data and the extension's object. It also ends a cycle.
	longestChain = 5
	// mostOwners bounds the owners that one search reads. Past it, the search is incomplete.
	mostOwners = 2000
)

// dependent is an object with its owner references.
type dependent struct {
	Object
	references []metav1.OwnerReference
}

// link is the reference through which the deletion of an owner would reach data.
type link struct {
	owner     Object
	dependent dependent
}

// search follows the owner references of data up to the objects that are to be deleted.
type search struct {
	*Removal
	doomed     map[types.UID]Object
	namespaces sets.Set[string]
	// ownKinds are those of the extension's CRDs.
	ownKinds sets.Set[schema.GroupKind]
	// apis and owners hold what has been read. An owner that is gone has no references.
	apis   map[schema.GroupVersionKind]*kube.API
	owners map[types.UID]dependent

	// links has the dependents through which each doomed object leads to data.
	links map[types.UID]map[types.UID]dependent
	// spared is the data that those links lead to, and lost what goes with custom resources that the user has given up.
	spared, lost map[v1.ObjectIdentity]string
	// incomplete is true if something could not be read, so that any object may own data.
	incomplete bool
}

// place is an API that may have data.
type place struct {
	*kube.API
	// crowded is true if a whole cluster's objects have too many owners to read.
	// Outside the doomed objects' namespaces, only their direct owners count.
	crowded bool
}

func corePlace(kind, resource string, namespaced bool) place {
	api := kube.NewAPI(corev1.SchemeGroupVersion.WithKind(kind), resource, namespaced)
	return place{api, HoldsValues(api.Kind.GroupKind())}
}

func (r *Removal) search(ctx context.Context, doomed []Object) (*search, error) {
	s := &search{
		Removal: r, doomed: map[types.UID]Object{}, namespaces: sets.New[string](), ownKinds: sets.New[schema.GroupKind](),
		apis: map[schema.GroupVersionKind]*kube.API{}, owners: map[types.UID]dependent{},
		links:  map[types.UID]map[types.UID]dependent{},
		spared: map[v1.ObjectIdentity]string{}, lost: map[v1.ObjectIdentity]string{},
	}
	for _, object := range doomed {
		s.doomed[object.UID] = object
		s.links[object.UID] = map[types.UID]dependent{}
		s.namespaces.Insert(object.Namespace)
	}
	places, err := s.places(ctx)
	if err := s.tolerate(err); err != nil {
		return nil, err
	}
	// An object in a namespace owns nothing outside it.
	within := sets.List(s.namespaces)
	if s.namespaces.Has(metav1.NamespaceAll) {
		within = []string{metav1.NamespaceAll}
	}
	for _, where := range places {
		for _, namespace := range within {
			if !where.Namespaced && namespace != metav1.NamespaceAll {
				continue
			}
			visit := func(object *metav1.PartialObjectMetadata) error { return s.visit(ctx, where, object) }
			_, err := r.cluster.Pager.In(namespace).EachMetadata(ctx, where.Resource, visit)
			if err := s.tolerate(err); err != nil {
				return nil, fmt.Errorf("searching %s for data that it owns: %w", where.Resource.GroupResource(), err)
			}
		}
	}
	return s, nil
}

// tolerate drops the errors of a list that no retry cures.
func (s *search) tolerate(err error) error {
	if apierrors.IsForbidden(err) || kube.ConversionFailed(err) {
		s.incomplete = true
		return nil
	}
	return client.IgnoreNotFound(err)
}

// places returns every API that has data which the user has not given up.
func (s *search) places(ctx context.Context) ([]place, error) {
	places := []place{
		corePlace("PersistentVolumeClaim", "persistentvolumeclaims", true),
		corePlace("PersistentVolume", "persistentvolumes", false),
		corePlace("Namespace", "namespaces", false),
	}
	if !s.scope.givesUpData() {
		places = append(places, corePlace("Secret", "secrets", true), corePlace("ConfigMap", "configmaps", true))
	}
	err := s.eachCRD(ctx, func(crd *apiextensionsv1.CustomResourceDefinition) {
		api := apiOf(crd)
		isOwn := slices.ContainsFunc(s.scope.Objects, func(object Object) bool { return object.UID == crd.UID })
		if isOwn {
			s.ownKinds.Insert(api.Kind.GroupKind())
		}
		switch {
		case !MayHaveObjects(crd), isOwn && s.scope.givesUpData():
		case api.Resource.GroupResource() == certificateRequests.GroupResource(): // They are made for a Certificate.
		case api.Kind.Version == "":
			s.incomplete = true
		default:
			places = append(places, place{api, !isOwn})
		}
	})
	return places, err
}

func dependentOf(api *kube.API, object metav1.Object) dependent {
	target := Object{
		ObjectIdentity: kube.IdentityOf(api.Kind, object), Resource: api.Resource,
		UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(),
	}
	return dependent{target, object.GetOwnerReferences()}
}

func (s *search) visit(ctx context.Context, where place, object metav1.Object) error {
	data, depth := dependentOf(where.API, object), longestChain
	if where.crowded && (data.Namespace == "" || !s.namespaces.Has(data.Namespace)) {
		depth = 0
	}
	links := s.linksAbove(ctx, data, depth)
	if len(links) == 0 || object.GetDeletionTimestamp() != nil {
		return ctx.Err()
	}
	if HoldsValues(data.GroupKind()) {
		live, err := s.get(ctx, data.Object)
		if err != nil || len(StoredKeys(live, nil)) == 0 {
			return client.IgnoreNotFound(err)
		}
	}
	// The object's own verdict speaks for one of ours, and a CRD's for its objects, of which there may be thousands.
	_, isDoomed := s.doomed[data.UID]
	isNamed := !isDoomed && !s.ownKinds.Has(data.GroupKind())
	for _, found := range links {
		_, reachesDoomed := s.doomed[found.owner.UID]
		if reachesDoomed {
			s.links[found.owner.UID][found.dependent.UID] = found.dependent
		}
		if isNamed && reachesDoomed {
			s.spared[data.ObjectIdentity] = "it may hold data, so it is not deleted along with " + found.owner.String()
		} else if isNamed {
			s.lost[data.ObjectIdentity] = "it is deleted along with " + found.owner.String()
		}
	}
	return nil
}

// linksAbove returns where the owners of an object, and theirs, lead to what is deleted.
func (s *search) linksAbove(ctx context.Context, object dependent, depth int) (links []link) {
	for _, reference := range object.references {
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
		owner, isDoomed := s.doomed[reference.UID]
		isOwnKind := s.ownKinds.Has(kind.GroupKind())
		switch {
		case isDoomed:
			links = append(links, link{owner, object})
		case isOwnKind && s.scope.givesUpData():
			owner.ObjectIdentity = v1.ObjectIdentity{Kind: reference.Kind, Name: reference.Name}
			links = append(links, link{owner, object})
		case isOwnKind, kind.GroupKind() == schema.GroupKind{Kind: "Pod"}:
			// A custom resource is searched as data itself, and a pod comes and goes in any case.
		case depth > 0:
			links = append(links, s.linksAbove(ctx, s.owner(ctx, object.Namespace, reference), depth-1)...)
		}
	}
	return links
}

// owner has no error, since another team's broken API must not hold up the removal. The search is then incomplete.
func (s *search) owner(ctx context.Context, namespace string, reference metav1.OwnerReference) dependent {
	if owner, known := s.owners[reference.UID]; known {
		return owner
	}
	if len(s.owners) >= mostOwners {
		s.incomplete = true
		return dependent{}
	}
	owner, err := s.read(ctx, namespace, reference)
	if client.IgnoreNotFound(err) != nil {
		s.incomplete = true
	}
	if owner.UID != reference.UID {
		owner = dependent{}
	}
	s.owners[reference.UID] = owner
	return owner
}

func (s *search) read(ctx context.Context, namespace string, reference metav1.OwnerReference) (_ dependent, err error) {
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
	if s.apis[kind] == nil {
		if s.apis[kind], err = kube.Discover(s.cluster.Typed.Discovery(), kind); err != nil {
			return dependent{}, err
		}
	}
	served := s.apis[kind]
	if !served.Namespaced {
		namespace = ""
	}
	objects := s.cluster.Metadata.Resource(served.Resource).Namespace(namespace)
	object, err := objects.Get(ctx, reference.Name, metav1.GetOptions{})
	if err != nil {
		return dependent{}, err
	}
	return dependentOf(served, object), nil
}

// searchLasts lets the passes of one uninstall share a search, unless a finalizer holds them up.
const searchLasts = 3 * time.Second

// Owners knows which of an extension's objects own data. Its zero value has not searched yet.
type Owners struct {
	mu       sync.Mutex
	searched time.Time
	// found is the last search, with the links and the spared data of the earlier ones.
	found search
}

// Spared returns the data that the garbage collector would have taken along with the extension's objects.
func (o *Owners) Spared() []v1.ObjectStatus {
	o.mu.Lock()
	defer o.mu.Unlock()
	return statusesOf(o.found.spared)
}

// Lost returns the data that the garbage collector takes along with the custom resources, under crds: Delete.
func (o *Owners) Lost() []v1.ObjectStatus {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(statusesOf(o.found.lost), func(data v1.ObjectStatus) bool {
		return o.found.spared[data.ObjectIdentity] != ""
	})
}

func statusesOf(messages map[v1.ObjectIdentity]string) (statuses []v1.ObjectStatus) {
	for _, identity := range slices.SortedFunc(maps.Keys(messages), revision.CompareObjects) {
		statuses = append(statuses, v1.ObjectStatus{ObjectIdentity: identity, Message: messages[identity]})
	}
	return statuses
}

func (o *Owners) leadsToData(uid types.UID) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.found.links[uid]) > 0
}

// ownsData is true in doubt.
func (r *Removal) ownsData(ctx context.Context, uid types.UID) (bool, error) {
	o := r.scope.Owners
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.searched) > searchLasts {
		found, err := r.search(ctx, r.scope.Objects)
		if err != nil {
			return true, err
		}
		for uid, dependents := range found.links {
			maps.Copy(dependents, o.found.links[uid])
		}
		maps.Copy(found.spared, o.found.spared)
		o.searched, o.found = time.Now(), *found
	}
	return o.found.incomplete || len(o.found.links[uid]) > 0, nil
}

// detachData takes an owner's reference off what leads to data. Unless it found all of that, no cascade is safe.
func (r *Removal) detachData(ctx context.Context, as *v1.ClusterExtension, owner Object) (foundAll bool, _ error) {
	found, err := r.search(ctx, []Object{owner})
	if err != nil {
		return false, err
	}
	for _, dependent := range found.links[owner.UID] {
		isOwner := func(reference metav1.OwnerReference) bool { return reference.UID == owner.UID }
		others := slices.DeleteFunc(slices.Clone(dependent.references), isOwner)
		_, err := r.patch(ctx, as, dependent.Object, fields{"metadata": {"ownerReferences": others}})
		if client.IgnoreNotFound(err) != nil {
			return false, fmt.Errorf("sparing %s: %w", dependent.ObjectIdentity, err)
		}
	}
	return !found.incomplete, nil
}
