package rollout

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/storage"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

func convertsByWebhook(crd *inventory.Object) bool {
	return crd.Digest != inventory.ReleasedDigest && crd.Fields.Has("spec", "conversion", "webhook")
}

// release lets go of an object that stays, so that another extension may take it.
// A CRD then calls no webhook that is about to go.
func (e *Engine) release(ctx context.Context, extension *v1.ClusterExtension, object *inventory.Object) error {
	switch {
	case object.Digest == inventory.ReleasedDigest:
		return nil
	case object.Kind != kube.CRD:
		write := kube.Write{Extension: extension, OrOwnRights: true}
		return e.writer.Mark(ctx, write, object, nil, v1.ManifestDigestAnnotation, new(inventory.ReleasedDigest))
	case extension.DeletionTimestamp != nil && object.Fields != nil && !convertsByWebhook(object):
		return nil // The end of its extension frees it too.
	}
	before, err := e.inventory.CRDs.Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil || before.Labels[v1.OwnerNameLabel] != extension.Name {
		return client.IgnoreNotFound(err)
	}
	crd := before.DeepCopy()
	metav1.SetMetaDataAnnotation(&crd.ObjectMeta, v1.ManifestDigestAnnotation, inventory.ReleasedDigest)
	if guard.CallsService(crd) {
		versions, err := e.gatherObjects(ctx, extension, crd)
		if err != nil {
			return err
		}
		serveOnly(crd, versions)
	}
	return e.writer.Edit(ctx, kube.Write{Extension: extension, Object: object.Identity()}, object.API, before, crd)
}

// serveOnly ends a CRD's conversion.
// Without that, a write through another version than an object's own would prune its fields.
func serveOnly(crd *apiextensionsv1.CustomResourceDefinition, versions []string) {
	crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
	webhook.InjectAs(crd, nil) // A CRD without a webhook may have no caBundle.
	delete(crd.Annotations, v1.UnconvertedVersionsAnnotation)
	for i := range crd.Spec.Versions {
		version := &crd.Spec.Versions[i]
		version.Served = slices.Contains(versions, version.Name)
		if len(versions) == 1 {
			version.Storage = version.Served
		}
	}
}

// gatherObjects stores all of a CRD's objects at one version, if it can, and returns the versions that they may have.
func (e *Engine) gatherObjects(
	ctx context.Context, extension *v1.ClusterExtension, crd *apiextensionsv1.CustomResourceDefinition,
) ([]string, error) {
	stored := crd.Status.StoredVersions
	storageVersion, err := apihelpers.GetCRDStorageVersion(crd)
	if err != nil || len(stored) <= 1 {
		return []string{storageVersion}, err
	}
	cannotConvert := func(err error) bool { return kube.ConversionFailed(err) || apierrors.IsNotFound(err) }
	migrator := storage.NewMigrator(e.options.Config, e.options.Writer)
	err = migrator.Rewrite(ctx, storage.Migration{Extension: extension, CRD: crd})
	switch {
	case errors.Is(err, storage.ErrLoss) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		return stored, nil // An object that may not be written, or not whole, stays at its version.
	case !cannotConvert(err):
		return []string{storageVersion}, err
	}
	// The webhook is dead, so an object can be read only at the version that it is stored at.
	for _, version := range stored {
		if err := e.readAll(ctx, crd, version); !cannotConvert(err) {
			return []string{version}, err
		}
	}
	return stored, nil
}

// readAll gets each of a CRD's objects by name, since a list may come from a cache that a webhook has filled earlier.
func (e *Engine) readAll(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition, version string) error {
	resource := schema.GroupVersionResource{Group: crd.Spec.Group, Version: version, Resource: crd.Spec.Names.Plural}
	objects := e.inventory.Metadata.Resource(resource)
	_, err := e.inventory.Pager.EachMetadata(ctx, resource, func(object *metav1.PartialObjectMetadata) error {
		_, err := objects.Namespace(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
		return client.IgnoreNotFound(err)
	})
	return err
}
