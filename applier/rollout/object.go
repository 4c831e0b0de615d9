package rollout

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// maxAttempts bounds how often one pass decides again after a conflict.
const maxAttempts = 3

// outcome is what became of one object in one pass.
type outcome struct {
	object *live
	health health
	// err is why the object could not be brought in line.
	err      error
	skipped  bool
	repaired bool
	// obstacleGone is true for an obstacle that the user has deleted.
	obstacleGone bool
}

// enforcer makes one pass over one revision.
type enforcer struct {
	*Engine
	extension *v1.ClusterExtension
	revision  *v1.ClusterExtensionRevision
	obstacles []v1.ObjectIdentity
	// readOnly probes objects without writing them.
	readOnly bool
}

// settled returns the outcome for an object that needs no request, as almost all do on almost every pass.
func (f *enforcer) settled(it *item) (outcome, bool) {
	object := f.inventory.get(it.id)
	ok := object != nil && object.matched && object.digest == it.digest && object.owner == f.extension.Name &&
		!object.deleting && (it.id.kind != crdKind || object.health.established)
	if !ok {
		return outcome{}, false
	}
	it.existed = true
	return outcome{object: object, health: object.health}, true
}

// sync brings one object in line, and probes it.
func (f *enforcer) sync(ctx context.Context, it *item) outcome {
	k, err := f.kinds.find(ctx, f.extension.Name, it.identity.GroupVersionKind())
	if err != nil {
		if errors.Is(err, errNotServed) && revision.IsOptional(it.id.kind) {
			return outcome{skipped: true}
		}
		return outcome{err: err}
	}
	if it.borrowed {
		return outcome{}
	}

	var result outcome
	existing := f.inventory.get(it.id)
	lookFirst := existing == nil && (it.troubled || it.id.kind == namespaceKind)
	for range maxAttempts {
		if lookFirst {
			if existing, err = f.lookUp(ctx, k, it.id); err != nil {
				return outcome{err: err}
			}
		}
		if result = f.converge(ctx, k, it, existing); !apierrors.IsConflict(result.err) {
			break
		}
		lookFirst = true
	}
	it.troubled = result.err != nil
	if result.err != nil || result.object == nil || result.object.deleting {
		return result
	}
	if result.health = result.object.health; it.id.kind == crdKind {
		result.health, result.err = f.probeCRD(ctx, it, result.object)
	}
	return result
}

// lookUp reads an object from the API server. It is nil if there is none.
func (e *Engine) lookUp(ctx context.Context, k *kind, id objectID) (*live, error) {
	object, err := e.clients.get(ctx, k, id)
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // Absence is an answer.
	}
	if err != nil {
		return nil, err
	}
	return e.inventory.learn(object), nil
}

func (f *enforcer) converge(ctx context.Context, k *kind, it *item, existing *live) outcome {
	absent := health{readiness: impaired, message: "does not exist"}
	if it.id.kind == deploymentKind {
		absent.readiness = down
	}
	switch {
	case existing == nil && contains(f.obstacles, it.id):
		return outcome{health: absent, obstacleGone: true}
	case existing == nil && f.readOnly:
		return outcome{health: absent}
	case existing == nil:
		return f.create(ctx, k, it)
	case existing.deleting && existing.owner != f.extension.Name:
		return outcome{err: errors.New(waitingForDeletion(existing))} // No watch will tell when it is gone.
	case existing.deleting:
		return outcome{object: existing, health: health{readiness: impaired, message: waitingForDeletion(existing)}}
	case it.id.kind == namespaceKind && existing.owner != f.extension.Name:
		it.borrowed = true
		return outcome{}
	case f.readOnly || isHeld(f.revision.Status.Held, it.id):
		return outcome{object: existing}
	case existing.isPlaceholder():
		if probed, err := f.probeEstablished(ctx, it, existing); !probed.established {
			return outcome{object: existing, err: err}
		}
	}
	return f.update(ctx, k, it, existing)
}

func waitingForDeletion(object *live) string {
	if len(object.finalizers) == 0 {
		return "is being deleted"
	}
	return "is being deleted, and waits for the finalizers " + strings.Join(object.finalizers, ", ")
}

func (f *enforcer) create(ctx context.Context, k *kind, it *item) outcome {
	manifest, err := f.load(ctx, f.extension.Name, it)
	if err != nil {
		return outcome{err: err}
	}
	repair := it.existed
	if repair && !it.mayRepair() {
		return outcome{err: errors.New("something keeps deleting it; repairs are slowed down until that stops")}
	}
	if !repair && isLargeCRD(manifest) {
		if result, allowed := f.reserve(ctx, k, it, manifest); allowed {
			return result
		}
	}
	object, err := f.apply(ctx, f.extension, k, manifest, nil, false)
	if err != nil {
		return outcome{err: err}
	}
	it.probed, it.unestablished = object.resourceVersion, "" // A new object has no status to read.
	return outcome{object: f.applied(it, object), repaired: repair}
}

func (f *enforcer) update(ctx context.Context, k *kind, it *item, existing *live) outcome {
	if err := f.claim(ctx, f.extension.Name, it, existing, revision.HasSucceeded(f.revision)); err != nil {
		return outcome{err: err}
	}
	current := existing.owner == f.extension.Name && existing.digest == it.digest
	if current && existing.matched {
		return outcome{object: existing}
	}
	manifest, err := f.load(ctx, f.extension.Name, it)
	if err == nil {
		err = f.yieldReplicas(ctx, existing, manifest)
	}
	if err != nil {
		return outcome{object: existing, err: err}
	}
	if current && covers(existing.fields, manifest) {
		matched := *existing
		return outcome{object: f.applied(it, &matched)}
	}

	repair := existing.fields != nil && (current || it.existed)
	if repair && !it.mayRepair() {
		return outcome{object: existing, err: fmt.Errorf("%q keeps changing it; repairs are slowed down until that stops", existing.lastWriter)}
	}
	if existing.isPlaceholder() {
		it.unserved = servedKind(manifest)
	}
	object, err := f.replace(ctx, k, manifest, existing)
	if err != nil {
		return outcome{object: existing, err: err}
	}
	return outcome{object: f.applied(it, object), repaired: repair}
}

// replace applies a manifest over an existing object.
func (f *enforcer) replace(ctx context.Context, k *kind, manifest *unstructured.Unstructured, existing *live) (*live, error) {
	var err error
	restored := existing.fields == nil && existing.digest != ""
	if existing.digest == "" && existing.fields == nil || existing.controller != nil && existing.owner != f.extension.Name {
		if existing, err = f.takeOver(ctx, f.extension, existing); err != nil {
			return nil, err
		}
	}
	for _, guard := range f.options.Guards {
		if preparer, ok := guard.(Preparer); ok {
			if err := preparer.Prepare(ctx, reviewOf(f.extension, f.revision), manifest); err != nil {
				return nil, err
			}
		}
	}
	object, err := f.apply(ctx, f.extension, k, manifest, existing, false)
	if isStuckConversion(err, manifest) {
		if existing, err = f.dropConversion(ctx, f.extension, existing); err == nil {
			object, err = f.apply(ctx, f.extension, k, manifest, existing, false)
		}
	}
	if err == nil && restored {
		return f.becomeSoleOwner(ctx, f.extension, object)
	}
	return object, err
}

// applied records that an object matches its manifest.
func (f *enforcer) applied(it *item, object *live) *live {
	it.existed, object.matched = true, true
	return f.inventory.learn(object)
}
