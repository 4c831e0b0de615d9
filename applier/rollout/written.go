package rollout

import (
	"context"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// HasWritten reports whether a revision has changed any object. installed is the revision that it is to replace, or nil.
func (e *Engine) HasWritten(
	ctx context.Context, extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision,
) (bool, error) {
	if err := e.kinds.begin(ctx); err != nil {
		return false, err
	}
	stamp, before := revision.StampOf(rev).String(), e.planFor(extension.Name, installed)
	return slices.ContainsFunc(e.planFor(extension.Name, rev).inOrder(), func(it *item) bool {
		if it.replacing || it.isBeingWritten() {
			return true
		}
		object := e.inventory.get(it.id)
		return object != nil && (object.stamp == stamp || object.digest == it.digest && !before.has(it))
	}), nil
}

// Workloads returns the stamps on an extension's objects, and the manifest digest of each of its workloads.
// Without a workload nothing runs, and the other objects are data that an uninstall has kept.
func (e *Engine) Workloads(
	ctx context.Context, extension *v1.ClusterExtension,
) (digests map[v1.ObjectIdentity]string, stamps []string, err error) {
	err = e.kinds.begin(ctx)
	digests = map[v1.ObjectIdentity]string{}
	for _, object := range e.inventory.ownedBy(extension.Name) {
		if object.deleting || object.digest == "" || object.digest == releasedDigest {
			continue
		}
		if object.id.kind == deploymentKind {
			digests[object.identity()] = object.digest
		}
		// Anybody may have written what is in another namespace.
		if object.stamp != "" && (object.id.namespace == "" || object.id.namespace == extension.Spec.Namespace) {
			stamps = append(stamps, object.stamp)
		}
	}
	return digests, stamps, err
}

// PreviewWorkloads is Workloads for a command, as far as its user may read.
func PreviewWorkloads(
	ctx context.Context, options Options, extension *v1.ClusterExtension,
) (digests map[v1.ObjectIdentity]string, stamps []string, _ error) {
	e, _, err := newPreview(ctx, options, extension.Name)
	if err != nil {
		return nil, nil, err
	}
	return e.Workloads(ctx, extension)
}
