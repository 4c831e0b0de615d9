package inventory

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/revisor-k8s/revisor/internal/kube"
)

// store holds every object with owner labels. Both watches and the replies to our own
// requests feed it, so that a pass never acts on a state older than its own last write.
type store struct {
	wake func(extension string)

	mu      sync.RWMutex
	objects map[ID]*Object
	// index has each object under each of its keys.
	index map[string]map[ID]*Object
	// watched is how far each kind's watch has come.
	watched map[schema.GroupKind]string
}

func newStore(wake func(string)) *store {
	return &store{
		wake: wake, objects: map[ID]*Object{}, index: map[string]map[ID]*Object{}, watched: map[schema.GroupKind]string{},
	}
}

// keysOf files an object under its owner and its sharers, a Service under its namespace, and a workload under each
// label of its pods. So a pass need not try a Service against a thousand Deployments.
func keysOf(object *Object) []string {
	keys := []string{"owner " + object.Owner}
	for _, sharer := range object.Sharers() {
		keys = append(keys, "sharer "+sharer)
	}
	if object.Kind == kube.Service && len(object.Selector) > 0 {
		keys = append(keys, "services "+object.Namespace)
	}
	if object.IsWorkload() {
		for name, value := range object.PodLabels {
			keys = append(keys, labelKey(object.Namespace, name, value))
		}
	}
	return keys
}

func labelKey(namespace, name, value string) string {
	return "pods " + namespace + " " + name + "=" + value
}

// Get returns nil for an object that is not known.
func (s *store) Get(id ID) *Object {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.objects[id]
}

// OwnedBy returns an extension's objects of these kinds, or of all if there is none.
func (s *store) OwnedBy(extension string, kinds ...schema.GroupKind) []*Object {
	return slices.DeleteFunc(s.lookUp("owner "+extension), func(object *Object) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, object.Kind)
	})
}

// UsedBy returns an extension's objects, and the ClusterRoles that it needs without owning them.
func (s *store) UsedBy(extension string) []*Object {
	return append(s.OwnedBy(extension), s.lookUp("sharer "+extension)...)
}

func (s *store) lookUp(key string) []*Object {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.index[key]))
}

// ForeignTargets returns other extensions' workloads whose pods a Service selects.
func (s *store) ForeignTargets(service *Object) []*Object {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var fewest map[ID]*Object
	for name, value := range service.Selector {
		labelled := s.index[labelKey(service.Namespace, name, value)]
		if len(labelled) == 0 {
			return nil
		}
		if fewest == nil || len(labelled) < len(fewest) {
			fewest = labelled
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(fewest)), func(workload *Object) bool {
		return !selectsForeign(service, workload)
	})
}

func selectsForeign(service, workload *Object) bool {
	return service.Owner != workload.Owner && Selects(service.Selector, workload.PodLabels)
}

// Selects reports whether a Service's selector matches a pod's labels. An empty one matches none.
func Selects(selector, pod labels.Set) bool {
	return len(selector) > 0 && labels.ValidatedSetSelector(selector).Matches(pod)
}

// Learn takes an object from a reply, or a known one with more learnt about it. It returns the newest state known.
func (s *store) Learn(object *Object) *Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.objects[object.ID]
	switch {
	case known != nil && kube.IsOlder(object.ResourceVersion, known.ResourceVersion):
		newer := *known
		newer.inherit(object)
		object = &newer
	case object.Owner == "", known == nil && !kube.IsOlder(s.watched[object.Kind], object.ResourceVersion):
		return object // The watch would never report its end, or has done so already.
	default:
		object.inherit(known)
	}
	s.put(known, object)
	return object
}

// LearnDeleting returns the object as one that is being deleted, so that no pass deletes it again.
func (s *store) LearnDeleting(object *Object) *Object {
	deleting := *object
	deleting.Deleting = true
	s.Learn(&deleting)
	return &deleting
}

// changed takes an object from a watch.
func (s *store) changed(object *Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watched[object.Kind] = object.ResourceVersion
	s.merge(object)
}

// deleted takes from a watch an object that is gone, or has lost its labels.
func (s *store) deleted(object *Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watched[object.Kind] = object.ResourceVersion
	if known := s.objects[object.ID]; known != nil && !kube.IsOlder(object.ResourceVersion, known.ResourceVersion) {
		s.put(known, nil)
	}
}

// listed takes all objects of a kind as they were at a resource version.
func (s *store) listed(kind schema.GroupKind, objects []*Object, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watched[kind] = version
	present := make(map[ID]bool, len(objects))
	for _, object := range objects {
		present[object.ID] = true
		s.merge(object)
	}
	for id, known := range s.objects {
		if id.Kind == kind && !present[id] && (version == "" || !kube.IsOlder(version, known.ResourceVersion)) {
			s.put(known, nil)
		}
	}
}

func (s *store) merge(object *Object) {
	known := s.objects[object.ID]
	if known != nil && kube.IsOlder(object.ResourceVersion, known.ResourceVersion) {
		return
	}
	object.inherit(known)
	s.put(known, object)
	if known == nil || !object.looksLike(known) {
		s.wake(object.Owner)
	}
}

// put replaces one state with another, and wakes the extensions that would not learn of it otherwise.
// Either may be nil.
func (s *store) put(old, next *Object) {
	if old != nil {
		delete(s.objects, old.ID)
		for _, key := range keysOf(old) {
			delete(s.index[key], old.ID)
			if len(s.index[key]) == 0 {
				delete(s.index, key)
			}
		}
	}
	if next != nil {
		s.objects[next.ID] = next
		for _, key := range keysOf(next) {
			if s.index[key] == nil {
				s.index[key] = map[ID]*Object{}
			}
			s.index[key][next.ID] = next
		}
	}
	if old != nil && next == nil {
		s.wake(old.Owner)
	} else if old != nil && old.Owner != next.Owner {
		s.wake(old.Owner)
		s.wake(next.Owner)
	}
	if old != nil && old.Kind == kube.ClusterRole && (next == nil || !next.looksLike(old)) {
		for _, sharer := range old.Sharers() {
			s.wake(sharer)
		}
	}
	if old == nil || next == nil || !maps.Equal(old.PodLabels, next.PodLabels) {
		s.wakeServicesOf(old)
		s.wakeServicesOf(next)
	}
}

func (s *store) wakeServicesOf(workload *Object) {
	if workload == nil || !workload.IsWorkload() {
		return
	}
	for _, service := range s.index["services "+workload.Namespace] {
		if selectsForeign(service, workload) {
			s.wake(service.Owner)
		}
	}
}
