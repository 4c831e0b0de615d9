package rollout

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/revisor-k8s/revisor/internal/kube"
)

// inventory holds every object with owner labels. Both watches and the replies to our own
// requests feed it, so that a pass never acts on a state older than its own last write.
type inventory struct {
	wake func(extension string)

	mu      sync.RWMutex
	objects map[objectID]*live
	byOwner map[string]map[objectID]*live
	// bySharer holds the ClusterRoles that each extension needs without owning them.
	bySharer map[string]map[objectID]*live
	// routes holds Services and Deployments under their routeKeys.
	routes map[string]map[objectID]*live
	// watched is how far each kind's watch has come.
	watched map[schema.GroupKind]string
}

func newInventory(wake func(string)) *inventory {
	return &inventory{
		wake: wake, objects: map[objectID]*live{}, byOwner: map[string]map[objectID]*live{}, bySharer: map[string]map[objectID]*live{},
		routes: map[string]map[objectID]*live{}, watched: map[schema.GroupKind]string{},
	}
}

func (v *inventory) get(id objectID) *live {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.objects[id]
}

func (v *inventory) ownedBy(extension string) []*live {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.Collect(maps.Values(v.byOwner[extension]))
}

func (v *inventory) sharedWith(extension string) []*live {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.Collect(maps.Values(v.bySharer[extension]))
}

// learn takes an object from a reply, or a known one with more learnt about it. It returns the newest state known.
func (v *inventory) learn(object *live) *live {
	v.mu.Lock()
	defer v.mu.Unlock()
	known := v.objects[object.id]
	switch {
	case known != nil && kube.IsOlder(object.resourceVersion, known.resourceVersion):
		newer := *known
		newer.inherit(object)
		object = &newer
	case object.owner == "", known == nil && !kube.IsOlder(v.watched[object.id.kind], object.resourceVersion):
		return object // The watch would never report its end, or has done so already.
	default:
		object.inherit(known)
	}
	v.put(known, object)
	return object
}

// changed takes an object from a watch.
func (v *inventory) changed(object *live) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.watched[object.id.kind] = object.resourceVersion
	v.merge(object)
}

// deleted takes from a watch an object that is gone, or has lost its labels.
func (v *inventory) deleted(object *live) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.watched[object.id.kind] = object.resourceVersion
	if known := v.objects[object.id]; known != nil && !kube.IsOlder(object.resourceVersion, known.resourceVersion) {
		v.drop(known)
	}
}

// listed takes all objects of a kind as they were at a resource version.
func (v *inventory) listed(kind schema.GroupKind, objects []*live, resourceVersion string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.watched[kind] = resourceVersion
	present := make(map[objectID]bool, len(objects))
	for _, object := range objects {
		present[object.id] = true
		v.merge(object)
	}
	for id, known := range v.objects {
		if id.kind == kind && !present[id] && (resourceVersion == "" || !kube.IsOlder(resourceVersion, known.resourceVersion)) {
			v.drop(known)
		}
	}
}

func (v *inventory) merge(object *live) {
	known := v.objects[object.id]
	if known != nil && kube.IsOlder(object.resourceVersion, known.resourceVersion) {
		return
	}
	object.inherit(known)
	v.put(known, object)
	if known == nil || !object.looksLike(known) {
		v.wake(object.owner)
	}
}

func (v *inventory) drop(known *live) {
	v.put(known, nil)
	v.wake(known.owner)
}

// put replaces one state with another. Either may be nil.
func (v *inventory) put(old, next *live) {
	if old != nil {
		delete(v.objects, old.id)
		unindex(v.byOwner, old.owner, old.id)
		for _, key := range routeKeys(old) {
			unindex(v.routes, key, old.id)
		}
	}
	if next != nil {
		v.objects[next.id] = next
		index(v.byOwner, next.owner, next)
		for _, key := range routeKeys(next) {
			index(v.routes, key, next)
		}
	}
	if old != nil && next != nil && old.owner != next.owner {
		v.wake(old.owner)
		v.wake(next.owner)
	}
	for _, sharer := range sharers(old) {
		unindex(v.bySharer, sharer, old.id)
		if next == nil || !next.looksLike(old) {
			v.wake(sharer)
		}
	}
	for _, sharer := range sharers(next) {
		index(v.bySharer, sharer, next)
	}
	if old == nil || next == nil || !maps.Equal(old.podLabels, next.podLabels) {
		v.wakeServicesOf(old)
		v.wakeServicesOf(next)
	}
}

func (v *inventory) wakeServicesOf(workload *live) {
	if workload == nil || workload.id.kind != deploymentKind {
		return
	}
	for _, service := range v.routes[workload.id.namespace] {
		if selectsForeign(service, workload) {
			v.wake(service.owner)
		}
	}
}

func index(by map[string]map[objectID]*live, key string, object *live) {
	if by[key] == nil {
		by[key] = map[objectID]*live{}
	}
	by[key][object.id] = object
}

func unindex(by map[string]map[objectID]*live, key string, id objectID) {
	delete(by[key], id)
	if len(by[key]) == 0 {
		delete(by, key)
	}
}
