package store

import (
	"maps"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// index knows which Secrets each extension has, from a watch and from our own writes, which the watch lags.
type index struct {
	mu          sync.Mutex
	byExtension map[string]map[string]entry
}

type entry struct {
	uid             types.UID
	resourceVersion string
	writer          types.UID
	created         time.Time
	// verified is set on a first part, and covers the others.
	verified bool
}

// Observe tells the Store of a Secret with its Label that was added or changed.
func (s *Store) Observe(secret metav1.Object) { s.index.observe(secret) }

// ObserveDeletion tells the Store of a Secret with its Label that was deleted.
func (s *Store) ObserveDeletion(secret metav1.Object) {
	s.index.forget(secret.GetLabels()[v1.OwnerNameLabel], secret.GetName(), secret.GetUID())
}

// firstPart returns the name of the first part of the content that a Secret belongs to.
func firstPart(name string) string {
	// Extension names may hold dots too, but only before the last hyphen.
	if dot := strings.LastIndex(name, "."); dot > strings.LastIndex(name, "-") {
		return name[:dot]
	}
	return name
}

func (x *index) observe(secret metav1.Object) {
	x.mu.Lock()
	defer x.mu.Unlock()
	extension, name := secret.GetLabels()[v1.OwnerNameLabel], secret.GetName()
	if known, ok := x.byExtension[extension][name]; ok && !kube.IsOlder(known.resourceVersion, secret.GetResourceVersion()) {
		return
	}
	if x.byExtension == nil {
		x.byExtension = map[string]map[string]entry{}
	}
	if x.byExtension[extension] == nil {
		x.byExtension[extension] = map[string]entry{}
	}
	x.byExtension[extension][name] = entry{
		uid: secret.GetUID(), resourceVersion: secret.GetResourceVersion(),
		writer: types.UID(secret.GetAnnotations()[writerAnnotation]), created: secret.GetCreationTimestamp().Time,
	}
	x.setVerified(extension, firstPart(name), false)
}

func (x *index) forget(extension, name string, uid types.UID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byExtension[extension][name].uid != uid {
		return
	}
	delete(x.byExtension[extension], name)
	x.setVerified(extension, firstPart(name), false)
	if len(x.byExtension[extension]) == 0 {
		delete(x.byExtension, extension)
	}
}

func (x *index) markVerified(extension, name string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.setVerified(extension, name, true)
}

func (x *index) setVerified(extension, name string, verified bool) {
	if known, ok := x.byExtension[extension][name]; ok {
		known.verified = verified
		x.byExtension[extension][name] = known
	}
}

func (x *index) has(extension, name string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	_, known := x.byExtension[extension][name]
	return known
}

func (x *index) isVerified(extension, name string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.byExtension[extension][name].verified
}

func (x *index) entries(extension string) map[string]entry {
	x.mu.Lock()
	defer x.mu.Unlock()
	return maps.Clone(x.byExtension[extension])
}
