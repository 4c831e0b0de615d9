package rollout

import (
	"context"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// rehearse reports whether a large CRD passes a dry run that costs the API server half of an apply's: a create or
// an update, as protobuf and without descriptions. It gives no reason, since only the apply's own dry run may refuse.
func (e *Engine) rehearse(ctx context.Context, extension *v1.ClusterExtension, t *trial) bool {
	// An update stands for an apply only if there are no other writer's fields to merge with.
	alone := t.existing == nil || t.existing.owner == extension.Name && t.existing.fields != nil && t.existing.lastWriter == ""
	if !alone || !isLargeCRD(t.manifest) {
		return false
	}
	crd, err := revision.AsCRD(t.manifest)
	if err != nil {
		return false
	}
	for _, version := range crd.Spec.Versions {
		if version.Schema != nil {
			dropDescriptions(version.Schema.OpenAPIV3Schema)
		}
	}
	var accepted *apiextensionsv1.CustomResourceDefinition
	dryRun := []string{metav1.DryRunAll}
	if t.existing == nil {
		accepted, err = e.clients.crds.Create(as(ctx, extension), crd, metav1.CreateOptions{DryRun: dryRun, FieldManager: v1.FieldManager})
	} else {
		crd.UID, crd.ResourceVersion = t.existing.uid, t.existing.resourceVersion
		crd.ManagedFields = []metav1.ManagedFieldsEntry{{}} // The server then does not work out who owns what.
		accepted, err = e.clients.crds.Update(as(ctx, extension), crd, metav1.UpdateOptions{DryRun: dryRun, FieldManager: v1.FieldManager})
	}
	// An older server drops from protobuf the fields that it would refuse in an apply.
	return err == nil && slices.EqualFunc(crd.Spec.Versions, accepted.Spec.Versions,
		func(sent, kept apiextensionsv1.CustomResourceDefinitionVersion) bool {
			return sent.Size() == kept.Size()
		})
}

// dropDescriptions leaves alone the places where a description can be a fault: metadata, and allOf and its like.
func dropDescriptions(schema *apiextensionsv1.JSONSchemaProps) {
	if schema == nil {
		return
	}
	schema.Description = ""
	for name, property := range schema.Properties {
		if name != "metadata" {
			dropDescriptions(&property)
			schema.Properties[name] = property
		}
	}
	if schema.Items != nil {
		dropDescriptions(schema.Items.Schema)
	}
	if schema.AdditionalProperties != nil {
		dropDescriptions(schema.AdditionalProperties.Schema)
	}
}
