package revision

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestIsReplacement(t *testing.T) {
	for _, test := range []struct {
		apiVersion, kind, from, to string
		want                       bool
	}{
		{"apps/v1", "Deployment", "spec: {selector: {matchLabels: {a: b}}}", "spec: {selector: {matchLabels: {a: c}}}", true},
		{"apps/v1", "Deployment", "spec: {replicas: 1}", "spec: {replicas: 2}", false},
		{"rbac.authorization.k8s.io/v1", "RoleBinding", "roleRef: {kind: Role, name: a}", "roleRef: {kind: ClusterRole, name: a}", true},
		{"rbac.authorization.k8s.io/v1", "RoleBinding", "roleRef: {name: a}", "roleRef: {name: a, apiGroup: rbac.authorization.k8s.io}", false},
		{"v1", "Service", "spec: {clusterIP: None}", "spec: {}", true},
		{"v1", "Secret", "data: {}", "type: Opaque", false},
		{"v1", "ConfigMap", "data: {a: b}", "data: {a: c}, immutable: true", false},
		{"v1", "ConfigMap", "data: {a: b}, immutable: true", "data: {a: c}, immutable: true", true},
		{"v1", "PersistentVolumeClaim", "immutable: true", "immutable: false", false},
		{"example.com/v1", "Secret", "type: a", "type: b", false},
	} {
		manifest := func(fields string) *unstructured.Unstructured {
			object := &unstructured.Unstructured{}
			if err := yaml.Unmarshal([]byte("{"+fields+"}"), &object.Object); err != nil {
				t.Fatal(err)
			}
			object.SetAPIVersion(test.apiVersion)
			object.SetKind(test.kind)
			return object
		}
		if got := IsReplacement(manifest(test.from), manifest(test.to)); got != test.want {
			t.Errorf("%s from %s to %s: got %t", test.kind, test.from, test.to, got)
		}
	}
}
