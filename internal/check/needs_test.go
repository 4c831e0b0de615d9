package check

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

func TestRepeatsKey(t *testing.T) {
	for containers, want := range map[string]bool{
		`{env: [{name: A}, {name: B}], ports: [{containerPort: 80}]}`:        false,
		`{env: [{name: A}]}, {env: [{name: A}]}`:                             false,
		`{env: [{name: A}, {name: A}]}`:                                      true,
		`{ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]}`: false,
		`{ports: [{containerPort: 53}, {containerPort: 53, protocol: TCP}]}`: true,
	} {
		object := decoded[map[string]any](t,
			"{apiVersion: apps/v1, kind: DaemonSet, spec: {template: {spec: {containers: ["+containers+"]}}}}")
		if got := repeatsKey(&unstructured.Unstructured{Object: object}); got != want {
			t.Errorf("%s: got %t", containers, got)
		}
	}
}
