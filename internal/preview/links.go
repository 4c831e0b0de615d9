package preview

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/access"
)

// links implements extension.Links for the cluster as some manifests would leave it.
type links struct {
	cluster access.Client
	// planned has the extensions that the manifests change, and nil for each that they delete.
	planned map[string]*v1.ClusterExtension
}

func (e Env) links() links { return links{e.Cluster, e.planned} }

// plannedExtensions gives each edited extension a status that is out of date, as it will have once it is applied.
func plannedExtensions(items []*Item) map[string]*v1.ClusterExtension {
	planned := map[string]*v1.ClusterExtension{}
	for _, item := range items {
		switch {
		case item.Kind != v1.ClusterExtensionKind || item.Error != "":
		case item.Deleted:
			planned[item.Name] = nil
		case item.Changed:
			_, applied := sides[v1.ClusterExtension](item)
			edited := applied.DeepCopy()
			edited.Status.Conditions = nil
			planned[item.Name] = edited
		}
	}
	return planned
}

func (l links) Extension(ctx context.Context, name string) (*v1.ClusterExtension, error) {
	if planned, isPlanned := l.planned[name]; isPlanned {
		return planned, nil
	}
	live := &v1.ClusterExtension{}
	if err := l.cluster.Get(ctx, client.ObjectKey{Name: name}, live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if live.Status.Hold(v1.GateDependsOn) != nil && len(l.planned) > 0 {
		live.Status.Conditions = nil // The manifests may widen the range that holds it. If not, its own plan says so.
	}
	return live, nil
}

// Dependents leaves out the new extensions, which hold nothing up before they run.
func (l links) Dependents(ctx context.Context, name string) (dependents []v1.ClusterExtension, _ error) {
	visible, _, err := l.cluster.Extensions(ctx)
	for _, other := range visible {
		if planned, isPlanned := l.planned[other.Name]; isPlanned && planned == nil {
			continue
		} else if isPlanned {
			other.Spec = planned.Spec
		}
		if slices.ContainsFunc(other.Spec.DependsOn, func(on v1.Dependency) bool { return on.Name == name }) {
			dependents = append(dependents, other)
		}
	}
	return dependents, err
}
