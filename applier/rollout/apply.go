package rollout

import (
	"cmp"
	"context"
	"errors"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/secret"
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
	if name := manifest.GetName(); it.id.name == it.alias {
		manifest.SetName(it.alias)
		manifest.SetAnnotations(labels.Merge(manifest.GetAnnotations(), labels.Set{v1.WebhookNameAnnotation: name}))
	}
	if revision.IdentityOf(manifest) != it.identity {
		return nil, errors.New("its stored manifest is of another object")
	}
	if manifest.GetAnnotations()[v1.ServingCertForAnnotation] != "" {
		delete(manifest.Object, "type") // It cannot change, and the Secret may have been another provider's.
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
	if err := staysHeadless(existing, manifest); err != nil {
		return nil, err
	}
	write := kube.Write{
		Extension: extension, Object: revision.IdentityOf(manifest), Content: manifest.GetAnnotations()[v1.ManifestDigestAnnotation],
		Secrets: secret.Values(manifest.Object), DryRun: dryRun,
	}
	if existing != nil {
		write.Rival = existing.lastWriter
	}
	var refused []string
	if !dropsAlias(existing, manifest) {
		object, err := e.sendApply(ctx, write, k, manifest, existing)
		if hasUnmergeableList(err) {
			return e.rewrite(ctx, write, k, manifest, existing, nil)
		}
		// A Secret or a ConfigMap has no defaults that could clash, so a rewrite would only drop others' values.
		if refused = clashes(err); existing == nil || len(refused) == 0 || guard.HoldsValues(existing.id.kind) {
			return object, err
		}
	}
	object, err := e.rewrite(ctx, write, k, manifest, existing, refused)
	if err != nil || dryRun {
		return object, err
	}
	// An update claims only the fields that it changes.
	manifest.SetResourceVersion("")
	if applied, err := e.sendApply(ctx, write, k, manifest, object); !hasUnmergeableList(err) {
		return applied, err
	}
	return object, nil
}

func (e *Engine) sendApply(ctx context.Context, write kube.Write, k *kind, manifest *unstructured.Unstructured, existing *live) (*live, error) {
	request := unstructured.Unstructured{Object: maps.Clone(manifest.Object)}
	metadata, _ := manifest.Object["metadata"].(map[string]any)
	request.Object["metadata"] = maps.Clone(metadata)
	switch {
	case existing == nil:
		request.SetResourceVersion(createOnly)
	case existing.owner == write.Extension.Name:
		// A resource version would conflict with every status update.
		// A CRD has few, and must not change between the check of its stored objects and the write.
		if request.SetUID(existing.uid); existing.id.kind == crdKind && !write.DryRun {
			request.SetResourceVersion(existing.resourceVersion)
		}
	default:
		request.SetResourceVersion(existing.resourceVersion)
	}
	body, err := revision.Encode(&request)
	if err != nil {
		return nil, err
	}
	return e.patch(ctx, write, k, types.ApplyPatchType, body)
}

func (e *Engine) patch(ctx context.Context, write kube.Write, k *kind, patchType types.PatchType, body []byte) (object *live, err error) {
	options := metav1.PatchOptions{FieldManager: cmp.Or(write.Manager, v1.FieldManager)}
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
