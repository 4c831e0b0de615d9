package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/revisor-k8s/revisor/revision"
)

const (
	syncTimeout = 30 * time.Second
	// discoveryLag is how long after a change to its CRD a kind is looked for.
	discoveryLag = 30 * time.Second
)

var errNotServed = errors.New("the cluster does not serve this kind")

// kind is an API that the cluster serves.
type kind struct {
	gvk        schema.GroupVersionKind
	resource   schema.GroupVersionResource
	namespaced bool
}

// kinds finds the APIs of kinds, and keeps one watch on the objects of each.
type kinds struct {
	lifetime  context.Context //nolint:containedctx // Watches outlive the pass that starts them.
	clients   *clients
	inventory *inventory
	wake      func(extension string)

	// surveying is held while every known kind is looked for, once.
	surveying sync.Mutex
	surveyed  bool

	mu      sync.Mutex
	served  map[schema.GroupVersionKind]*kind
	watches map[schema.GroupKind]*kindWatch
	awaited map[schema.GroupKind]*awaitedKind
}

func newKinds(lifetime context.Context, clients *clients, inventory *inventory, wake func(string)) *kinds {
	return &kinds{
		lifetime: lifetime, clients: clients, inventory: inventory, wake: wake,
		served: map[schema.GroupVersionKind]*kind{}, watches: map[schema.GroupKind]*kindWatch{}, awaited: map[schema.GroupKind]*awaitedKind{},
	}
}

// survey watches every kind that a bundle may hold, so that an extension's objects are found even when its revisions are gone.
func (s *kinds) survey(ctx context.Context) error {
	s.surveying.Lock()
	defer s.surveying.Unlock()
	if s.surveyed {
		return nil
	}
	// A group whose server is down is left out, and looked for again if a revision needs it.
	lists, err := s.clients.typed.Discovery().ServerPreferredResources()
	if len(lists) == 0 {
		return fmt.Errorf("discovering the cluster's APIs: %w", err)
	}
	var watches []*kindWatch
	for _, known := range revision.KnownKinds() {
		for _, list := range lists {
			if k := findKind(list, known); k != nil {
				watches = append(watches, s.add(k))
			}
		}
	}
	for _, watch := range watches {
		if err := watch.wait(ctx); err != nil && !errors.Is(err, errNotServed) {
			return err
		}
	}
	s.surveyed = true
	return nil
}

// find returns a kind whose objects are in the inventory. It returns errNotServed if there
// is no such API; the extension is then woken when a CRD for it appears.
func (s *kinds) find(ctx context.Context, extension string, gvk schema.GroupVersionKind) (*kind, error) {
	s.mu.Lock()
	k, awaited := s.served[gvk], s.awaited[gvk.GroupKind()]
	stillMissing := k == nil && awaited != nil && revision.IsOptional(gvk.GroupKind()) && !awaited.mayHaveCome()
	s.mu.Unlock()

	if k == nil && !stillMissing {
		var err error
		if k, err = s.discover(gvk); err != nil {
			return nil, err
		}
	}
	if k == nil {
		s.await(extension, gvk)
		return nil, errNotServed
	}
	return k, s.add(k).wait(ctx)
}

// discover asks the API server for a kind. It is nil if that is not served.
func (s *kinds) discover(gvk schema.GroupVersionKind) (*kind, error) {
	list, err := s.clients.typed.Discovery().ServerResourcesForGroupVersion(gvk.GroupVersion().String())
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("discovering %s: %w", gvk.GroupVersion(), err)
	}
	return findKind(list, gvk.GroupKind()), nil
}

func findKind(list *metav1.APIResourceList, wanted schema.GroupKind) *kind {
	if list == nil {
		return nil
	}
	version, err := schema.ParseGroupVersion(list.GroupVersion)
	at := slices.IndexFunc(list.APIResources, func(resource metav1.APIResource) bool {
		return resource.Kind == wanted.Kind && !strings.Contains(resource.Name, "/")
	})
	if err != nil || version.Group != wanted.Group || at < 0 {
		return nil
	}
	resource := list.APIResources[at]
	return &kind{gvk: version.WithKind(wanted.Kind), resource: version.WithResource(resource.Name), namespaced: resource.Namespaced}
}

func (s *kinds) add(k *kind) *kindWatch {
	s.mu.Lock()
	defer s.mu.Unlock()
	groupKind := k.gvk.GroupKind()
	s.served[k.gvk] = k
	if awaited := s.awaited[groupKind]; awaited != nil {
		awaited.end(s.wake)
		delete(s.awaited, groupKind)
	}
	if s.watches[groupKind] == nil {
		s.watches[groupKind] = s.startWatch(k)
	}
	return s.watches[groupKind]
}

// withdraw forgets a kind whose CRD has been deleted.
func (s *kinds) withdraw(groupKind schema.GroupKind) {
	s.mu.Lock()
	for gvk := range s.served {
		if gvk.GroupKind() == groupKind {
			delete(s.served, gvk)
		}
	}
	if watch := s.watches[groupKind]; watch != nil {
		watch.stop()
		delete(s.watches, groupKind)
	}
	s.mu.Unlock()
	s.inventory.listed(groupKind, nil, "")
}
