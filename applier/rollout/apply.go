package rollout

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// createOnly is a resource version that no object has. An apply that carries it creates an absent
// object, and conflicts with a present one, which the inventory may not know of.
const createOnly = "1"

// load returns an item's manifest as it is applied.
func (e *Engine) load(ctx context.Context, extension string, it *item) (*unstructured.Unstructured, error) {
	manifest, err := e.options.Manifest(ctx, it.entry)
	if err != nil {
		return nil, err
	}
	if revision.IdentityOf(manifest) != it.identity {
		return nil, errors.New("its stored manifest is of another object")
	}
	manifest.SetLabels(labels.Merge(manifest.GetLabels(), v1.OwnerLabels(extension)))
	manifest.SetAnnotations(labels.Merge(manifest.GetAnnotations(), labels.Set{v1.ManifestDigestAnnotation: it.digest}))
	return manifest, nil
}

// apply creates an object if existing is nil, and otherwise updates that very object.
func (e *Engine) apply(
	ctx context.Context, extension *v1.ClusterExtension, k *kind, manifest *unstructured.Unstructured, existing *live, dryRun bool,
) (*live, error) {
	if e.options.Complete != nil && !dryRun {
		if err := e.options.Complete(ctx, manifest); err != nil {
			return nil, err
		}
	}
	request := unstructured.Unstructured{Object: maps.Clone(manifest.Object)}
	metadata, _ := manifest.Object["metadata"].(map[string]any)
	request.Object["metadata"] = maps.Clone(metadata)
	switch {
	case existing == nil:
		request.SetResourceVersion(createOnly)
	case existing.owner == extension.Name:
		// A resource version would conflict with every status update.
		// A CRD has few, and must not change between the check of its stored objects and the write.
		if request.SetUID(existing.uid); existing.id.kind == crdKind && !dryRun {
			request.SetResourceVersion(existing.resourceVersion)
		}
	default:
		request.SetResourceVersion(existing.resourceVersion)
	}
	body, err := revision.Encode(&request)
	if err != nil {
		return nil, err
	}
	write := kube.Write{
		Extension: extension, Object: revision.IdentityOf(manifest), Content: manifest.GetAnnotations()[v1.ManifestDigestAnnotation],
		Secrets: kube.SecretsOf(manifest), DryRun: dryRun,
	}
	if existing != nil {
		write.Rival = existing.lastWriter
	}
	return e.patch(ctx, write, k, types.ApplyPatchType, body)
}

func (e *Engine) patch(ctx context.Context, write kube.Write, k *kind, patchType types.PatchType, body []byte) (object *live, err error) {
	options := metav1.PatchOptions{FieldManager: v1.FieldManager}
	if patchType == types.ApplyPatchType {
		// An apply refuses unknown fields anyway. Validation would only parse the body again, to look for repeated keys.
		options.Force, options.FieldValidation = new(true), metav1.FieldValidationIgnore
	}
	if write.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	err = e.options.Writer.Do(ctx, write, func(ctx context.Context) (err error) {
		object, err = e.clients.patch(ctx, k, idOf(write.Object), patchType, body, options)
		return err
	})
	return object, err
}

// isStuckConversion reports whether an apply failed only because it drops a conversion webhook whose caBundle has another manager.
func isStuckConversion(err error, manifest *unstructured.Unstructured) bool {
	causes := causesOf(err)
	return manifest.GroupVersionKind().GroupKind() == crdKind && text(manifest.Object, "spec", "conversion", "strategy") != "Webhook" &&
		apierrors.IsInvalid(err) && len(causes) > 0 &&
		!slices.ContainsFunc(causes, func(cause metav1.StatusCause) bool { return !strings.HasPrefix(cause.Field, "spec.conversion") })
}

func (e *Engine) dropConversion(ctx context.Context, extension *v1.ClusterExtension, crd *live) (*live, error) {
	const patch = `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`
	return e.patch(ctx, kube.Write{Extension: extension, Object: crd.identity()}, crd.kind, types.MergePatchType, []byte(patch))
}
