package render

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

// OperatorConditionKind is OLMv0's API through which an operator says that it must not be upgraded now.
var OperatorConditionKind = schema.GroupVersionKind{Group: "operators.coreos.com", Version: "v2", Kind: "OperatorCondition"}

// WantsOperatorCondition reports whether a bundle gets one, on a cluster that serves the kind.
func (o OLMv0) WantsOperatorCondition(b *bundle.Bundle) bool {
	return ptr.Deref(o.OperatorCondition, b.UsesOperatorCondition)
}

func (in *installation) hasOperatorCondition() bool {
	return in.OperatorConditions && in.Config.OLMv0.WantsOperatorCondition(in.bundle)
}

// addOperatorCondition adds the object, and the operator's right to write it. Its spec is left to the operator:
// an OLMv0 that runs beside us would edit the Deployments that it lists.
func (in *installation) addOperatorCondition() {
	if !in.hasOperatorCondition() {
		return
	}
	accounts := sets.New[string]()
	for _, deployment := range in.strategy.DeploymentSpecs {
		accounts.Insert(podAccount(deployment.Spec.Template.Spec))
	}
	rule := allow("get update patch", OperatorConditionKind.Group, "operatorconditions", in.bundle.Name)
	// OLMv0 keeps a Role of the condition's own name.
	in.grant(in.named(join(in.bundle.Name, "condition")), []rbacv1.PolicyRule{rule}, sets.List(accounts)...)
	in.addCustom(OperatorConditionKind.GroupVersion().String(), OperatorConditionKind.Kind, in.bundle.Name,
		map[string]any{})
}

func nameOperatorCondition(in *installation, deployment *appsv1.Deployment) {
	if isTurnedOff := !ptr.Deref(in.Config.OLMv0.OperatorCondition, true); isTurnedOff {
		isName := func(variable corev1.EnvVar) bool { return variable.Name == bundle.OperatorConditionVariable }
		for _, container := range containersOf(deployment) {
			container.Env = slices.DeleteFunc(container.Env, isName)
		}
	}
	if !in.hasOperatorCondition() {
		return
	}
	name := []corev1.EnvVar{{Name: bundle.OperatorConditionVariable, Value: in.bundle.Name}}
	for i := range deployment.Spec.Template.Spec.Containers {
		container := &deployment.Spec.Template.Spec.Containers[i]
		container.Env = replaceByName(container.Env, name, envName)
	}
}
