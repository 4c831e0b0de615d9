package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// A bridge is a webhook's Service on its way from the old pods to the new.
type bridge struct {
	current, wanted corev1.ServiceSpec
	// pods are those that the Service selects now, and next is what it is to select.
	pods []corev1.Pod
	next corev1.PodTemplateSpec
}

func targetOf(port corev1.ServicePort) intstr.IntOrString {
	if port.TargetPort == (intstr.IntOrString{}) {
		return intstr.FromInt32(port.Port)
	}
	return port.TargetPort
}

func portNumbered(ports []corev1.ServicePort, number int32) int {
	return slices.IndexFunc(ports, func(port corev1.ServicePort) bool { return port.Port == number })
}

// leadsAlike reports whether spec leads each of other's ports to the same place.
func leadsAlike(spec, other corev1.ServiceSpec) bool {
	return maps.Equal(spec.Selector, other.Selector) && !slices.ContainsFunc(other.Ports, func(port corev1.ServicePort) bool {
		at := portNumbered(spec.Ports, port.Port)
		return at < 0 || targetOf(spec.Ports[at]) != targetOf(port)
	})
}

// interim returns the Service as it should be for now, and a port that cannot lead to old and new pods at once, or 0.
// A port that the manifest drops stays, since its callers are switched last.
func (b bridge) interim(newPodsServe bool) (spec corev1.ServiceSpec, gap int32) {
	spec = *b.wanted.DeepCopy()
	if !newPodsServe {
		spec.Selector = b.current.Selector
	}
	added := slices.IndexFunc(b.wanted.Ports, func(port corev1.ServicePort) bool { return portNumbered(b.current.Ports, port.Port) < 0 })
	for _, old := range b.current.Ports {
		at, target := portNumbered(b.wanted.Ports, old.Port), targetOf(old)
		if at >= 0 {
			target = targetOf(b.wanted.Ports[at])
		} else {
			at, spec.Ports = len(spec.Ports), append(spec.Ports, old)
			if added >= 0 {
				target = targetOf(b.wanted.Ports[added])
			}
		}
		if !newPodsServe && target != targetOf(old) {
			var both bool
			if target, both = b.targetForBoth(targetOf(old), target); !both && labels.ValidatedSetSelector(spec.Selector).Matches(labels.Set(b.next.Labels)) {
				gap = old.Port
			}
		}
		spec.Ports[at].TargetPort = target
	}
	return spec, gap
}

// targetForBoth looks for a target that means the old port in the old pods and the new one in the new. Else it returns the old.
func (b bridge) targetForBoth(old, next intstr.IntOrString) (intstr.IntOrString, bool) {
	number := resolve(b.next.Spec, next)
	candidates := []intstr.IntOrString{old, next, intstr.FromInt32(number)}
	for _, container := range b.next.Spec.Containers {
		for _, port := range container.Ports {
			candidates = append(candidates, intstr.FromString(port.Name))
		}
	}
	for _, candidate := range candidates {
		if number != 0 && resolve(b.next.Spec, candidate) == number && !slices.ContainsFunc(b.pods, func(pod corev1.Pod) bool {
			return resolve(pod.Spec, candidate) != resolve(pod.Spec, old) && (candidate.Type == intstr.Int || resolve(pod.Spec, candidate) != number)
		}) {
			return candidate, true
		}
	}
	return old, false
}

// resolve is 0 for a name that the pod lacks.
func resolve(pod corev1.PodSpec, target intstr.IntOrString) int32 {
	for _, container := range pod.Containers {
		for _, port := range container.Ports {
			if port.Name != "" && port.Name == target.StrVal {
				return port.ContainerPort
			}
		}
	}
	return target.IntVal
}

// bridgeService edits the manifest of a Service that the API server calls, if it would cut off the pods that answer now.
func (e *Engine) bridgeService(ctx context.Context, p *plan, existing *live, manifest *unstructured.Unstructured, newPodsServe bool) (detour, error) {
	body, err := e.clients.body(ctx, existing)
	if err != nil {
		return detour{}, err
	}
	var current, wanted corev1.Service
	if err := errors.Join(fromBody(body, &current), fromBody(manifest, &wanted)); err != nil || leadsAlike(wanted.Spec, current.Spec) || len(current.Spec.Selector) == 0 {
		return detour{}, err
	}
	b, called := bridge{current: current.Spec, wanted: wanted.Spec}, false
	for _, it := range p.inOrder() {
		if it.id.kind != deploymentKind && it.id.kind != crdKind && !isWebhookConfiguration(it.id.kind) {
			continue
		}
		other, err := e.options.Manifest(ctx, it.entry)
		if err != nil {
			return detour{}, err
		}
		called = called || webhook.Calls(other, types.NamespacedName{Namespace: current.Namespace, Name: current.Name})
		var deployment appsv1.Deployment
		if it.id.kind == deploymentKind && fromBody(other, &deployment) == nil &&
			labels.ValidatedSetSelector(wanted.Spec.Selector).Matches(labels.Set(deployment.Spec.Template.Labels)) {
			b.next = deployment.Spec.Template
		}
	}
	if !called {
		return detour{}, nil
	}
	if b.pods, err = e.podsAt(ctx, current.Namespace, current.Spec.Selector); err != nil {
		return detour{}, err
	}
	spec, gap := b.interim(newPodsServe)
	if leadsAlike(wanted.Spec, spec) {
		return detour{}, nil
	}
	d := detour{interim: true, postponed: true}
	if gap != 0 {
		d.warning = fmt.Sprintf("%s: the target of port %d changes, and the old and the new pods have no name for it in common, "+
			"so webhook calls fail from when the first new pod is ready until all are", existing.identity(), gap)
	}
	manifest.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	return d, err
}

func fromBody[T any](body *unstructured.Unstructured, typed *T) error {
	return runtime.DefaultUnstructuredConverter.FromUnstructured(body.Object, typed)
}

// serviceGaps warns of the Services that cannot lead to old and new pods at once.
func (e *Engine) serviceGaps(ctx context.Context, p *plan, trials []*trial) (warnings []string) {
	for _, t := range trials {
		if t.id.kind != serviceKind || t.existing == nil || t.err != nil {
			continue
		}
		if d, err := e.bridgeService(ctx, p, t.existing, t.manifest.DeepCopy(), false); err != nil {
			warnings = append(warnings, fmt.Sprintf("%s: cannot tell whether its pods stay within reach: %v", t.identity, err))
		} else if d.warning != "" {
			warnings = append(warnings, d.warning)
		}
	}
	return warnings
}
