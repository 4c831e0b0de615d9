package rollout

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// withoutFeeders leaves out of a batch of deletions the ClusterRoles that another of it aggregates. When a feeder goes,
// Kubernetes applies the new rules to the aggregated role, which would create that again if it had just been deleted.
func (r remover) withoutFeeders(ctx context.Context, batch []*inventory.Object) []*inventory.Object {
	objects := filter(batch, func(object *inventory.Object) bool { return object.Kind == kube.ClusterRole })
	if !slices.ContainsFunc(objects, func(role *inventory.Object) bool { return role.Fields.Has("aggregationRule") }) {
		return batch
	}
	var roles []rbacv1.ClusterRole
	for _, object := range objects {
		if body, err := r.inventory.Body(ctx, object); err == nil { // Its deletion reports an error that lasts.
			role, _ := kube.As[rbacv1.ClusterRole](body) // The API server has accepted it.
			roles = append(roles, role)
		}
	}
	feeders := feedersAmong(roles)
	return filter(batch, func(object *inventory.Object) bool {
		return object.Kind != kube.ClusterRole || !slices.Contains(feeders, object.Name)
	})
}

// feedersAmong names the roles that another of them aggregates. If all do, they form a ring and none can go first.
func feedersAmong(roles []rbacv1.ClusterRole) (names []string) {
	for _, feeder := range roles {
		if slices.ContainsFunc(roles, func(role rbacv1.ClusterRole) bool { return aggregates(role, feeder) }) {
			names = append(names, feeder.Name)
		}
	}
	if len(names) == len(roles) {
		return nil
	}
	return names
}

func aggregates(role, feeder rbacv1.ClusterRole) bool {
	if role.AggregationRule == nil || role.Name == feeder.Name {
		return false
	}
	return slices.ContainsFunc(role.AggregationRule.ClusterRoleSelectors, func(given metav1.LabelSelector) bool {
		selector, err := metav1.LabelSelectorAsSelector(&given)
		return err == nil && selector.Matches(labels.Set(feeder.Labels))
	})
}
