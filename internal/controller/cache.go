package controller

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/revision"
)

const ownerIndex = "owner"

// indexRevisions returns a Lister that reads the cache.
func indexRevisions(ctx context.Context, c cache.Cache) (applier.Lister, error) {
	err := c.IndexField(ctx, &v1.ClusterExtensionRevision{}, ownerIndex, func(object client.Object) []string {
		return []string{object.GetLabels()[v1.OwnerNameLabel]}
	})
	return func(ctx context.Context, extension string) (revision.History, error) {
		var list v1.ClusterExtensionRevisionList
		err := c.List(ctx, &list, client.MatchingFields{ownerIndex: extension})
		return revision.NewHistory(list.Items), err
	}, err
}

// slimRevision drops from a cached revision what no controller reads: the inline objects of an archived one.
func slimRevision(object any) (any, error) {
	if rev, ok := object.(*v1.ClusterExtensionRevision); ok {
		rev.ManagedFields = nil
		if revision.IsArchived(rev) {
			for i := range rev.Spec.Phases {
				phase := &rev.Spec.Phases[i]
				phase.Objects = slices.Clone(slices.DeleteFunc(phase.Objects, func(entry v1.PhaseObject) bool { return entry.Ref == nil }))
			}
		}
	}
	return object, nil
}

// keepName drops from cached metadata what can be as large as the object.
func keepName(object any) (any, error) {
	if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
		partial.Annotations, partial.ManagedFields = nil, nil
	}
	return object, nil
}
