package rollout

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// A Checker adds checks of its own to those that a revision must pass before its first write.
type Checker interface {
	// Check writes nothing. Its error is for what a retry may cure; findings go in the Verdict.
	Check(ctx context.Context, review Review) (Verdict, error)
}

// A Preparer has the last word just before a write, whatever causes that. It may change the live object first.
type Preparer interface {
	// Prepare runs before each update of an object, which its error prevents.
	// It must be safe to repeat, and quick when there is nothing to do.
	// finish, if not nil, is called once the update has been made.
	Prepare(
		ctx context.Context, review Review, manifest *unstructured.Unstructured,
	) (finish func(context.Context), err error)
	// Widen follows each decision to keep an object in place of a manifest, and has it do that manifest's work too.
	// It may add to the live object, and takes nothing from it. It must be safe to repeat.
	Widen(ctx context.Context, extension *v1.ClusterExtension, manifest *unstructured.Unstructured) error
}

// KeepError is Prepare's reason to leave an object as it is, and to let the rollout go on all the same.
type KeepError string

func (k KeepError) Error() string { return string(k) }

// Review is a revision, as a Checker sees it. Nothing in it may be changed.
type Review struct {
	Extension *v1.ClusterExtension
	// Rollback is true when the revision runs a bundle that the extension went back to.
	// For Prepare it is also true when the manifest has been installed before.
	Rollback bool
	// Objects is every object of the revision that the cluster can serve, or will. Prepare does not get it.
	Objects []v1.ObjectIdentity
	// Resources has the plural name of each kind that the cluster serves now. Prepare does not get it.
	Resources map[schema.GroupKind]string
	// Writes is those of them that will be created or updated. Prepare does not get it.
	Writes []Write
	// Removals is the extension's objects that the revision lacks. Prepare does not get it.
	Removals []v1.ObjectIdentity
	// Revision is the one under review, and Installed the one that it is to replace, or nil. Prepare gets neither.
	Revision, Installed *v1.ClusterExtensionRevision
	// Load returns the manifest of one of Objects. Prepare does not get it.
	Load func(context.Context, v1.ObjectIdentity) (*unstructured.Unstructured, error)
}

// Write is a manifest that is about to be applied.
type Write struct {
	Manifest *unstructured.Unstructured
	// Create is true when the extension has no such object yet. Someone else's may exist, and be adopted.
	Create bool
	// Repair is true when the installed revision has the same manifest. The write then goes back, as a rollback's does.
	Repair bool
	// ResourceVersion is the latest known of the extension's object, if any.
	// The API server can answer a read at it from its cache.
	ResourceVersion string
}

// Verdict is what a Checker found.
type Verdict struct {
	// Faults block the revision.
	Faults []v1.Finding
	// Warnings go into the revision's status.
	Warnings []string
	// Held objects stay as they are in the cluster for as long as the revision runs.
	Held []v1.ObjectStatus
	// Obstacles are objects that the user has been told to delete or to edit.
	Obstacles []v1.ObjectIdentity
	// Prepared objects may fail their dry run, since they are valid only after Prepare.
	Prepared []v1.ObjectIdentity
	// Migrations must have been run before the revision's first write.
	Migrations []Migration
}

// Migration rewrites a CRD's objects, so that the CRD can lose a version at which they are stored.
type Migration struct {
	CRD v1.ObjectIdentity
	// Run may take long, and is safe to repeat. Its fault blocks the revision, and a retry may cure its error.
	Run func(ctx context.Context, report func(progress string)) (fault *v1.Finding, err error)
}
