package check

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

const (
	soundCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: as.example.com}, spec: {group: example.com, scope: Cluster,
		names: {plural: as, kind: A}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {b: {type: string}}}}}]}}`
	soundDeployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, namespace: ops}, spec: {selector: {matchLabels: {app: a}},
		template: {metadata: {labels: {app: a, tier: b}}, spec: {containers: [{name: c, image: c}], volumes: []}}}}`
)

func objectsFrom(t *testing.T, texts ...string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for _, text := range texts {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", " ")), object); err != nil {
			t.Fatal(err)
		}
		objects = append(objects, object)
	}
	return objects
}

func TestLintFindsWhatEveryAPIServerRefuses(t *testing.T) {
	for _, c := range []struct{ manifest, old, edit, want string }{
		{soundCRD, "", "", ""},
		{soundCRD, "type: string", "type: strnig", `CustomResourceDefinition as.example.com: spec.validation.openAPIV3Schema.properties[b].type: Unsupported value: "strnig"`},
		{soundCRD, "storage: true", "storage: false", "no storage version"},
		{soundDeployment, "", "", ""},
		{soundDeployment, "kind: Deployment", "kind: deployment", "the kind is spelled Deployment"},
		{soundDeployment, "apps/v1", "extensions/v1beta1", "Kubernetes 1.16 has removed extensions/v1beta1"},
		{soundDeployment, "image: c", `image: ""`, "Deployment a: the container c has no image"},
		{soundDeployment, "matchLabels: {app: a}", "matchLabels: {app: z}", `the selector "app=z" does not match`},
		{soundDeployment, "matchLabels: {app: a}", "", "spec.selector is empty"},
	} {
		err := Lint(t.Context(), objectsFrom(t, strings.Replace(c.manifest, c.old, c.edit, 1)))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q: got %v, want %q", c.edit, err, c.want)
		}
	}
}

func TestUnshippedNamesWhatPodsCannotStartWithout(t *testing.T) {
	others := []string{
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: shipped, namespace: ops}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: elsewhere, namespace: other}}`,
		`{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: c, namespace: ops}, spec: {secretName: issued}}`,
	}
	for volume, want := range map[string]string{
		"configMap: {name: shipped}":                        "",
		"configMap: {name: elsewhere}":                      "ConfigMap ops/elsewhere",
		"configMap: {name: absent, optional: true}":         "",
		"configMap: {name: kube-root-ca.crt}":               "",
		"secret: {secretName: issued}":                      "",
		"projected: {sources: [{secret: {name: shipped}}]}": "Secret ops/shipped",
	} {
		deployment := strings.Replace(soundDeployment, "volumes: []", "volumes: [{name: v, "+volume+"}]", 1)
		var got string
		for _, reference := range Unshipped(objectsFrom(t, append(others, deployment)...)) {
			got += reference.Object.String()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", volume, got, want)
		}
	}
}
