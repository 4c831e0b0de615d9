package olmv0

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/operator-framework/api/crds"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"

	"github.com/revisor-k8s/revisor/test/cluster"
)

// InstallCRDs serves OLMv0's own CRDs, with their schemas, less what makes them slow to serve.
func InstallCRDs(ctx context.Context, config *rest.Config) (err error) {
	folder, err := os.MkdirTemp("", "olmv0-crds-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	for _, crd := range []*apiextensionsv1.CustomResourceDefinition{
		crds.CatalogSource(), crds.ClusterServiceVersion(), crds.InstallPlan(), crds.Operator(), crds.OperatorCondition(), crds.OperatorGroup(), crds.Subscription(),
	} {
		crd = crd.DeepCopy()
		for _, version := range crd.Spec.Versions {
			slim(version.Schema.OpenAPIV3Schema)
		}
		manifest, err := json.Marshal(map[string]any{"apiVersion": crd.APIVersion, "kind": crd.Kind, "metadata": map[string]string{"name": crd.Name}, "spec": crd.Spec})
		if err == nil {
			err = os.WriteFile(filepath.Join(folder, crd.Name+".yaml"), manifest, 0o600)
		}
		if err != nil {
			return err
		}
	}
	return cluster.InstallCRDs(ctx, config, folder)
}

// bulky are the parts of a pod whose schemas are large, and fill in no default that an operator meets.
var bulky = []string{
	"affinity", "ephemeralContainers", "lifecycle", "securityContext", "topologySpreadConstraints", "volumes",
}

// slim drops the descriptions, and lets the bulky parts hold anything.
func slim(schema *apiextensionsv1.JSONSchemaProps) {
	schema.Description = ""
	for name, property := range schema.Properties {
		if slices.Contains(bulky, name) {
			property = apiextensionsv1.JSONSchemaProps{XPreserveUnknownFields: new(true)}
		}
		slim(&property)
		schema.Properties[name] = property
	}
	if schema.Items != nil && schema.Items.Schema != nil {
		slim(schema.Items.Schema)
	}
}
