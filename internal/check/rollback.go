package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// storageProbeTimeout bounds the reads that may wait on a dead conversion webhook.
const storageProbeTimeout = time.Minute

// judgeRollback replaces the newer CRD if that is safe, else keeps it if the older operator can work with the union of
// the two, else takes its storage version back, else refuses.
func (ch Checker) judgeRollback(
	ctx context.Context, live, older *crd, enforcement v1.CRDUpgradeSafetyEnforcement,
) (crdOutcome, error) {
	unsafe, err := ch.whyUnsafe(ctx, live, older, enforcement)
	if unsafe == "" {
		return crdOutcome{}, err
	}
	unusable := whyUnusable(live, older)
	if unusable == "" {
		if _, err := validUnion(ctx, live, older); err != nil {
			unusable = err.Error()
		}
	}
	kept := crdOutcome{held: "the newer CRD is kept, since the older one cannot safely replace it: " + unsafe +
		"; it gets what only the older one has"}
	// A CRD whose storage version has gone back looks usable, but is only half way.
	if unusable == "" && digestOf(live) != restoringDigest {
		return kept, nil
	}
	obstacle, cure := unsafe, "back up its objects and delete the CRD to go on"
	if live.Spec.Scope == older.Spec.Scope {
		if obstacle, cure, err = ch.whyNotRestored(ctx, live, older); err != nil {
			return crdOutcome{}, err
		}
	}
	dropped := strings.Join(droppedVersions(live, older), ", ")
	switch {
	case obstacle != "" && unusable == "":
		return kept, nil
	case obstacle != "":
		const cause = "cannot roll back: the newer CRD cannot be kept, since %s, nor replaced, since %s"
		return refusal(CodeRollbackUnsafe, fmt.Sprintf(cause, unusable, obstacle), cure), nil
	case dropped == "":
		return crdOutcome{}, nil
	}
	storage := storageVersion(older)
	return crdOutcome{
		warning: fmt.Sprintf("the storage version goes back to %s, as nothing is stored at %s", storage, dropped),
		restore: func(ctx context.Context, extension *v1.ClusterExtension) error {
			if err := ch.restoreStorage(ctx, extension, live, older); err != nil {
				return fmt.Errorf("taking the storage version back to %s: %w", storage, err)
			}
			return nil
		},
	}, nil
}

// whyUnsafe says why older cannot replace live. None checks as InUse does, since to keep a CRD blocks nothing.
func (ch Checker) whyUnsafe(
	ctx context.Context, live, older *crd, enforcement v1.CRDUpgradeSafetyEnforcement,
) (string, error) {
	risks := fatalRisks(live, older)
	if enforcement == v1.EnforcementStrict {
		risks = Risks(live, older)
	}
	if found := summaryOf(risks); found.count > 0 {
		return found.String(), nil
	}
	harm, err := ch.harmToStored(ctx, live, older, anyField)
	if isLasting(err) {
		return err.Error(), nil
	}
	return harm.String(), err
}

// whyNotRestored says why older cannot replace live even once the storage version has gone back, and what cures that.
func (ch Checker) whyNotRestored(ctx context.Context, live, older *crd) (cause, cure string, _ error) {
	if err := ch.nothingStoredAt(ctx, live, older); isLasting(err) {
		return err.Error(), cureForNewerStorage(live, older), nil
	} else if err != nil {
		return "", "", err
	}
	switch harm, err := ch.harmToStored(ctx, withStorageOf(live, older), older, beyondDefaults); {
	case isLasting(err):
		return err.Error(), "edit or delete these objects", nil
	case err != nil || harm.count == 0:
		return "", "", err
	default:
		return harm.String(), harm.cure(), nil
	}
}

// cureForNewerStorage says how to have no object stored at the versions that older lacks.
func cureForNewerStorage(live, older *crd) string {
	storage, dropped := storageVersion(older), strings.Join(droppedVersions(live, older), ", ")
	if !serves(live, storage) { // As after a storage migration. No object can be rewritten at that version.
		return fmt.Sprintf("first go back to a release that serves both %s and %s, and from there to this one; "+
			"if there is none, back up its objects and delete them", storage, dropped)
	}
	return fmt.Sprintf("delete its objects, or rewrite them at %[1]s and remove %[2]s from the CRD's "+
		"status.storedVersions; back them up first, since they lose what only %[2]s can hold", storage, dropped)
}

// whyUnusable says why the older operator could not work with the live CRD.
func whyUnusable(live, older *crd) string {
	if live.Spec.Scope != older.Spec.Scope {
		return "it has another scope"
	}
	olderConverts := conversionEndpoint(live) == conversionEndpoint(older) && len(droppedVersions(live, older)) == 0
	if convertsByWebhook(live) && !olderConverts {
		return "it needs a conversion webhook that the older operator lacks"
	}
	if !serves(live, storageVersion(older)) {
		return "it does not serve " + storageVersion(older)
	}
	if _, err := unionOf(live, older); err != nil {
		return err.Error()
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
func (ch Checker) nothingStoredAt(ctx context.Context, live, older *crd) error {
	dropped := droppedVersions(live, older)
	if len(dropped) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storageProbeTimeout)
	defer cancel()
	readAt := storageVersion(older)
	if !serves(live, readAt) {
		readAt = storageVersion(live)
	}
	var suspect error
	err := ch.eachObject(ctx, live, readAt, func(object *unstructured.Unstructured) error {
		for _, version := range dropped {
			probe := &unstructured.Unstructured{}
			probe.SetGroupVersionKind(kindAt(live, version))
			err := ch.client.Get(ctx, client.ObjectKeyFromObject(object), probe)
			if err == nil {
				suspect = lastingError{fmt.Errorf("%s may be stored at %s", revision.IdentityOf(object), version)}
				return suspect
			}
			if meta.IsNoMatchError(err) {
				return lastingError{err}
			}
			if !kube.ConversionFailed(err) && client.IgnoreNotFound(err) != nil {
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

// withStorageOf returns live with older's storage version. It serves only what can be read now.
func withStorageOf(live, older *crd) *crd {
	restored, storage := live.DeepCopy(), storageVersion(older)
	if versionOf(restored, storage) == nil {
		added := *versionOf(older, storage)
		added.Served = false
		restored.Spec.Versions = append(restored.Spec.Versions, added)
	}
	storeAt(restored, storage)
	isDropped := func(name string) bool { return versionOf(older, name) == nil }
	restored.Status.StoredVersions = slices.DeleteFunc(storedVersions(restored), isDropped)
	return restored
}

func storeAt(c *crd, version string) {
	for i := range c.Spec.Versions {
		c.Spec.Versions[i].Storage = c.Spec.Versions[i].Name == version
	}
}

// restoreStorage takes two writes, and the older manifest follows as a third. The first marks the CRD,
// so that no repair undoes it, and a later attempt goes on from there.
func (ch Checker) restoreStorage(ctx context.Context, extension *v1.ClusterExtension, live, older *crd) error {
	write, switched, storage := kube.Write{Extension: extension}, live.DeepCopy(), storageVersion(older)
	err := ch.edit(ctx, write, switched, func() {
		switched.Spec = withStorageOf(live, older).Spec
		if !serves(live, storage) { // Its schema may be a stub, and is about to prune every write.
			*versionOf(switched, storage) = *versionOf(older, storage).DeepCopy()
		}
		markAs(restoringDigest, switched, older)
	})
	if err != nil {
		return err
	}
	// An object may have been written since the check. Look again, now that new writes go to the old version.
	if err := ch.nothingStoredAt(ctx, switched, older); isLasting(err) {
		return errors.Join(err, ch.edit(ctx, write, switched, func() {
			storeAt(switched, storageVersion(live))
			markAs(digestOf(live), switched, older)
		}))
	} else if err != nil {
		return err
	}
	return ch.writer.Do(ctx, write, func(ctx context.Context) error {
		patch := client.MergeFromWithOptions(switched, client.MergeFromWithOptimisticLock{})
		return ch.client.Status().Patch(ctx, withStorageOf(switched, older), patch, client.FieldOwner(v1.FieldManager))
	})
}
