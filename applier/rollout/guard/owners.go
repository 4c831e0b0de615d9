package guard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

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
		_, err := r.guard.patch(ctx, as, dependent.Object, fields{"metadata": {"ownerReferences": others}})
		if client.IgnoreNotFound(err) != nil {
			return false, fmt.Errorf("sparing %s: %w", dependent.ObjectIdentity, err)
		}
	}
	return !found.incomplete, nil
}
