package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/storage"
)

// lastWrites is the time that requests at a removed version get to end.
const lastWrites = time.Second

func allowsMigration(extension *v1.ClusterExtension) bool {
	return extension.Spec.Install.StorageMigration != v1.StorageMigrationNever
}

// isMigratable reports whether next removes a stored version, and a rewrite is all that it takes.
func isMigratable(live, next *crd) bool {
	stored := storageVersion(live)
	return len(droppedVersions(live, next)) > 0 && live.Spec.Scope == next.Spec.Scope &&
		versionOf(next, stored) != nil && versionOf(live, stored).Served
}

func removedVersions(live, next *crd) (removed []string) {
	for _, version := range live.Spec.Versions {
		if versionOf(next, version.Name) == nil {
			removed = append(removed, version.Name)
		}
	}
	return removed
}

// judgeMigration judges an upgrade as it will be after the migration.
func (ch Checker) judgeMigration(
	ctx context.Context, extension *v1.ClusterExtension, live, next *crd, enforcement v1.CRDUpgradeSafetyEnforcement,
) (crdOutcome, error) {
	migrated := live.DeepCopy()
	migrated.Status.StoredVersions = []string{storageVersion(live)}
	outcome, err := ch.judgeUpgrade(ctx, migrated, next, enforcement)
	unconverted := outcome.fault != nil && outcome.fault.Code == CodeConversionFailed
	if err != nil || outcome.fault != nil && !unconverted {
		return outcome, err
	}
	migration := storage.Migration{Extension: extension, CRD: live, Removed: removedVersions(live, next)}
	preview := ch.writer == nil
	if preview {
		migration.Extension = nil // The user need not be allowed to act as the service account.
	}
	// The controller's migration begins with Verify. Here it foretells that, or finds the object that a list failed on.
	if preview || unconverted {
		err = ch.migrator.Verify(ctx, migration)
	}
	switch fault := migrationFault(migration, err); {
	case ch.deniesReader(err):
		outcome.warning = "whether its objects can be migrated whole was not checked: " + err.Error()
	case fault != nil:
		return crdOutcome{fault: fault}, nil
	case err != nil:
		return crdOutcome{}, err
	}
	if outcome.fault == nil {
		outcome.migration, outcome.needs = &migration, []rbacv1.PolicyRule{storedVersionsNeed(live.Name)}
		if extension.Spec.ServiceAccount != nil && !ch.isEmpty(ctx, live) {
			outcome.needs = append(outcome.needs, rewriteNeed(live.Name))
		}
	}
	return outcome, nil
}

func announce(migration storage.Migration) string {
	return fmt.Sprintf("a storage migration comes first: each object is rewritten at %s, since %s is removed",
		storageVersion(migration.CRD), strings.Join(migration.Removed, ", "))
}

func (ch Checker) runner(migration storage.Migration) func(context.Context, func(string)) (*v1.Finding, error) {
	return func(ctx context.Context, report func(progress string)) (*v1.Finding, error) {
		migration.Report = report
		err := ch.migrator.Migrate(ctx, migration)
		if fault := migrationFault(migration, err); fault != nil || err == nil {
			return fault, nil
		}
		return nil, fmt.Errorf("migrating its objects to %s: %w", storageVersion(migration.CRD), err)
	}
}

// migrationFault words an error that no retry cures, with its cure. It returns nil for any other.
func migrationFault(migration storage.Migration, err error) *v1.Finding {
	refusal, refused := errors.AsType[*storage.Refusal](err)
	var cure string
	switch {
	case errors.Is(err, storage.ErrLoss):
		cure = "save what you need of these fields, then delete each object, or write it once, which drops them: " +
			"kubectl annotate " + migration.CRD.Name + " NAME -n NAMESPACE migrated=true"
	case errors.Is(err, storage.ErrHiddenLoss):
		cure = "the version that they were written at is not served, so they cannot be read; to give them up, " +
			byHand(migration.CRD)
	case kube.ConversionFailed(err): // The API server fails an edit or a delete of such an object in the same way.
		cure = "mend the running operator's conversion webhook"
	case refused && refusal.IsLasting():
		cure = "edit or delete these objects, or mend what refuses them"
	case !refused && apierrors.IsForbidden(err):
		cure = "allow that"
	default:
		return nil
	}
	cause := fmt.Sprintf("its objects cannot be migrated to %s: %v", storageVersion(migration.CRD), err)
	return &v1.Finding{Code: CodeMigrationFailed, Cause: cause, Cure: cure}
}

func byHand(live *crd) string {
	return fmt.Sprintf("migrate by hand: kubectl get %[1]s -A -o json | kubectl replace -f - && "+
		`kubectl patch crd %[1]s --subresource status --type merge -p '{"status":{"storedVersions":[%[2]q]}}'`,
		live.Name, storageVersion(live))
}

// cureForStoredVersions is for an upgrade that removes a stored version, and that Revisor does not migrate.
func cureForStoredVersions(live, next *crd) string {
	stored := storageVersion(live)
	if isMigratable(live, next) {
		return "set spec.install.storageMigration: WhenNeeded, or " + byHand(live)
	}
	usable := func(version crdVersion) bool { return version.Served && versionOf(next, version.Name) != nil }
	target := indexOf(live, storageVersion(next))
	if target < 0 || !usable(live.Spec.Versions[target]) {
		target = slices.IndexFunc(live.Spec.Versions, usable)
	}
	why := "objects are still being stored at " + stored
	if versionOf(next, stored) != nil {
		why = "its storage version " + stored + " is not served"
	}
	if target < 0 {
		return fmt.Sprintf("%s, and it serves no version that stays: first upgrade to a release that stores %s and "+
			"still has %s, or else back up its objects and delete them", why, storageVersion(next), stored)
	}
	return fmt.Sprintf("%s, and Revisor never changes the storage version: first run a release that stores %s. "+
		"If there is none, go back to the running one with this in spec.config.inline.patches, "+
		"and then upgrade without it: "+
		`{target: {kind: CustomResourceDefinition, name: %s}, patch: '[{op: replace, path: /spec/versions/%d/storage, `+
		`value: false}, {op: replace, path: /spec/versions/%d/storage, value: true}]'}`,
		why, live.Spec.Versions[target].Name, live.Name, indexOf(live, stored), target)
}

// clearingFor returns nil unless next removes a version, stored or not, that managedFields may name.
func clearingFor(extension *v1.ClusterExtension, live, next *crd) *storage.Migration {
	removed := removedVersions(live, next)
	if len(removed) == 0 || !allowsMigration(extension) {
		return nil
	}
	return &storage.Migration{Extension: extension, CRD: live, Removed: removed}
}

// clearAroundWrite clears managedFields before a CRD's write. It first stops serving the removed versions, so that no
// client adds an entry afterwards: some API servers drop all of an object's entries at an update if one has an unknown
// version. It returns a function that clears again after the write, in case an API server was slow to stop.
// A failure to clear holds nothing up, since the webhook that refuses may need the rollout to end.
func (ch Checker) clearAroundWrite(
	ctx context.Context, clearing storage.Migration, next metav1.Object,
) (finish func(context.Context), _ error) {
	if err := ch.stopServing(ctx, clearing, next); err != nil {
		return nil, fmt.Errorf("ceasing to serve %s: %w", strings.Join(clearing.Removed, ", "), err)
	}
	attempt := func(ctx context.Context) {
		if err := ch.migrator.ClearManagedFields(ctx, clearing); err != nil {
			log.FromContext(ctx).Error(err, "Cannot clear outdated managedFields", "crd", clearing.CRD.Name)
		}
	}
	attempt(ctx)
	return attempt, nil
}

// stopServing marks the CRD, so that no repair undoes the change. It waits for the last requests.
func (ch Checker) stopServing(ctx context.Context, clearing storage.Migration, next metav1.Object) error {
	live := clearing.CRD.DeepCopy()
	if !slices.ContainsFunc(clearing.Removed, func(version string) bool { return serves(live, version) }) {
		return nil
	}
	err := ch.edit(ctx, kube.Write{Extension: clearing.Extension}, live, func() {
		for _, version := range clearing.Removed {
			versionOf(live, version).Served = false
		}
		markAs(retiringDigest, live, next)
	})
	if err != nil {
		return err
	}
	select {
	case <-time.After(lastWrites):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
