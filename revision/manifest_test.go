package revision_test

import (
	"reflect"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestNormalize(t *testing.T) {
	const role, crd = "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole", "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition"
	for name, test := range map[string]struct{ kind, in, want string }{
		"status and nulls": {"apiVersion: v1, kind: Service", "status: {a: 1}, spec: {ports: [{name: null}]}", "spec: {ports: [{}]}"},
		"stringData":       {"apiVersion: v1, kind: Secret", "stringData: {a: b}, data: {a: eA==, c: eA==}", "data: {a: Yg==, c: eA==}"},
		"aggregated rules": {role, "aggregationRule: {}, rules: []", "aggregationRule: {}"},
		"placeholder CA":   {crd, "spec: {conversion: {webhook: {clientConfig: {caBundle: Cg==}}}}", "spec: {conversion: {webhook: {clientConfig: {}}}}"},
		"real CA":          {crd, "spec: {conversion: {webhook: {clientConfig: {caBundle: eA==}}}}", "spec: {conversion: {webhook: {clientConfig: {caBundle: eA==}}}}"},
	} {
		got := parse(t, "{"+test.kind+", metadata: {name: x, uid: u, finalizers: [f]}, "+test.in+"}")
		want := parse(t, "{"+test.kind+", metadata: {name: x}, "+test.want+"}")
		want.SetLabels(v1.OwnerLabels("demo"))
		if revision.Normalize(got, "demo"); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestInlineDigestSurvivesTheAPIServersEncoding(t *testing.T) {
	var digests []string
	for _, raw := range []string{
		`{"apiVersion":"v1","data":{"a":"\u003c"},"kind":"ConfigMap","metadata":{"name":"x"}}`,
		`{"kind":"ConfigMap", "metadata":{"name":"x"}, "apiVersion":"v1", "data":{"a":"<"}}`,
	} {
		identity, digest, err := revision.Describe(v1.PhaseObject{Object: &runtime.RawExtension{Raw: []byte(raw)}})
		if err != nil || identity.String() != "ConfigMap x" {
			t.Fatalf("got %s, %v", identity, err)
		}
		digests = append(digests, digest)
	}
	if digests[0] != digests[1] {
		t.Errorf("got %v", digests)
	}
}

func TestObjectsSortByPhase(t *testing.T) {
	want := []v1.ObjectIdentity{
		{APIVersion: "v1", Kind: "Namespace"},
		{APIVersion: "v1", Kind: "ServiceAccount"},
		{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "Role"},
		{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRoleBinding"},
		{APIVersion: "apps/v1", Kind: "Deployment", Name: "a"},
		{APIVersion: "apps/v1", Kind: "Deployment", Name: "b"},
		{APIVersion: "example.com/v1", Kind: "Unlisted"},
		{APIVersion: "monitoring.coreos.com/v1", Kind: "ServiceMonitor"},
		{APIVersion: "admissionregistration.k8s.io/v1", Kind: "MutatingWebhookConfiguration"},
	}
	got := slices.Clone(want)
	slices.Reverse(got)
	if slices.SortFunc(got, revision.CompareObjects); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
