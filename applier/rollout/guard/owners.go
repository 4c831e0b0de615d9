package guard

import (
	"context"
	"errors"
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
		if o.uids == nil {
			o.uids, o.spared = map[types.UID]bool{}, map[v1.ObjectIdentity]string{}
		}
		o.incomplete = false
		if err := (&search{Removal: r, found: o}).run(ctx); err != nil {
			return true, err
		}
		o.searched = time.Now()
	}
	return o.incomplete || o.uids[uid], nil
}

// search follows the owner references of data up to the extension's objects.
type search struct {
	*Removal
	found *Owners
	ours  map[types.UID]Object
	// ends are the kinds at which a chain of owners ends: their objects are data too, or come and go in any case.
	ends []schema.GroupKind
	// ownersOf holds the references of each owner that has been read.
	ownersOf map[types.UID][]metav1.OwnerReference
}

// place is where data may be.
type place struct {
	kind      schema.GroupVersionKind
	resource  schema.GroupVersionResource
	namespace string
	// depth is how many owners between an object and ours are read. There may be too many custom resources for any.
	depth int
}

func corePlace(kind, resource, namespace string) place {
	core := corev1.SchemeGroupVersion
	return place{core.WithKind(kind), core.WithResource(resource), namespace, longestChain}
}

func (s *search) run(ctx context.Context) error {
	s.ours, s.ownersOf = map[types.UID]Object{}, map[types.UID][]metav1.OwnerReference{}
	s.ends = []schema.GroupKind{podKind}
	places := []place{
		corePlace("PersistentVolumeClaim", "persistentvolumeclaims", ""),
		corePlace("PersistentVolume", "persistentvolumes", ""), corePlace("Namespace", "namespaces", ""),
	}
	add := func(more place) {
		if s.scope.CRDs != v1.CRDPolicyDelete && !slices.Contains(places, more) {
			places = append(places, more)
		}
	}
	for _, object := range s.scope.Objects {
		s.ours[object.UID] = object
		if object.Namespace != "" {
			add(corePlace(secretKind.Kind, "secrets", object.Namespace))
			add(corePlace(configMapKind.Kind, "configmaps", object.Namespace))
		}
		if object.GroupKind() != crdKind {
			continue
		}
		crd, err := s.usageOf(ctx, object.Name)
		if err != nil {
			return err
		}
		s.ends = append(s.ends, crd.kind)
		if !crd.listed.Empty() {
			add(place{kind: crd.kind.WithVersion(crd.listed.Version), resource: crd.listed})
		} else if crd.description != "" && s.scope.CRDs != v1.CRDPolicyDelete {
			s.found.incomplete = true
		}
	}
	for _, where := range places {
		err := s.guard.each(ctx, where.resource, where.namespace, func(object metav1.Object) error {
			return s.visit(ctx, where, object)
		})
		if apierrors.IsForbidden(err) || kube.ConversionFailed(err) {
			s.found.incomplete = true
		} else if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (s *search) visit(ctx context.Context, where place, object metav1.Object) error {
	owners, err := s.oursAbove(ctx, object.GetNamespace(), object.GetOwnerReferences(), where.depth)
	if err != nil || len(owners) == 0 || object.GetDeletionTimestamp() != nil {
		return err
	}
	if HoldsValues(where.kind.GroupKind()) {
		live, err := s.guard.dynamic.Resource(where.resource).Namespace(object.GetNamespace()).Get(ctx, object.GetName(), metav1.GetOptions{})
		if err != nil || len(StoredKeys(live, nil)) == 0 {
			return client.IgnoreNotFound(err)
		}
	}
	for _, owner := range owners {
		s.found.uids[owner.UID] = true
	}
	_, isOurs := s.ours[object.GetUID()]
	// A CRD's verdict speaks for its objects, of which there may be thousands.
	if !isOurs && where.depth > 0 {
		identity := v1.ObjectIdentity{
			APIVersion: where.kind.GroupVersion().String(), Kind: where.kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName(),
		}
		s.found.spared[identity] = "it may hold data, so it does not go with its owner, " + owners[0].String()
	}
	return nil
}

// oursAbove returns the extension's objects that these references lead to.
func (s *search) oursAbove(
	ctx context.Context, namespace string, references []metav1.OwnerReference, depth int,
) (found []Object, failure error) {
	for _, reference := range references {
		if object, isOurs := s.ours[reference.UID]; isOurs {
			found = append(found, object)
		} else if depth > 0 {
			above, err := s.referencesOf(ctx, namespace, reference)
			if err == nil {
				var more []Object
				more, err = s.oursAbove(ctx, namespace, above, depth-1)
				found = append(found, more...)
			}
			failure = errors.Join(failure, err)
		}
	}
	return found, failure
}

func (s *search) referencesOf(ctx context.Context, namespace string, owner metav1.OwnerReference) ([]metav1.OwnerReference, error) {
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	if references, known := s.ownersOf[owner.UID]; known || slices.Contains(s.ends, kind.GroupKind()) {
		return references, nil
	}
	s.ownersOf[owner.UID] = nil
	served, err := s.guard.apiOf(kind)
	if !served.namespaced {
		namespace = ""
	}
	var object *metav1.PartialObjectMetadata
	if err == nil {
		object, err = s.guard.metadata.Resource(served.resource).Namespace(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	}
	switch {
	case err == nil && object.UID == owner.UID:
		s.ownersOf[owner.UID] = object.OwnerReferences
	case ctx.Err() != nil:
		return nil, err
	case client.IgnoreNotFound(err) != nil:
		s.found.incomplete = true // Another team's broken API must not hold up the uninstall.
	}
	return s.ownersOf[owner.UID], nil
}
