// Package check holds the checks of a revision: that its CRDs are safe for the objects already stored,
// which is asked again at each write, and that its service account may do all that is needed.
package check

import (
	"cmp"
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/storage"
)

// Checker is a rollout.Checker and a rollout.Preparer.
type Checker struct {
	client client.WithWatch
	pager  *kube.Pager
	writer *kube.Writer
	store  *applier.Store
	// migrator makes only dry runs in a preview.
	migrator *storage.Migrator
	// scans holds what was last found among each CRD's objects, so that a blocked upgrade need not list again.
	scans *cache.LRUExpireCache
	// atWrite is true for the last word before a write, which no earlier pass can stand in for.
	atWrite bool
}

// EngineOptions gives an engine these checks, in the controller or a preview. The client must not read from a cache.
func EngineOptions(config *rest.Config, c client.WithWatch, store *applier.Store, writer *kube.Writer) rollout.Options {
	checker := Checker{
		client: c, pager: kube.NewPager(config), writer: writer, store: store, scans: cache.NewLRUExpireCache(scansKept),
		migrator: storage.NewMigrator(config, cmp.Or(writer, &kube.Writer{})),
	}
	return rollout.Options{
		Config: config, Writer: writer,
		Checkers: []rollout.Checker{checker, platform{config, c}, patches{}, resources{}}, Preparer: checker,
		MayDelete: checker.mayDelete,
		Manifest: func(ctx context.Context, entry v1.PhaseObject) (*unstructured.Unstructured, error) {
			return applier.Manifest(ctx, store, entry)
		},
		ExtensionExists: func(ctx context.Context, name string) (bool, error) {
			err := c.Get(ctx, client.ObjectKey{Name: name}, &v1.ClusterExtension{})
			return !apierrors.IsNotFound(err), client.IgnoreNotFound(err)
		},
	}
}

// Check names every cause, but tells nothing of stored objects to one whose account may not write their CRD.
func (ch Checker) Check(ctx context.Context, review rollout.Review) (rollout.Verdict, error) {
	verdict, needs, err := ch.checkCRDs(ctx, review)
	if err != nil || review.Extension.Spec.ServiceAccount == nil {
		return verdict, err
	}
	fault, err := ch.checkPermissions(ctx, review, needs)
	if fault != nil {
		return rollout.Verdict{
			Faults: []v1.Finding{*fault}, Prepared: verdict.Prepared, Migrations: verdict.Migrations,
		}, err
	}
	return verdict, err
}

// Prepare judges a CRD against the objects that are stored now, whatever causes the write.
func (ch Checker) Prepare(
	ctx context.Context, review rollout.Review, manifest *unstructured.Unstructured,
) (finish func(context.Context), _ error) {
	if manifest.GroupVersionKind().GroupKind() != crdKind {
		return nil, nil
	}
	ch.atWrite = true
	outcome, err := ch.checkCRD(ctx, review, rollout.Write{Manifest: manifest})
	if err == nil && outcome.migration != nil {
		// The CRD has changed since the revision's checks. Its objects are judged again after the time that this takes.
		outcome.fault, err = ch.runner(*outcome.migration)(ctx, nil)
		if err == nil && outcome.fault == nil {
			outcome, err = ch.checkCRD(ctx, review, rollout.Write{Manifest: manifest})
		}
	}
	switch {
	case err != nil:
		return nil, err
	case outcome.fault != nil:
		return nil, errors.New(outcome.fault.String())
	case outcome.held != "":
		return nil, rollout.KeepError(outcome.held)
	case outcome.restore != nil:
		return nil, outcome.restore(ctx, review.Extension)
	case outcome.clearing != nil:
		return ch.clearAroundWrite(ctx, *outcome.clearing, manifest)
	}
	return nil, nil
}

// No manifest has these digests. So no repair undoes a CRD that has one, and any revision judges it before it writes.
const (
	unionDigest = "union"
	// restoringDigest is on a CRD whose storage version has gone back, until the older manifest is written.
	restoringDigest = "restoring"
	// retiringDigest is on a CRD that no longer serves the versions which its next manifest removes.
	retiringDigest = "retiring"
)

func digestOf(c metav1.Object) string { return c.GetAnnotations()[v1.ManifestDigestAnnotation] }

// markAs changes the digest of a CRD that is edited for the sake of another revision's manifest.
// One that is edited in a repair keeps its own, so that the repair can go on.
func markAs(digest string, edited *crd, wanted metav1.Object) {
	if digestOf(edited) != digestOf(wanted) {
		metav1.SetMetaDataAnnotation(&edited.ObjectMeta, v1.ManifestDigestAnnotation, digest)
	}
}

// edit writes what change does to a CRD that has been read.
func (ch Checker) edit(ctx context.Context, write kube.Write, live *crd, change func()) error {
	return ch.writer.Do(ctx, write, func(ctx context.Context) error {
		return kube.Edit(ctx, ch.client, live, change, client.FieldOwner(v1.FieldManager))
	})
}
