package write

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func serviceOf(serviceType string, nodePorts ...int64) *unstructured.Unstructured {
	var ports []any
	for _, port := range nodePorts {
		ports = append(ports, map[string]any{"nodePort": port})
	}
	spec := map[string]any{"type": serviceType, "ports": ports}
	return &unstructured.Unstructured{Object: map[string]any{"kind": "Service", "spec": spec}}
}

func TestASuccessorFitsAQuota(t *testing.T) {
	plain, balancer := serviceOf("ClusterIP", 0), serviceOf("LoadBalancer", 0)
	for name, test := range map[string]struct {
		limit      corev1.ResourceName
		used, hard int64
		old, next  *unstructured.Unstructured
		want       bool
	}{
		"the old one makes room":      {"services", 1, 1, plain, balancer, true},
		"the quota has been lowered":  {"count/services", 2, 1, plain, plain, false},
		"no load balancer is allowed": {"services.loadbalancers", 0, 0, plain, balancer, false},
		"the old one is the only one": {"services.loadbalancers", 1, 1, balancer, balancer, true},
		"it needs one more port":      {"services.nodeports", 1, 1, serviceOf("NodePort", 0), serviceOf("NodePort", 0, 0), false},
		"the quota is about Secrets":  {"secrets", 1, 0, plain, plain, true},
	} {
		quota := corev1.ResourceQuota{Status: corev1.ResourceQuotaStatus{
			Hard: corev1.ResourceList{test.limit: *resource.NewQuantity(test.hard, resource.DecimalSI)},
			Used: corev1.ResourceList{test.limit: *resource.NewQuantity(test.used, resource.DecimalSI)},
		}}
		services := corev1.Resource("services")
		if got := fits([]corev1.ResourceQuota{quota}, quotaUsage(services, specOf(test.old)), quotaUsage(services, specOf(test.next))); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestOnlyTheOldServicesOwnPortsAreLeftOutOfTheDryRun(t *testing.T) {
	probe := specOf(withoutAllocations(serviceOf("NodePort", 30001, 30002), specOf(serviceOf("NodePort", 30001))))
	if ports := probe.Ports; ports[0].NodePort != 0 || ports[1].NodePort != 30002 {
		t.Errorf("got %+v", ports)
	}
}
