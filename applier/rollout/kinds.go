package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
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

	// unwatched is for a single check, which fills the inventory with search.
	unwatched bool
	// surveying is held while every known kind is looked for.
	surveying sync.Mutex
	// begun is true after a survey, and surveyed after one that missed no API group.
	begun    atomic.Bool
	surveyed bool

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

// begin makes sure of a first survey.
func (s *kinds) begin(ctx context.Context) (err error) {
	if !s.begun.Load() {
		_, err = s.survey(ctx)
	}
	return err
}

// survey watches every kind that a bundle may hold, so that an extension's objects are found even when its
// revisions are gone. It returns the API groups that it could not read, and looks for those again when it is next called.
func (s *kinds) survey(ctx context.Context) (unread []v1.ObjectStatus, err error) {
	s.surveying.Lock()
	defer s.surveying.Unlock()
	if s.surveyed {
		return nil, nil
	}
	lists, err := s.clients.typed.Discovery().ServerPreferredResources()
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, fmt.Errorf("discovering the cluster's APIs: %w", err)
	}
	var watches []*kindWatch
	for _, known := range revision.KnownKinds() {
		for _, list := range lists {
			if k := findKind(list, known); k != nil {
				watches = append(watches, s.add(k))
			}
		}
		for version, cause := range failed {
			if version.Group == known.Group {
				unread = append(unread, unreadable(version.String(), cause))
				delete(failed, version)
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	for _, watch := range watches {
		_ = watch.wait(ctx) // It goes on trying, and find has its error for whoever needs the kind.
	}
	s.surveyed = len(unread) == 0
	s.begun.Store(true)
	return unread, nil
}

func unreadable(api string, cause error) v1.ObjectStatus {
	return v1.ObjectStatus{
		ObjectIdentity: v1.ObjectIdentity{Kind: "API", Name: api},
		Message:        fmt.Sprintf("cannot be searched for the extension's objects: %v; bring that API back, or remove it", cause),
	}
}

// search asks the API server for an extension's objects, of which the watches may not have told. It returns where it could not look.
func (s *kinds) search(ctx context.Context, extension string) ([]v1.ObjectStatus, error) {
	unread, err := s.survey(ctx)
	s.mu.Lock()
	served := slices.SortedFunc(maps.Values(s.served), func(a, b *kind) int { return strings.Compare(a.gvk.String(), b.gvk.String()) })
	s.mu.Unlock()
	errs := make([]error, len(served))
	concurrently(len(served), func(i int) {
		list, err := s.clients.list(ctx, served[i], metav1.ListOptions{LabelSelector: labels.Set(v1.OwnerLabels(extension)).String()})
		if errs[i] = err; err == nil {
			errs[i] = meta.EachListItem(list, func(object runtime.Object) error {
				s.inventory.learn(observe(served[i], object.(metav1.Object))) //nolint:forcetypeassert // A list holds only API objects.
				return nil
			})
		}
	})
	for i, cause := range errs {
		if client.IgnoreNotFound(cause) != nil {
			unread = append(unread, unreadable(served[i].resource.GroupResource().String(), cause))
		}
	}
	return unread, err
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
		if !s.unwatched {
			s.await(extension, gvk)
		}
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
		awaited.stop()
		awaited.wakeAll(s.wake)
		delete(s.awaited, groupKind)
	}
	if s.watches[groupKind] == nil && !s.unwatched {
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
