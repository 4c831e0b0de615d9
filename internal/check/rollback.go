package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/revision"
)

// storageProbeTimeout bounds the reads that may wait on a dead conversion webhook.
const storageProbeTimeout = time.Minute

// judgeRollback replaces the newer CRD if that is safe, else keeps it if the older operator can work with it, else takes
// its storage version back, else refuses.
func (g Guard) judgeRollback(ctx context.Context, live, older *crd, enforcement v1.CRDUpgradeSafetyEnforcement) crdOutcome {
	unsafe := g.whyUnsafe(ctx, live, older, enforcement, anyField)
	if unsafe == "" {
		return crdOutcome{}
	}
	unusable := whyUnusable(live, older)
	if unusable == "" {
		return crdOutcome{held: "the newer CRD is kept, since the older one cannot safely replace it: " + unsafe}
	}
	refuse := func(why string) crdOutcome {
		return crdOutcome{fault: fmt.Sprintf("cannot roll back: the newer CRD cannot be kept, since %s, nor replaced, since %s", unusable, why)}
	}
	if live.Spec.Scope != older.Spec.Scope {
		return refuse(unsafe + "; back up its objects and delete the CRD to go on")
	}
	dropped := droppedVersions(live, older)
	if err := g.nothingStoredAt(ctx, live, older); err != nil {
		return refuse(fmt.Sprintf("%v; delete its objects, or rewrite them at %s and remove %s from the CRD's status.storedVersions",
			err, storageVersion(older), strings.Join(dropped, ", ")))
	}
	if why := g.whyUnsafe(ctx, withStorageOf(live, older), older, v1.EnforcementInUse, beyondDefaults); why != "" {
		return refuse(why + "; edit or delete these objects")
	}
	if len(dropped) == 0 {
		return crdOutcome{}
	}
	return crdOutcome{restore: true, warning: fmt.Sprintf("the storage version goes back to %s, as nothing is stored at %s",
		storageVersion(older), strings.Join(dropped, ", "))}
}

// whyUnsafe says why older cannot replace live. None checks as InUse does: keeping a CRD blocks nothing and loses nothing.
func (g Guard) whyUnsafe(ctx context.Context, live, older *crd, enforcement v1.CRDUpgradeSafetyEnforcement, counted losses) string {
	risks := fatalRisks(live, older)
	if enforcement == v1.EnforcementStrict {
		risks = Risks(live, older)
	}
	if found := findingsOf(risks); found.count > 0 {
		return found.String()
	}
	harm, err := harmToStored(ctx, g.Client, live, older, counted)
	if err != nil {
		return err.Error()
	}
	return harm.String()
}

// whyUnusable says why the older operator could not work with the live CRD.
func whyUnusable(live, older *crd) string {
	if live.Spec.Scope != older.Spec.Scope {
		return "it has another scope"
	}
	if convertsByWebhook(live) && (conversionEndpoint(live) != conversionEndpoint(older) || len(droppedVersions(live, older)) > 0) {
		return "it needs a conversion webhook that the older operator lacks"
	}
	if v := versionOf(live, storageVersion(older)); v == nil || !v.Served {
		return "it does not serve " + storageVersion(older)
	}
	return ""
}

func conversionEndpoint(c *crd) string {
	if !convertsByWebhook(c) || c.Spec.Conversion.Webhook == nil || c.Spec.Conversion.Webhook.ClientConfig == nil {
		return ""
	}
	switch config := c.Spec.Conversion.Webhook.ClientConfig; {
	case config.Service != nil:
		return config.Service.Namespace + "/" + config.Service.Name
	case config.URL != nil:
		return *config.URL
	}
	return ""
}

// nothingStoredAt proves that no object is stored at a version that older lacks. The API does not tell an object's
// stored version, but an object whose read at a version fails in the conversion webhook is not stored at that one.
func (g Guard) nothingStoredAt(ctx context.Context, live, older *crd) error {
	dropped := droppedVersions(live, older)
	if len(dropped) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storageProbeTimeout)
	defer cancel()
	readAt := storageVersion(older)
	if v := versionOf(live, readAt); v == nil || !v.Served {
		readAt = storageVersion(live)
	}
	var suspect error
	err := eachObject(ctx, g.Client, live, readAt, func(object *unstructured.Unstructured) error {
		for _, version := range dropped {
			probe := &unstructured.Unstructured{}
			probe.SetGroupVersionKind(schema.GroupVersionKind{Group: live.Spec.Group, Version: version, Kind: live.Spec.Names.Kind})
			err := g.Client.Get(ctx, client.ObjectKeyFromObject(object), probe)
			if err == nil {
				suspect = fmt.Errorf("%s may be stored at %s", revision.IdentityOf(object), version)
				return suspect
			}
			if !conversionFailed(err) && client.IgnoreNotFound(err) != nil {
				return err
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, suspect) {
		return fmt.Errorf("objects may be stored at %s (reading them at %s: %w)", strings.Join(dropped, ", "), readAt, err)
	}
	return err
}

// conversionFailed recognises the API server's message, which comes with no reason of its own.
func conversionFailed(err error) bool { return strings.Contains(err.Error(), "conversion webhook for") }

// withStorageOf returns live as it will be once its storage version is older's again.
func withStorageOf(live, older *crd) *crd {
	restored, storage := live.DeepCopy(), storageVersion(older)
	if versionOf(restored, storage) == nil {
		restored.Spec.Versions = append(restored.Spec.Versions, *versionOf(older, storage))
	}
	for i := range restored.Spec.Versions {
		restored.Spec.Versions[i].Storage = restored.Spec.Versions[i].Name == storage
	}
	restored.Status.StoredVersions = slices.DeleteFunc(storedVersions(restored), func(name string) bool { return versionOf(older, name) == nil })
	return restored
}

// Prepare takes a CRD's storage version back, so that the API server accepts the older manifest of a rollback.
func (g Guard) Prepare(ctx context.Context, review rollout.Review, manifest *unstructured.Unstructured) error {
	if !review.Rollback || manifest.GroupVersionKind().GroupKind() != crdKind {
		return nil
	}
	live := &crd{}
	if err := g.Client.Get(ctx, client.ObjectKey{Name: manifest.GetName()}, live); err != nil {
		return client.IgnoreNotFound(err)
	}
	older, err := AsCRD(manifest)
	if err != nil || len(droppedVersions(live, older)) == 0 {
		return err
	}
	if err := g.restoreStorage(ctx, review.Extension, live, older); err != nil {
		return fmt.Errorf("taking the storage version back to %s: %w", storageVersion(older), err)
	}
	return nil
}

func (g Guard) restoreStorage(ctx context.Context, extension *v1.ClusterExtension, live, older *crd) error {
	writer, err := g.WriterFor(extension)
	if err != nil {
		return err
	}
	owner := client.FieldOwner(v1.FieldManager)
	switched := withStorageOf(live, older)
	switched.Status = live.Status
	if storageVersion(live) != storageVersion(older) {
		if err := writer.Patch(ctx, switched, client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}), owner); err != nil {
			return err
		}
	}
	// An object may have been written since the check. Look again, now that new writes go to the old version.
	if err := g.nothingStoredAt(ctx, switched, older); err != nil {
		return err
	}
	return writer.Status().Patch(ctx, withStorageOf(switched, older), client.MergeFrom(switched), owner)
}
