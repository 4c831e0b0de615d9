package olmv0

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/kube"
)

// syncConditions keeps an OperatorCondition for each CSV, frozen or not, and a Role for each OperatorCondition, whoever made it.
func (o *OLM) syncConditions(ctx context.Context) error {
	originals, _, err := o.listCSVs(ctx)
	for _, owner := range originals {
		if owner.DeletionTimestamp == nil {
			err = errors.Join(err, o.putCondition(ctx, owner))
		}
	}
	var conditions operatorsv2.OperatorConditionList
	err = errors.Join(err, o.olm.List(ctx, &conditions))
	for _, condition := range conditions.Items {
		rules := []rbacv1.PolicyRule{{
			Verbs: []string{"get", "update", "patch"}, APIGroups: []string{operatorsv2.GroupVersion.Group}, Resources: []string{"operatorconditions"}, ResourceNames: []string{condition.Name},
		}}
		err = errors.Join(err, grant(ctx, o.olm, named(condition.Namespace, condition.Name), rules, accounts(condition.Namespace, condition.Spec.ServiceAccounts...), func(object metav1.Object) {
			label(object, managed)
			object.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(&condition, operatorsv2.GroupVersion.WithKind("OperatorCondition"))})
		}))
	}
	return err
}

func (o *OLM) putCondition(ctx context.Context, owner *csv) (err error) {
	var deployments, names []string
	for _, entry := range owner.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		deployments, names = append(deployments, entry.Name), append(names, cmp.Or(entry.Spec.Template.Spec.ServiceAccountName, "default"))
		var live appsv1.Deployment
		if o.olm.Get(ctx, client.ObjectKey{Namespace: owner.Namespace, Name: entry.Name}, &live) == nil && isOwnedBy(&live, owner) {
			err = errors.Join(err, kube.Edit(ctx, o.olm, &live, func() {
				for i := range live.Spec.Template.Spec.Containers {
					if env := &live.Spec.Template.Spec.Containers[i].Env; !slices.ContainsFunc(*env, func(v corev1.EnvVar) bool { return v.Name == conditionVariable }) {
						*env = append(*env, corev1.EnvVar{Name: conditionVariable, Value: owner.Name})
					}
				}
			}))
		}
	}
	condition := &operatorsv2.OperatorCondition{ObjectMeta: named(owner.Namespace, owner.Name)}
	return errors.Join(err, put(ctx, o.olm, condition, func() {
		label(condition, managed)
		condition.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.ClusterServiceVersionKind))}
		condition.Spec.Deployments, condition.Spec.ServiceAccounts = deployments, names
	}))
}
