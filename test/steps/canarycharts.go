package steps

import (
	"bytes"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/revisor-k8s/revisor/test/fixture"
)

// canaryTemplate shows a value of valuesFrom under a name that says nothing of a secret.
const canaryTemplate = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: operator, annotations: {motto: {{ .Values.motto | quote }} } } }`

// isChart picks two in five of the extensions, one that is installed and one that adopts.
func (x *canaryExtension) isChart() bool { return x.number%5 == 3 || x.number%5 == 4 }

// pushAsChart ships a bundle's objects as a chart, with its CRDs in crds/ and among the templates in turn.
func (x *canaryExtension) pushAsChart(built *fixture.Bundle, shape bundleShape) error {
	chart := &fixture.Chart{Name: x.name, Version: shape.version, Files: map[string]string{
		"Chart.yaml":             fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", x.name, shape.version),
		"templates/account.yaml": canaryTemplate,
	}}
	built.Deployment().Template.Spec.ServiceAccountName = "operator"
	files := map[string]any{"templates/operator.yaml": &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Name: shape.deployment}, Spec: *built.Deployment(),
	}}
	for i, object := range built.Objects {
		files[fmt.Sprintf("templates/object%d.yaml", i)] = object
	}
	for i, crd := range built.CRDs {
		files[fmt.Sprintf("%s/%s.yaml", []string{"crds", "templates"}[(x.number+i)%2], crd.Name)] = crd
	}
	for name, object := range files {
		encoded, err := json.Marshal(object)
		if err != nil {
			return err
		}
		chart.Files[name] = string(encoded)
	}
	archive, err := chart.Archive()
	if err == nil {
		_, err = x.registry.PushChart(x.ctx, x.name, shape.version, archive)
	}
	return err
}

func (x *canaryExtension) createValues() error {
	return x.client.Create(x.ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: x.name, Name: "values"},
		StringData: map[string]string{"values.yaml": "motto: " + x.newSecret("a source of valuesFrom")},
	})
}

func withValuesFrom(config json.RawMessage) json.RawMessage {
	return bytes.Replace(config, []byte("{"), []byte(`{"valuesFrom": [{"secretRef": {"name": "values"}}], `), 1)
}
