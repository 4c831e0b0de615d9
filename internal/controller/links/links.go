// Package links follows spec.dependsOn in the manager's cache.
package links

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/extension"
)

const byDependency = "spec.dependsOn.name"

// Cached implements extension.Links.
type Cached struct{ cache client.Reader }

// New indexes a cache that has not started.
func New(ctx context.Context, c cache.Cache) (Cached, error) {
	return Cached{c}, c.IndexField(ctx, &v1.ClusterExtension{}, byDependency, dependenciesOf)
}

func dependenciesOf(object client.Object) (names []string) {
	ext, _ := object.(*v1.ClusterExtension)
	for _, on := range ext.Spec.DependsOn {
		names = append(names, on.Name)
	}
	return names
}

// Extension implements extension.Links.
func (c Cached) Extension(ctx context.Context, name string) (*v1.ClusterExtension, error) {
	ext := &v1.ClusterExtension{}
	if err := c.cache.Get(ctx, client.ObjectKey{Name: name}, ext); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return ext, nil
}

// Dependents implements extension.Links. They are sorted, so that a message names the same one each time.
func (c Cached) Dependents(ctx context.Context, name string) ([]v1.ClusterExtension, error) {
	var list v1.ClusterExtensionList
	err := c.cache.List(ctx, &list, client.MatchingFields{byDependency: name})
	slices.SortFunc(list.Items, func(a, b v1.ClusterExtension) int { return strings.Compare(a.Name, b.Name) })
	return list.Items, err
}

// Neighbours is for a watch of extensions. It queues those at the other end of one's links, when that concerns them.
func (c Cached) Neighbours() (client.Object, handler.EventHandler, builder.Predicates) {
	linked := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) (requests []reconcile.Request) {
		for _, name := range dependenciesOf(object) {
			requests = append(requests, queue.Request(name))
		}
		dependents, _ := c.Dependents(ctx, object.GetName()) // This fails only before the start, which queues them all.
		for _, dependent := range dependents {
			requests = append(requests, queue.Request(dependent.Name))
		}
		return requests
	})
	return &v1.ClusterExtension{}, linked, queue.Updates(func(before, after *v1.ClusterExtension) bool {
		return !equality.Semantic.DeepEqual(before.Spec.DependsOn, after.Spec.DependsOn) ||
			before.Annotations[v1.InstalledBundleAnnotation] != after.Annotations[v1.InstalledBundleAnnotation] ||
			extension.LinkStateOf(before) != extension.LinkStateOf(after)
	})
}
