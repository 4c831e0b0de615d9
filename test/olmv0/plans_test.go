package olmv0

import (
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	rbacv1 "k8s.io/api/rbac/v1"
)

func TestRolesHaveOLMv0sNames(t *testing.T) {
	owner := &csv{ObjectMeta: named("ops", "demo.v1.0.0")}
	permission := v1alpha1.StrategyDeploymentPermissions{
		ServiceAccountName: "demo", Rules: []rbacv1.PolicyRule{{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"pods"}}},
	}
	if got := roleName(owner, permission); got != "demo.v1.0.0-demo-cloNnvZNHay1hoEwVy0S86uBCMy1UbYq5Eplne" {
		t.Errorf("the Role is %s", got)
	}
	if got := clusterRoleName(owner, permission); got != "demo.v1.0.0-bKFnCpbNeXFYl88jedTPUN6iF6EBd4Zn0WhMwh" {
		t.Errorf("the ClusterRole is %s", got)
	}
}
