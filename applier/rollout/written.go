package rollout

import (
	"context"
	"errors"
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
	ctx context.Context, extension string,
) (digests map[v1.ObjectIdentity]string, stamps []string, err error) {
	if e.kinds.unwatched {
		var unread []v1.ObjectStatus
		if unread, err = e.kinds.search(ctx, extension); len(unread) > 0 {
			err = errors.New(unread[0].String())
		}
	} else {
		err = e.kinds.begin(ctx)
	}
	digests = map[v1.ObjectIdentity]string{}
	for _, object := range e.inventory.ownedBy(extension) {
		if object.deleting || object.digest == "" || object.digest == releasedDigest {
			continue
		}
		if object.id.kind == deploymentKind {
			digests[object.identity()] = object.digest
		}
		if object.stamp != "" {
			stamps = append(stamps, object.stamp)
		}
	}
	return digests, stamps, err
}
