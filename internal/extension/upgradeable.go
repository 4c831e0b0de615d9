package extension

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

const typeUpgradeable = "Upgradeable"

// upgradeable holds the next bundle while the operator says that it must not be upgraded.
func upgradeable(facts Facts, _ revision.Content) *Hold {
	if facts.Next.Objection == "" {
		return nil
	}
	return &Hold{Gate: v1.GateUpgradeable, Blocks: true, Reason: v1.ReasonRetrying, Message: fmt.Sprintf(
		"%s waits, since %s; wait for the operator, or put Upgradeable: True in that object's spec.overrides",
		facts.Next.Version, facts.Next.Objection)}
}

// operatorCondition is what counts of OLMv0's kind. The operator writes spec.conditions, and an administrator
// spec.overrides.
type operatorCondition struct {
	Spec struct {
		Conditions []metav1.Condition `json:"conditions"`
		Overrides  []metav1.Condition `json:"overrides"`
	} `json:"spec"`
}

// objection returns the condition that holds an upgrade, or nil.
func (o operatorCondition) objection() *metav1.Condition {
	if override := meta.FindStatusCondition(o.Spec.Overrides, typeUpgradeable); override != nil {
		if override.Status == metav1.ConditionTrue {
			return nil
		}
		return override
	}
	if meta.IsStatusConditionFalse(o.Spec.Conditions, typeUpgradeable) {
		return meta.FindStatusCondition(o.Spec.Conditions, typeUpgradeable)
	}
	return nil
}

// askOperator returns why the installed operator objects to a bundle, or "". It has no say on a rollback, or once the
// upgrade has begun.
func (g *gatherer) askOperator(ctx context.Context, digest, version string) (string, error) {
	installed := g.History.Installed()
	if installed == nil || g.hasBegun(digest) || revision.IsRollback(digest, version, g.History) {
		return "", nil
	}
	for _, id := range revision.Identities(installed) {
		if id.GroupVersionKind() == render.OperatorConditionKind {
			return g.objectionIn(ctx, id)
		}
	}
	return "", nil
}

func (g *gatherer) objectionIn(ctx context.Context, id v1.ObjectIdentity) (string, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(id.GroupVersionKind())
	object.SetNamespace(id.Namespace)
	object.SetName(id.Name)
	var said operatorCondition
	err := g.Get(ctx, object)
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &said)
	}
	if err != nil && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
		return "", fmt.Errorf("reading %s: %w", id, err)
	}
	if objection := said.objection(); objection != nil {
		return fmt.Sprintf("%s says Upgradeable=%s (%s: %s)", id, objection.Status, objection.Reason,
			objection.Message), nil
	}
	return "", nil
}
