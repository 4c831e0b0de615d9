package rollout

import (
	"context"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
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
		versions, err := e.gatherObjects(ctx, write, crd)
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
func (e *Engine) gatherObjects(ctx context.Context, write kube.Write, crd *apiextensionsv1.CustomResourceDefinition) ([]string, error) {
	stored := crd.Status.StoredVersions
	storage, err := apihelpers.GetCRDStorageVersion(crd)
	if err != nil || len(stored) <= 1 {
		return []string{storage}, err
	}
	cannotConvert := func(err error) bool { return kube.ConversionFailed(err) || apierrors.IsNotFound(err) }
	err = e.eachObject(ctx, crd, storage, func(objects metadata.ResourceInterface, name string) error {
		return e.options.Writer.Do(ctx, write, func(ctx context.Context) error {
			_, err := objects.Patch(ctx, name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{FieldManager: v1.FieldManager})
			return err
		})
	})
	switch {
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err): // An object that may not be written stays at its version.
		return stored, nil
	case !cannotConvert(err):
		return []string{storage}, err
	}
	// The webhook is dead, so an object can be read only at the version that it is stored at.
	for _, version := range stored {
		if err := e.eachObject(ctx, crd, version, func(objects metadata.ResourceInterface, name string) error {
			_, err := objects.Get(ctx, name, metav1.GetOptions{})
			return err
		}); !cannotConvert(err) {
			return []string{version}, err
		}
	}
	return stored, nil
}

func (e *Engine) eachObject(
	ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition, version string, visit func(objects metadata.ResourceInterface, name string) error,
) error {
	resource := e.clients.metadata.Resource(schema.GroupVersionResource{Group: crd.Spec.Group, Version: version, Resource: crd.Spec.Names.Plural})
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return resource.List(ctx, options)
	})
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		object := item.(metav1.Object) //nolint:forcetypeassert // A list holds only API objects.
		return client.IgnoreNotFound(visit(resource.Namespace(object.GetNamespace()), object.GetName()))
	})
}
