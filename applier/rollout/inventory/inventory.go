// Package inventory knows the live objects of all extensions. It finds the API of each kind, keeps one watch on it,
// and reduces each object to the little that a rollout needs.
package inventory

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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/concurrently"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	syncTimeout = 30 * time.Second
	// discoveryLag is how long after a change to its CRD a kind is looked for.
	discoveryLag = 30 * time.Second
	// concurrentRequests bounds the requests that one extension has under way.
	concurrentRequests = 8
)

// ErrNotServed means that the cluster has no API for a kind.
var ErrNotServed = errors.New("the cluster does not serve this kind")

// Inventory is safe for concurrent use.
type Inventory struct {
	*kube.Clients
	*store
	lifetime context.Context //nolint:containedctx // Watches outlive the pass that starts them.
	// Unwatched opens no watch. It is for a command, which fills the inventory with Search.
	Unwatched bool

	// surveying is held while every known kind is looked for.
	surveying sync.Mutex
	// begun is true after a survey, and surveyed after one that missed no API group.
	begun    atomic.Bool
	surveyed bool
	sweep    sweep

	mu      sync.Mutex
	served  map[schema.GroupVersionKind]*kube.API
	watches map[schema.GroupKind]*kindWatch
	awaited map[schema.GroupKind]*awaitedKind
}

// New returns an Inventory whose watches last as long as ctx. It calls wake when an extension's objects change.
func New(ctx context.Context, clients *kube.Clients, wake func(extension string)) *Inventory {
	return &Inventory{
		Clients: clients, store: newStore(wake), lifetime: ctx, served: map[schema.GroupVersionKind]*kube.API{},
		watches: map[schema.GroupKind]*kindWatch{}, awaited: map[schema.GroupKind]*awaitedKind{},
		sweep: sweep{listed: map[schema.GroupKind]bool{}},
	}
}

// Begin makes sure of a first Survey.
func (v *Inventory) Begin(ctx context.Context) (err error) {
	if !v.begun.Load() {
		_, err = v.Survey(ctx)
	}
	return err
}

// surveyedKinds are those that an OLM bundle may hold, and every workload.
var surveyedKinds = append(revision.KnownKinds(), kube.DaemonSet)

func isSurveyed(kind schema.GroupKind) bool { return slices.Contains(surveyedKinds, kind) }

// Survey watches each of the surveyedKinds, so that an extension's objects are found even when its revisions
// are gone. It returns the API groups that it could not read, and looks for those again when it is next called.
func (v *Inventory) Survey(ctx context.Context) (unread []v1.ObjectStatus, err error) {
	v.surveying.Lock()
	defer v.surveying.Unlock()
	if v.surveyed {
		return nil, nil
	}
	lists, err := v.Typed.Discovery().ServerPreferredResources()
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, fmt.Errorf("discovering the cluster's APIs: %w", err)
	}
	var watches []*kindWatch
	for _, known := range surveyedKinds {
		for _, list := range lists {
			version, _ := schema.ParseGroupVersion(list.GroupVersion) // The API server wrote it.
			if api, err := kube.FindAPI(list, version.WithKind(known.Kind)); err == nil && version.Group == known.Group {
				watches = append(watches, v.add(api))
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
		_ = watch.wait(ctx) // It goes on trying, and Find has its error for whoever needs the kind.
	}
	v.surveyed = len(unread) == 0
	v.begun.Store(true)
	return unread, nil
}

func unreadable(api string, cause error) v1.ObjectStatus {
	message := fmt.Sprintf("cannot be searched for the extension's objects: %v; bring that API back, or remove it", cause)
	return v1.ObjectStatus{ObjectIdentity: v1.ObjectIdentity{Kind: "API", Name: api}, Message: message}
}

// Search asks the API server for an extension's objects, of which the watches may not have told.
// It returns where it could not look.
func (v *Inventory) Search(ctx context.Context, extension string) ([]v1.ObjectStatus, error) {
	unread, err := v.Survey(ctx)
	v.mu.Lock()
	served := slices.SortedFunc(maps.Values(v.served), func(a, b *kube.API) int {
		return strings.Compare(a.Kind.String(), b.Kind.String())
	})
	v.mu.Unlock()
	served = slices.DeleteFunc(served, func(api *kube.API) bool {
		kind := api.Kind.GroupKind() // Another extension's API may be down.
		return !v.Unwatched && !isSurveyed(kind) && len(v.OwnedBy(extension, kind)) == 0
	})
	errs := Concurrently(served, func(api *kube.API) error {
		list, err := v.list(ctx, api, metav1.ListOptions{LabelSelector: labels.Set(v1.OwnerLabels(extension)).String()})
		if err != nil {
			return client.IgnoreNotFound(err)
		}
		return meta.EachListItem(list, func(object runtime.Object) error {
			v.Learn(observeItem(api, object))
			return nil
		})
	})
	for i, cause := range errs {
		if cause != nil {
			unread = append(unread, unreadable(served[i].Resource.GroupResource().String(), cause))
		}
	}
	return unread, err
}

// Concurrently calls do for each input, a few at a time, and returns the results in the same order.
func Concurrently[In, Out any](inputs []In, do func(In) Out) []Out {
	return concurrently.Map(concurrentRequests, inputs, do)
}

// Find returns the API of a kind, once its objects are in the inventory.
// After ErrNotServed, the extension is woken when a CRD for the kind appears.
func (v *Inventory) Find(ctx context.Context, extension string, kind schema.GroupVersionKind) (_ *kube.API, err error) {
	v.mu.Lock()
	api, awaited := v.served[kind], v.awaited[kind.GroupKind()]
	stillMissing := awaited != nil && revision.IsOptional(kind.GroupKind()) && !awaited.mayHaveCome()
	v.mu.Unlock()

	if api == nil && !stillMissing {
		api, err = kube.Discover(v.Typed.Discovery(), kind)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	if api != nil {
		return api, v.add(api).wait(ctx)
	}
	if !v.Unwatched {
		v.await(extension, kind)
	}
	return nil, ErrNotServed
}

// Serve takes note of an API that the caller has discovered, which Find may still take for missing.
func (v *Inventory) Serve(api *kube.API) { v.add(api) }

func (v *Inventory) add(api *kube.API) *kindWatch {
	v.mu.Lock()
	defer v.mu.Unlock()
	kind := api.Kind.GroupKind()
	v.served[api.Kind] = api
	if awaited := v.awaited[kind]; awaited != nil {
		awaited.stop()
		awaited.wakeAll(v.wake)
		delete(v.awaited, kind)
	}
	if v.watches[kind] == nil && !v.Unwatched {
		v.watches[kind] = v.startWatch(api)
	}
	return v.watches[kind]
}

// withdraw forgets a kind whose CRD has been deleted.
func (v *Inventory) withdraw(kind schema.GroupKind) {
	v.mu.Lock()
	maps.DeleteFunc(v.served, func(served schema.GroupVersionKind, _ *kube.API) bool { return served.GroupKind() == kind })
	if watch := v.watches[kind]; watch != nil {
		watch.stop()
		delete(v.watches, kind)
	}
	v.mu.Unlock()
	v.listed(kind, nil, "")
}

// awaitedKind is a kind that the cluster lacks. A watch on its CRD saves asking for it over and over.
type awaitedKind struct {
	waiting    map[string]bool
	crdChanged time.Time
	stop       context.CancelFunc
}

func (a *awaitedKind) mayHaveCome() bool { return time.Since(a.crdChanged) < discoveryLag }

func (a *awaitedKind) wakeAll(wake func(string)) {
	for extension := range a.waiting {
		wake(extension)
	}
}

func (v *Inventory) await(extension string, kind schema.GroupVersionKind) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if awaited := v.awaited[kind.GroupKind()]; awaited != nil {
		awaited.waiting[extension] = true
		return
	}
	ctx, stop := context.WithCancel(v.lifetime)
	awaited := &awaitedKind{waiting: map[string]bool{extension: true}, stop: stop}
	v.awaited[kind.GroupKind()] = awaited

	// The guess is right for every optional kind. A missing kind that is required is retried anyway.
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	named := fields.OneTermEqualSelector(metav1.ObjectNameField, plural.GroupResource().String()).String()
	kube.Watch(ctx, v.Metadata, kube.CRDs.Resource, "", named, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		awaited.crdChanged = time.Now()
		awaited.wakeAll(v.wake)
	})
}

// IsImminent reports whether a missing kind's CRD has just changed, so that discovery is worth asking again soon.
func (v *Inventory) IsImminent(kind schema.GroupKind) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.awaited[kind] != nil && v.awaited[kind].mayHaveCome()
}

// Forget ends an extension's wait for missing kinds.
func (v *Inventory) Forget(extension string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for kind, awaited := range v.awaited {
		delete(awaited.waiting, extension)
		if len(awaited.waiting) == 0 {
			awaited.stop()
			delete(v.awaited, kind)
		}
	}
}

// Fetch reads an object from the API server, and learns it. It is nil if there is none.
func (v *Inventory) Fetch(ctx context.Context, api *kube.API, id ID) (_ *Object, err error) {
	var object metav1.Object
	if NeedsBody(api) {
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
func (v *Inventory) Body(ctx context.Context, o *Object) (*unstructured.Unstructured, error) {
	body, err := v.Dynamic.Resource(o.API.Resource).Namespace(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
	return body, o.stillIs(body, err)
}

// CRDWithoutSchemas is Body for a CRD. The schemas are nearly all of one, and slow to encode as JSON.
func (v *Inventory) CRDWithoutSchemas(ctx context.Context, o *Object) (*unstructured.Unstructured, error) {
	crd, err := v.CRDs.Get(ctx, o.Name, metav1.GetOptions{})
	if err := o.stillIs(crd, err); err != nil {
		return nil, err
	}
	for i := range crd.Spec.Versions {
		crd.Spec.Versions[i].Schema = nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(crd)
	return &unstructured.Unstructured{Object: content}, err
}

// stillIs turns the outcome of a read into a conflict if it shows that the object has gone.
func (o *Object) stillIs(read metav1.Object, err error) error {
	if apierrors.IsNotFound(err) || err == nil && read.GetUID() != o.UID {
		return apierrors.NewConflict(o.API.Resource.GroupResource(), o.Name, errors.New("it has been deleted"))
	}
	return err
}

func (v *Inventory) list(ctx context.Context, api *kube.API, options metav1.ListOptions) (runtime.Object, error) {
	if NeedsBody(api) {
		return v.Dynamic.Resource(api.Resource).List(ctx, options)
	}
	return v.Metadata.Resource(api.Resource).List(ctx, options)
}
