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
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/storage"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// releasedDigest is on an object that is kept only for its data. No manifest has it, so whoever wants the object writes it again.
const releasedDigest = "released"

func convertsByWebhook(crd *live) bool {
	return crd.digest != releasedDigest && parseFields(crd.fields).at("spec", "conversion", "webhook") != nil
}

// release lets go of a CRD that stays: another extension may take it, and it calls no webhook that is about to go.
func (e *Engine) release(ctx context.Context, extension *v1.ClusterExtension, object *live) error {
	if object.digest == releasedDigest || extension.DeletionTimestamp != nil && object.fields != nil && !convertsByWebhook(object) {
		return nil // The end of its extension frees it too.
	}
	before, err := e.clients.crds.Get(ctx, object.id.name, metav1.GetOptions{})
	if err != nil || before.Labels[v1.OwnerNameLabel] != extension.Name {
		return client.IgnoreNotFound(err)
	}
	write, crd := kube.Write{Extension: extension, Object: object.identity()}, before.DeepCopy()
	metav1.SetMetaDataAnnotation(&crd.ObjectMeta, v1.ManifestDigestAnnotation, releasedDigest)
	if guard.CallsService(crd) {
		versions, err := e.gatherObjects(ctx, extension, crd)
		if err != nil {
			return err
		}
		serveOnly(crd, versions)
	}
	body, err := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}).Data(crd)
	if err == nil {
		object, err = e.patch(ctx, write, object.kind, types.MergePatchType, body)
	}
	if err == nil {
		e.inventory.learn(object)
	}
	return err
}

// serveOnly ends a CRD's conversion. Without that, a write through another version than an object's own would prune its fields.
func serveOnly(crd *apiextensionsv1.CustomResourceDefinition, versions []string) {
	crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
	webhook.InjectAs(crd, nil) // A CRD without a webhook may have no caBundle.
	delete(crd.Annotations, v1.UnconvertedVersionsAnnotation)
	for i := range crd.Spec.Versions {
		version := &crd.Spec.Versions[i]
		if version.Served = slices.Contains(versions, version.Name); len(versions) == 1 {
			version.Storage = version.Served
		}
	}
}

// gatherObjects has a CRD's objects all stored at one version, if it can, and returns the versions at which they may be.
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
	pager, objects := kube.NewPager(e.options.Config), e.clients.metadata.Resource(resource)
	_, err := pager.EachMetadata(ctx, resource, func(object *metav1.PartialObjectMetadata) error {
		_, err := objects.Namespace(object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
		return client.IgnoreNotFound(err)
	})
	return err
}
