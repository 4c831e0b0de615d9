package write

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// trySuccessor returns why a manifest could not be created once the existing object is gone. A dry run alone
// cannot tell: the old object still holds its ports, its address and its share of each quota.
func (w *Writer) trySuccessor(ctx context.Context, r Request, current *unstructured.Unstructured) error {
	old, next := specOf(current), specOf(r.Manifest)
	_, err := w.tryCreate(ctx, r, withoutAllocations(r.Manifest, old))
	if apierrors.IsConflict(err) {
		return nil
	}
	if !IsOverQuota(err) {
		return err
	}
	// Quotas are the last step of admission, so nothing else stands in the way.
	quotas, failure := w.Inventory.Typed.CoreV1().ResourceQuotas(r.Existing.Namespace).List(ctx, metav1.ListOptions{})
	resource := r.API.Resource.GroupResource()
	if failure != nil || fits(quotas.Items, quotaUsage(resource, old), quotaUsage(resource, next)) {
		return failure
	}
	return err
}

// tryCreate returns what the API server would make of a manifest.
func (w *Writer) tryCreate(
	ctx context.Context, r Request, probe *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	write := r.describe()
	write.DryRun = true
	created, err := w.post(ctx, write, r.API, probe)
	if apierrors.IsForbidden(err) && mentions(err.Error(), "cannot create resource") {
		// An account that is limited to names can create only by an apply.
		write.Extension = kube.WithOwnRights(r.Extension)
		return w.post(ctx, write, r.API, probe)
	}
	return created, err
}

// specOf is zero for any kind but a Service.
func specOf(object *unstructured.Unstructured) corev1.ServiceSpec {
	var service corev1.Service
	if object.GroupVersionKind().GroupKind() == kube.Service {
		service, _ = kube.As[corev1.Service](object) // The API server names what is malformed.
	}
	return service.Spec
}

// withoutAllocations returns a Service's manifest without the ports and addresses that the old one would give back.
func withoutAllocations(manifest *unstructured.Unstructured, old corev1.ServiceSpec) *unstructured.Unstructured {
	probe := manifest.DeepCopy()
	held := []int64{int64(old.HealthCheckNodePort)}
	for _, port := range old.Ports {
		held = append(held, int64(port.NodePort))
	}
	dropIfHeld := func(holder map[string]any, field string) {
		if port, _ := holder[field].(int64); slices.Contains(held, port) {
			delete(holder, field)
		}
	}
	spec, _ := probe.Object["spec"].(map[string]any)
	dropIfHeld(spec, "healthCheckNodePort")
	for _, port := range kube.Entries(spec, "ports") {
		dropIfHeld(port, "nodePort")
	}
	wanted := specOf(manifest)
	if slices.ContainsFunc(append(wanted.ClusterIPs, wanted.ClusterIP), func(address string) bool {
		return address != corev1.ClusterIPNone && slices.Contains(old.ClusterIPs, address)
	}) {
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
	}
	return probe
}

// quotaUsage is what one object of a resource counts for. The spec is zero unless it is a Service.
func quotaUsage(resource schema.GroupResource, spec corev1.ServiceSpec) map[corev1.ResourceName]int64 {
	usage := map[corev1.ResourceName]int64{corev1.ResourceName("count/" + resource.String()): 1}
	if resource.Group == "" {
		usage[corev1.ResourceName(resource.Resource)] = 1
	}
	allocates := spec.Type == corev1.ServiceTypeNodePort
	if spec.Type == corev1.ServiceTypeLoadBalancer {
		usage[corev1.ResourceServicesLoadBalancers] = 1
		allocates = ptr.Deref(spec.AllocateLoadBalancerNodePorts, true)
	}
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

// additionsTo returns what others have set on an object that is to be replaced.
func (w *Writer) additionsTo(
	ctx context.Context, r Request, current *unstructured.Unstructured,
) (managed.Additions, error) {
	if issuer, _ := webhook.IssuerOf(current); issuer != "" {
		return managed.Additions{}, nil // Its provider marks the next certificate anew.
	}
	if isForeign(r.Existing) {
		managed.Adopt(current, r.Manifest.Object) // A dry run has not done so.
	}
	theirs := managed.AdditionsTo(r.Manifest, r.Manifest, current)
	// A CRD's spec has only what its certificate's provider fills in again.
	if len(theirs.Spec) == 0 || r.Existing.Kind == kube.CRD {
		theirs.Spec = nil
		return theirs, nil
	}
	// Only under a name that is free does a dry run show the defaults. If it is refused, every field counts.
	probe := withoutAllocations(r.Manifest, specOf(current))
	probe.SetName(fmt.Sprintf("%.50s-%.8s", r.Existing.Name, r.Existing.UID))
	successor, err := w.tryCreate(ctx, r, probe)
	if kube.IsTransient(err) {
		return theirs, err
	}
	return managed.AdditionsTo(r.Manifest, cmp.Or(successor, r.Manifest), current), nil
}
