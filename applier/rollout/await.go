package rollout

import (
	"context"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/revisor-k8s/revisor/internal/kube"
)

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

func (s *kinds) await(extension string, gvk schema.GroupVersionKind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if awaited := s.awaited[gvk.GroupKind()]; awaited != nil {
		awaited.waiting[extension] = true
		return
	}
	ctx, stop := context.WithCancel(s.lifetime)
	awaited := &awaitedKind{waiting: map[string]bool{extension: true}, stop: stop}
	s.awaited[gvk.GroupKind()] = awaited

	// The guess is right for every optional kind. A missing kind that is required is retried anyway.
	plural, _ := meta.UnsafeGuessKindToResource(gvk)
	named := fields.OneTermEqualSelector(metav1.ObjectNameField, plural.GroupResource().String()).String()
	kube.Watch(ctx, s.clients.metadata, apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"), "", named, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		awaited.crdChanged = time.Now()
		awaited.wakeAll(s.wake)
	})
}

// isImminent reports whether a kind's CRD has just changed, so that discovery is worth asking again soon.
func (s *kinds) isImminent(groupKind schema.GroupKind) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	awaited := s.awaited[groupKind]
	return awaited != nil && awaited.mayHaveCome()
}

func (s *kinds) stopWaiting(extension string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for groupKind, awaited := range s.awaited {
		delete(awaited.waiting, extension)
		if len(awaited.waiting) == 0 {
			awaited.stop()
			delete(s.awaited, groupKind)
		}
	}
}
