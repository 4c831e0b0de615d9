package render

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

// OperatorConditionKind is OLMv0's API through which an operator says that it must not be upgraded now.
var OperatorConditionKind = schema.GroupVersionKind{Group: "operators.coreos.com", Version: "v2", Kind: "OperatorCondition"}

func (in *installation) hasOperatorCondition() bool {
	return in.OperatorConditions && (in.bundle.UsesOperatorCondition || in.Config.OLMv0.OperatorCondition)
}

// generateOperatorCondition returns the object, and the operator's right to write it. Its spec is left to the operator:
// an OLMv0 that runs beside us would edit the Deployments that it lists.
func generateOperatorCondition(in *installation) ([]object, error) {
	if !in.hasOperatorCondition() {
		return nil, nil
	}
	condition := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{}}}
	condition.SetGroupVersionKind(OperatorConditionKind)
	condition.SetNamespace(in.Namespace)
	condition.SetName(in.bundle.Name)

	accounts := sets.New[string]()
	for _, deployment := range in.bundle.CSV.Spec.Install.StrategySpec.DeploymentSpecs {
		accounts.Insert(podAccount(deployment.Spec.Template.Spec))
	}
	var subjects []rbacv1.Subject
	for _, account := range sets.List(accounts) {
		subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Name: account, Namespace: in.Namespace})
	}
	rules := []rbacv1.PolicyRule{{
		Verbs: []string{"get", "update", "patch"}, APIGroups: []string{OperatorConditionKind.Group},
		Resources: []string{"operatorconditions"}, ResourceNames: []string{in.bundle.Name},
	}}
	// OLMv0 keeps a Role of the condition's own name.
	role := metav1.ObjectMeta{Name: join(in.bundle.Name, "condition"), Namespace: in.Namespace}
	return append(grant(role, rules, subjects...), condition), nil
}

func nameOperatorCondition(in *installation, deployment *appsv1.Deployment) error {
	if !in.hasOperatorCondition() {
		return nil
	}
	name := []corev1.EnvVar{{Name: bundle.OperatorConditionVariable, Value: in.bundle.Name}}
	for i := range deployment.Spec.Template.Spec.Containers {
		container := &deployment.Spec.Template.Spec.Containers[i]
		container.Env = replaceByName(container.Env, name, envName)
	}
	return nil
}
