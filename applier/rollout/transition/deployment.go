package transition

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// Replacement is a Deployment that follows another, since its selector or its name changes.
// Kubernetes sees no link between the two, so the rollout keeps the promises of the strategy.
type Replacement struct {
	// OldPods counts the pods of its predecessor. Replicas and Available are its own.
	OldPods, Replicas, Available int
}

// Strategy is what a Deployment promises while its pods are replaced.
type Strategy struct {
	Replicas, MaxSurge, MaxUnavailable int
	Recreate                           bool
}

// StrategyOf resolves defaults and percentages as the Deployment controller does.
func StrategyOf(spec appsv1.DeploymentSpec) Strategy {
	s := Strategy{Replicas: int(ptr.Deref(spec.Replicas, 1))}
	if spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		s.Recreate, s.MaxUnavailable = true, s.Replicas
		return s
	}
	limits, quarter := ptr.Deref(spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}), intstr.FromString("25%")
	// The API server names a limit that is malformed.
	s.MaxSurge, _ = intstr.GetScaledValueFromIntOrPercent(cmp.Or(limits.MaxSurge, &quarter), s.Replicas, true)
	s.MaxUnavailable, _ = intstr.GetScaledValueFromIntOrPercent(cmp.Or(limits.MaxUnavailable, &quarter), s.Replicas, false)
	if s.MaxSurge == 0 && s.MaxUnavailable == 0 {
		s.MaxUnavailable = 1
	}
	return s
}

// IsExclusive reports whether an old pod must end before a new one starts.
func (s Strategy) IsExclusive() bool { return s.MaxSurge == 0 && s.Replicas > 0 }

// OldPodsNeeded returns how many of the predecessor's pods must stay while this many new ones are available.
// If the surge allows, one stays to the end: a webhook's Service leads to it until all the new ones are ready.
func (s Strategy) OldPodsNeeded(available int) int {
	return max(s.Replicas-s.MaxUnavailable-available, min(s.MaxSurge, 1))
}

// stepDeployment gives a Deployment as many replicas as there is room for beside its predecessor's.
func stepDeployment(want *unstructured.Unstructured, r Replacement) (Decision, error) {
	deployment, err := kube.As[appsv1.Deployment](want)
	s := StrategyOf(deployment.Spec)
	room := max(s.Replicas+s.MaxSurge-r.OldPods, r.Replicas)
	switch {
	case err != nil || r.OldPods == 0 || room >= s.Replicas && !s.Recreate:
		return Decision{}, err
	case room == 0 || s.Recreate:
		return Decision{Action: Wait, Reason: "waits for the pods of the Deployment that it replaces to end"}, nil
	}
	reason := fmt.Sprintf("%d of %d replicas available, as it replaces the old pods in steps", r.Available, s.Replicas)
	d := Decision{Action: Interim, Manifest: want.DeepCopy(), Reason: reason}
	return d, unstructured.SetNestedField(d.Manifest.Object, int64(room), "spec", "replicas")
}

// StandIn returns a ReplicaSet with the pods of old that must serve until next has any, which old would adopt after a
// rollback. It is nil if next needs none, or is an update in place.
func StandIn(old, next appsv1.Deployment, extension string) *appsv1.ReplicaSet {
	const hash = "replaced"
	replicas := min(StrategyOf(old.Spec).Replicas, StrategyOf(next.Spec).OldPodsNeeded(0))
	if replicas == 0 || equality.Semantic.DeepEqual(old.Spec.Selector, next.Spec.Selector) {
		return nil
	}
	template, selector := *old.Spec.Template.DeepCopy(), old.Spec.Selector.DeepCopy()
	template.Labels = labels.Merge(template.Labels, labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: hash})
	return &appsv1.ReplicaSet{
		TypeMeta: metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "ReplicaSet"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: old.Namespace, Name: fmt.Sprintf("%.240s-%s", old.Name, hash),
			Labels:      labels.Merge(template.Labels, v1.OwnerLabels(extension)),
			Annotations: map[string]string{v1.ReplacedDeploymentAnnotation: old.Name},
		},
		Spec: appsv1.ReplicaSetSpec{
			Replicas: new(int32(replicas)), MinReadySeconds: old.Spec.MinReadySeconds, Template: template,
			Selector: metav1.AddLabelToSelector(selector, appsv1.DefaultDeploymentUniqueLabelKey, hash),
		},
	}
}
