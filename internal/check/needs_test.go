package check

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/revisor-k8s/revisor/revision"
)

func TestPluralsAreGuessedRight(t *testing.T) {
	want := map[schema.GroupKind]string{
		{Kind: "Gateway"}: "gateways", {Kind: "Endpoints"}: "endpoints", {Kind: "Prometheus"}: "prometheuses",
		{Kind: "IngressClass"}: "ingressclasses", {Kind: "FlowSchema"}: "flowschemas",
		{Kind: "SecurityContextConstraints"}: "securitycontextconstraints", {Kind: "ResourceQuota"}: "resourcequotas",
		{Kind: "DaemonSet"}: "daemonsets", {Kind: "APIService"}: "apiservices", {Kind: "Lease"}: "leases",
	}
	for _, kind := range revision.KnownKinds() {
		resource, _ := meta.UnsafeGuessKindToResource(kind.WithVersion("v1")) // It is right for these.
		want[kind] = resource.Resource
	}
	for kind, resource := range want {
		if got := (plurals{}).of(kind); got != resource {
			t.Errorf("%s: got %s", kind, got)
		}
	}
}
