package rollout

import (
	"context"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

const onlyMetadata = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

// rehearse reports whether a large CRD passes a dry run that costs the API server half of an apply's: a create or
// an update, as protobuf and without descriptions. It gives no reason, since only the apply's own dry run may refuse.
func (e *Engine) rehearse(ctx context.Context, extension *v1.ClusterExtension, t *trial) bool {
	if t.existing != nil && !t.existing.isWrittenOnlyFor(extension.Name) || !isLargeCRD(t.manifest) {
		return false
	}
	request, err := e.rehearsalOf(t)
	return err == nil && request.Do(as(ctx, extension)).Error() == nil
}

func (e *Engine) rehearsalOf(t *trial) (*rest.Request, error) {
	e.converting.Lock()
	defer e.converting.Unlock()
	crd, err := revision.AsCRD(t.manifest)
	if err != nil {
		return nil, err
	}
	for _, version := range crd.Spec.Versions {
		if version.Schema != nil {
			dropDescriptions(version.Schema.OpenAPIV3Schema)
		}
	}
	request := e.clients.extensions.Post()
	if t.existing != nil {
		request = e.clients.extensions.Put().Name(crd.Name)
		crd.UID, crd.ResourceVersion = t.existing.uid, t.existing.resourceVersion
		crd.ManagedFields = []metav1.ManagedFieldsEntry{{}} // The server then does not work out who owns what.
	}
	return request.Resource("customresourcedefinitions").Param("dryRun", metav1.DryRunAll).Param("fieldManager", v1.FieldManager).
		UseProtobufAsDefault().SetHeader("Accept", onlyMetadata).Body(crd), nil
}

// isWrittenOnlyFor reports whether an apply would have nothing to merge with, so that an update gives the same object.
func (l *live) isWrittenOnlyFor(extension string) bool {
	return l.owner == extension && l.fields != nil && l.lastWriter == "" && len(l.finalizers) == 0 && !l.deleting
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
