package bundle

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// OperatorConditionVariable tells an operator the name of its OperatorCondition.
const OperatorConditionVariable = "OPERATOR_CONDITION_NAME"

// RecordKinds returns, sorted, the kinds of OLMv0's records that the bundle's rules name. Its operator may need those.
func (b *Bundle) RecordKinds() []string {
	rules := b.CSV.rules()
	for _, object := range b.Objects {
		var role rbacv1.Role
		if (object.Kind == "Role" || object.Kind == "ClusterRole") && json.Unmarshal(object.JSON, &role) == nil {
			rules = append(rules, role.Rules...)
		}
	}
	named := resourcesIn(v1alpha1.GroupName, rules)
	inAnyGroup := resourcesIn(rbacv1.APIGroupAll, rules) // A rule for everything in every group names nothing.
	records := []string{v1alpha1.ClusterServiceVersionKind, v1alpha1.InstallPlanKind, v1alpha1.SubscriptionKind}
	return slices.DeleteFunc(records, func(kind string) bool {
		resource := strings.ToLower(kind) + "s"
		return !named.HasAny(resource, rbacv1.ResourceAll) && !inAnyGroup.Has(resource)
	})
}

// usesOperatorCondition goes by the only signs that a bundle can give: it names the variable, or asks for rights to the
// kind. An operator that may need OLMv0's records could take the variable to mean that it has them, so it must name it.
func (b *Bundle) usesOperatorCondition() bool {
	deployments := encode(b.CSV.Spec.Install.StrategySpec.DeploymentSpecs)
	return bytes.Contains(deployments, []byte(OperatorConditionVariable)) ||
		resourcesIn(v1alpha1.GroupName, b.CSV.rules()).Has("operatorconditions") && len(b.RecordKinds()) == 0
}

func (c *CSV) rules() (rules []rbacv1.PolicyRule) {
	strategy := c.Spec.Install.StrategySpec
	for _, permission := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
		rules = append(rules, permission.Rules...)
	}
	return rules
}

// resourcesIn returns what rules name in an API group. A subresource counts as its resource.
func resourcesIn(group string, rules []rbacv1.PolicyRule) sets.Set[string] {
	named := sets.New[string]()
	for _, rule := range rules {
		for _, resource := range rule.Resources {
			if whole, _, _ := strings.Cut(resource, "/"); slices.Contains(rule.APIGroups, group) {
				named.Insert(whole)
			}
		}
	}
	return named
}
