package rollout

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/secret"
)

// trySuccessor returns why a manifest could not be created once the existing object is gone. A dry run alone
// cannot tell: the old object still holds its ports, its address and its share of each quota.
func (e *Engine) trySuccessor(ctx context.Context, extension *v1.ClusterExtension, manifest *unstructured.Unstructured, existing *live) error {
	var current *unstructured.Unstructured
	probe := manifest
	if existing.id.kind == serviceKind {
		var err error
		if current, err = e.clients.body(ctx, existing); err != nil {
			return err
		}
		probe = withoutAllocations(manifest, asService(current))
	}
	write := kube.Write{Extension: extension, Object: existing.identity(), Secrets: secret.Values(manifest.Object), DryRun: true}
	_, err := e.post(ctx, write, existing.kind, probe)
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot create resource") {
		// An account that is limited to names can create only by an apply.
		write.Extension = guard.WithOwnRights(extension)
		_, err = e.post(ctx, write, existing.kind, probe)
	}
	if err == nil || apierrors.IsConflict(err) {
		return nil
	}
	if !isOverQuota(err) {
		return err
	}
	// Quotas are the last step of admission, so nothing else stands in the way.
	quotas, failure := e.clients.typed.CoreV1().ResourceQuotas(existing.id.namespace).List(ctx, metav1.ListOptions{})
	resource := existing.kind.resource.GroupResource()
	if failure != nil || fits(quotas.Items, quotaUsage(resource, current), quotaUsage(resource, manifest)) {
		return failure
	}
	return err
}

// isOverQuota recognises the API server's message, which comes with no reason of its own.
func isOverQuota(err error) bool { return strings.Contains(err.Error(), "exceeded quota") }

func asService(object *unstructured.Unstructured) (service corev1.Service) {
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &service) // The API server names what is malformed.
	return service
}

// withoutAllocations returns a Service's manifest without the ports and addresses that the old Service would give back.
func withoutAllocations(manifest *unstructured.Unstructured, old corev1.Service) *unstructured.Unstructured {
	probe := manifest.DeepCopy()
	held := []int64{int64(old.Spec.HealthCheckNodePort)}
	for _, port := range old.Spec.Ports {
		held = append(held, int64(port.NodePort))
	}
	dropIfHeld := func(holder map[string]any, field string) {
		if port, _ := holder[field].(int64); slices.Contains(held, port) {
			delete(holder, field)
		}
	}
	spec, _ := probe.Object["spec"].(map[string]any)
	dropIfHeld(spec, "healthCheckNodePort")
	ports, _ := spec["ports"].([]any)
	for _, entry := range ports {
		port, _ := entry.(map[string]any)
		dropIfHeld(port, "nodePort")
	}
	wanted := asService(manifest).Spec
	if slices.ContainsFunc(append(wanted.ClusterIPs, wanted.ClusterIP), func(address string) bool {
		return address != corev1.ClusterIPNone && slices.Contains(old.Spec.ClusterIPs, address)
	}) {
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
	}
	return probe
}

// quotaUsage is what one object of a resource counts for. Only a Service needs its body for that.
func quotaUsage(resource schema.GroupResource, object *unstructured.Unstructured) map[corev1.ResourceName]int64 {
	usage := map[corev1.ResourceName]int64{corev1.ResourceName("count/" + resource.String()): 1}
	if resource.Group == "" {
		usage[corev1.ResourceName(resource.Resource)] = 1
	}
	if resource != corev1.Resource("services") {
		return usage
	}
	spec := asService(object).Spec
	balanced := spec.Type == corev1.ServiceTypeLoadBalancer
	if balanced {
		usage[corev1.ResourceServicesLoadBalancers] = 1
	}
	allocates := spec.Type == corev1.ServiceTypeNodePort || balanced && ptr.Deref(spec.AllocateLoadBalancerNodePorts, true)
	for _, port := range spec.Ports {
		if allocates || port.NodePort != 0 {
			usage[corev1.ResourceServicesNodePorts]++
		}
	}
	return usage
}

// fits reports whether every quota has room for one usage once another is freed.
func fits(quotas []corev1.ResourceQuota, freed, needed map[corev1.ResourceName]int64) bool {
	for _, quota := range quotas {
		for name, amount := range needed {
			used := quota.Status.Used[name]
			if hard, limited := quota.Status.Hard[name]; limited && used.Value()-freed[name]+amount > hard.Value() {
				return false
			}
		}
	}
	return true
}

// replacementPause keeps an object from being deleted and put back again and again, for a cause that no dry run shows.
const replacementPause = 10 * time.Minute

// refusedCreates counts how often an object was deleted, and its successor then refused.
type refusedCreates struct {
	count int
	last  error
	at    time.Time
}

func (r refusedCreates) refused(err error) refusedCreates {
	return refusedCreates{count: r.count + 1, last: err, at: time.Now()}
}

// holdsBack returns the last refusal while the object that was put back must stay. The first may have been a race.
func (r refusedCreates) holdsBack(existing *live) error {
	if existing != nil && r.count > 1 && time.Since(r.at) < replacementPause {
		return r.last
	}
	return nil
}
