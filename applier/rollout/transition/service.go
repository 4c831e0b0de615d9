package transition

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// Reroutes reports whether a Service's manifest leads a port elsewhere than the live Service does.
// Only then does Step need its Endpoints.
func Reroutes(want, live *unstructured.Unstructured) bool {
	wanted, _ := kube.As[corev1.Service](want) // The API server names what is malformed.
	current, _ := kube.As[corev1.Service](live)
	return len(current.Spec.Selector) > 0 && !leadsAlike(wanted.Spec, current.Spec)
}

// stepService keeps a webhook's Service from cutting off the pods that answer now.
func stepService(want *unstructured.Unstructured, live Live, stage Stage) (d Decision, err error) {
	wanted, wantErr := kube.As[corev1.Service](want)
	current, err := kube.As[corev1.Service](live.Object)
	spec, gap := live.Endpoints.interim(current.Spec, wanted.Spec, stage)
	err = errors.Join(wantErr, err)
	if err != nil || leadsAlike(wanted.Spec, spec) {
		return Decision{}, err
	}
	d = Decision{Action: Interim, Manifest: want.DeepCopy()}
	if gap != 0 {
		d.Warning = fmt.Sprintf("%s: the target of port %d changes, and the old and the new pods have no name for it in "+
			"common, so webhook calls fail from when the first new pod is ready until all are", revision.IdentityOf(want), gap)
	}
	d.Manifest.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	return d, err
}

func targetOf(port corev1.ServicePort) intstr.IntOrString {
	if port.TargetPort == (intstr.IntOrString{}) {
		return intstr.FromInt32(port.Port)
	}
	return port.TargetPort
}

func indexOf(ports []corev1.ServicePort, number int32) int {
	return slices.IndexFunc(ports, func(port corev1.ServicePort) bool { return port.Port == number })
}

// leadsAlike reports whether spec leads each of other's ports to the same place.
func leadsAlike(spec, other corev1.ServiceSpec) bool {
	return maps.Equal(spec.Selector, other.Selector) && !slices.ContainsFunc(other.Ports, func(p corev1.ServicePort) bool {
		at := indexOf(spec.Ports, p.Port)
		return at < 0 || targetOf(spec.Ports[at]) != targetOf(p)
	})
}

// interim returns the Service as it should be for now, and a port that cannot lead to old and new pods at once, or 0.
// A port that the manifest drops stays, since its callers are switched last.
func (e Endpoints) interim(current, wanted corev1.ServiceSpec, stage Stage) (spec corev1.ServiceSpec, gap int32) {
	spec = *wanted.DeepCopy()
	if stage < Ready {
		spec.Selector = current.Selector
	}
	added := slices.IndexFunc(wanted.Ports, func(p corev1.ServicePort) bool { return indexOf(current.Ports, p.Port) < 0 })
	for _, old := range current.Ports {
		at, target := indexOf(wanted.Ports, old.Port), targetOf(old)
		if at >= 0 {
			target = targetOf(wanted.Ports[at])
		} else {
			at = len(spec.Ports)
			spec.Ports = append(spec.Ports, old)
			if added >= 0 {
				target = targetOf(wanted.Ports[added])
			}
		}
		if stage < Ready && target != targetOf(old) {
			var both bool
			target, both = e.targetForBoth(targetOf(old), target)
			if !both && labels.ValidatedSetSelector(spec.Selector).Matches(labels.Set(e.Next.Labels)) {
				gap = old.Port
			}
		}
		spec.Ports[at].TargetPort = target
	}
	return spec, gap
}

// targetForBoth looks for a target that means the old port in the old pods, and the new one in the new.
// If there is none, it returns the old.
func (e Endpoints) targetForBoth(old, next intstr.IntOrString) (intstr.IntOrString, bool) {
	number := resolve(e.Next.Spec, next)
	candidates := []intstr.IntOrString{old, next, intstr.FromInt32(number)}
	for _, container := range e.Next.Spec.Containers {
		for _, port := range container.Ports {
			candidates = append(candidates, intstr.FromString(port.Name))
		}
	}
	for _, candidate := range candidates {
		misleads := func(pod corev1.Pod) bool {
			port := resolve(pod.Spec, candidate)
			return port != resolve(pod.Spec, old) && (candidate.Type == intstr.Int || port != number)
		}
		if number != 0 && resolve(e.Next.Spec, candidate) == number && !slices.ContainsFunc(e.Current, misleads) {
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
