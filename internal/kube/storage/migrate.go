// Package storage moves custom resources to their CRD's storage version. It is the only code that rewrites them.
//
// It keeps no record of its own. To rewrite an object twice does no harm, and status.storedVersions is trimmed last,
// so a migration that was cut short is simply run again.
package storage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// settling is the time that every API server gets to learn of a new storage version. Nothing tells when they all have.
const settling = 5 * time.Second

// Migrator reads as its config's user, and writes through a Writer.
type Migrator struct {
	// cluster is nil if the config is unusable, which each migration then reports.
	cluster  *kube.Clients
	unusable error
	// refused holds the objects at which each pass last failed.
	refused *cache.LRUExpireCache
}

// NewMigrator makes no request.
func NewMigrator(config *rest.Config, writer *kube.Writer) *Migrator {
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{} // A deprecated version would give one for each object.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	cluster, err := kube.NewClients(config, writer)
	return &Migrator{cluster, err, cache.NewLRUExpireCache(refusalsKept)}
}

// Migration is the work on one CRD's objects.
type Migration struct {
	// Extension is in whose name they are written. Without it, the config's own user writes.
	Extension *v1.ClusterExtension
	// CRD is as it is in the cluster.
	CRD *apiextensionsv1.CustomResourceDefinition
	// Removed is the versions that the CRD is about to lose.
	Removed []string
	// Report, if set, is told of the progress, by several goroutines.
	Report func(progress string)
}

func (m Migration) storageVersion() string {
	name, _ := apihelpers.GetCRDStorageVersion(m.CRD) // The API server takes no CRD without one.
	return name
}

func (m Migration) resource(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: m.CRD.Spec.Group, Version: version, Resource: m.CRD.Spec.Names.Plural}
}

func (m Migration) report(format string, args ...any) {
	if m.Report != nil {
		m.Report(fmt.Sprintf(format, args...))
	}
}

// job is a Migration that a Migrator works on.
type job struct {
	*Migrator
	Migration
}

// Verify returns a *Refusal if a rewrite would take a field from an object. It changes nothing.
func (m *Migrator) Verify(ctx context.Context, migration Migration) error {
	return job{m, migration}.verify(ctx)
}

// Rewrite stores every object at the storage version, once Verify has found that none is harmed by that.
func (m *Migrator) Rewrite(ctx context.Context, migration Migration) error {
	j, storage := job{m, migration}, migration.storageVersion()
	return j.verify(ctx, pass{version: storage, outcome: "rewritten at " + storage, visit: j.rewrite})
}

// Migrate rewrites every object, and then leaves only the storage version in status.storedVersions.
func (m *Migrator) Migrate(ctx context.Context, migration Migration) error {
	if wait := unsettledFor(migration.CRD, time.Now()); wait > 0 {
		migration.report("waiting for every API server to store at %s", migration.storageVersion())
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := m.Rewrite(ctx, migration); err != nil {
		return err
	}
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return m.trim(ctx, migration) })
	if err != nil {
		return fmt.Errorf("trimming status.storedVersions: %w", err)
	}
	return nil
}

// unsettledFor returns how long an API server may yet go by a CRD's former storage version.
func unsettledFor(crd *apiextensionsv1.CustomResourceDefinition, now time.Time) time.Duration {
	changed := crd.CreationTimestamp.Time
	for _, entry := range crd.ManagedFields {
		if entry.Subresource == "" && entry.Time != nil && entry.Time.After(changed) {
			changed = entry.Time.Time
		}
	}
	return min(changed.Add(settling).Sub(now), settling) // The API server's clock may be ahead.
}

func (m *Migrator) trim(ctx context.Context, migration Migration) error {
	crd := migration.CRD
	current, err := m.cluster.CRDs.Get(ctx, crd.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	// Objects may have been stored at another version meanwhile, even if the storage version is the same again.
	if current.GetUID() != crd.UID || current.GetGeneration() != crd.Generation {
		return errors.New("the CRD has changed during the migration")
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"storedVersions":[%q]}}`,
		current.GetResourceVersion(), migration.storageVersion())
	return m.cluster.Writer.Do(ctx, kube.Write{Extension: migration.Extension}, func(ctx context.Context) error {
		options := metav1.PatchOptions{FieldManager: v1.FieldManager}
		_, err := m.cluster.CRDs.Patch(ctx, crd.Name, types.MergePatchType, patch, options, "status")
		return err
	})
}

// isGone tells an object that was deleted from one whose namespace or version was, which is still stored.
func isGone(err error, migration Migration, name string) bool {
	details := kube.StatusOf(err).Details
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		details != nil && details.Name == name && details.Group == migration.CRD.Spec.Group
}
