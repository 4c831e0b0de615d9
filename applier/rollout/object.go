package rollout

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// maxAttempts bounds how often one pass decides again after a conflict.
const maxAttempts = 3

// outcome is what became of one object in one pass.
type outcome struct {
	object *live
	health health
	// err is why the object could not be brought in line.
	err error
	// kept is why a Preparer has left it as it is.
	kept     string
	skipped  bool
	repaired bool
	// drift is what a repair has put right.
	drift string
	// obstacleGone is true for an obstacle that the user has deleted.
	obstacleGone bool
	// written is true if the pass has changed the object.
	written bool
	detour  detour
}

// enforcer makes one pass over one revision.
type enforcer struct {
	*Engine
	extension *v1.ClusterExtension
	revision  *v1.ClusterExtensionRevision
	// installed is the plan of the revision that this one is to replace. It may be empty.
	installed *plan
	// plan is the revision's own, and stage how far its workloads are.
	plan      *plan
	stage     stage
	obstacles []v1.ObjectIdentity
	// These two are the policy's.
	readOnly, repairOnly bool
}

// settled returns the outcome for an object that needs no request, as almost all do on almost every pass.
func (f *enforcer) settled(it *item) (outcome, bool) {
	object := f.inventory.get(it.id)
	ok := object != nil && object.matched && object.digest == it.digest && object.owner == f.extension.Name &&
		!object.deleting && (it.id.kind != crdKind || object.health.established)
	if !ok {
		return outcome{}, false
	}
	it.existed, it.refusal = true, outcome{}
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
	f.keepAlias(f.extension.Name, it)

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
	if result.err != nil || result.object == nil || result.health.readiness != ready {
		return result
	}
	if result.health = result.object.health; revision.TraitsOf(it.id.kind).Probe == revision.ProbeEstablished {
		result.health, result.err = f.probeEstablished(ctx, it, result.object)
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

// decide completes a policy with the one fact that takes a request.
func (e *Engine) decide(ctx context.Context, it *item, existing *live, p policy) (next action, err error) {
	if existing != nil && existing.owner == "" {
		p.inherits, err = e.inheritsIssued(ctx, p.extension, it, existing)
	}
	if existing != nil && existing.owner != "" && existing.owner != p.extension {
		if existing.marks[v1.SharedWithAnnotationPrefix+p.extension] == shareMark(it, existing) {
			p.ownerExists = true // It makes no difference, and a pass at rest asks nothing.
			return decide(it, existing, p), nil
		}
		p.ownerExists, err = e.options.ExtensionExists(ctx, existing.owner)
	}
	return decide(it, existing, p), err
}

func (f *enforcer) converge(ctx context.Context, k *kind, it *item, existing *live) outcome {
	p := policy{
		extension: f.extension.Name, succeeded: revision.HasSucceeded(f.revision), readOnly: f.readOnly, repairOnly: f.repairOnly,
		held: isHeld(f.revision.Status.Held, it.id), obstacle: contains(f.obstacles, it.id),
	}
	next, err := f.decide(ctx, it, existing, p)
	if err != nil {
		return outcome{err: err}
	}
	unready := health{readiness: impaired, message: next.why}
	switch next.verb {
	case create, update, repair:
		return f.write(ctx, k, it, existing, next.verb)
	case miss:
		if it.id.kind == deploymentKind {
			unready.readiness = down
		}
		return outcome{health: unready, obstacleGone: p.obstacle}
	case await:
		if existing.owner != p.extension {
			return outcome{err: errors.New(next.why)} // No watch will tell when it is gone.
		}
		it.replacing = it.replacing || existing.digest != it.digest
		return outcome{object: existing, health: unready}
	case borrow:
		it.borrowed = true
		return outcome{}
	case share:
		object, err := f.share(ctx, f.extension, it, existing, next.why, false)
		return outcome{object: object, err: err}
	case refuse:
		if it.takeAlias() {
			return f.converge(ctx, k, it, f.inventory.get(it.id))
		}
		return outcome{err: collisionError(next.why)}
	default:
		if p.held {
			return f.hold(ctx, it, existing)
		}
		return outcome{object: existing}
	}
}

func (f *enforcer) write(ctx context.Context, k *kind, it *item, existing *live, action verb) outcome {
	if result, known := it.flightOutcome(existing); known {
		return result
	}
	manifest, err := f.load(ctx, f.extension.Name, it)
	if err == nil && existing != nil {
		err = f.yieldReplicas(ctx, existing, manifest)
	}
	if err != nil {
		return outcome{object: existing, err: err}
	}
	intact := func() bool {
		return action == repair && !existing.rewritten && covers(existing.fields, manifest) &&
			existing.marks[v1.KeptKeysAnnotation] == manifest.GetAnnotations()[v1.KeptKeysAnnotation]
	}
	if !intact() {
		err := errors.Join(f.keepValues(ctx, existing, manifest, f.plansThatRan(it)...), f.keepAdditions(ctx, existing, manifest),
			f.spareSharers(ctx, it, existing, manifest), it.successor.holdsBack(existing))
		if err != nil {
			return outcome{object: existing, err: err}
		}
	}
	if intact() {
		matched := *existing
		it.existed, matched.matched = true, true
		return outcome{object: f.inventory.learn(&matched)}
	}
	if existing == nil {
		if left, err := f.stopStandIns(ctx, f.extension, manifest); left {
			return outcome{health: health{readiness: down, message: "waits for the pods of the Deployment that it replaces to end"}, err: err}
		}
	}

	way, err := f.detourFor(ctx, it, existing, manifest)
	if err != nil || way != (detour{}) && !way.interim {
		return way.around(outcome{object: existing, err: err})
	}

	// What the installed revision has too is no upgrade, so it may give way to the users' data as a rollback does.
	review := reviewOf(f.extension, f.revision)
	review.Rollback = review.Rollback || revision.HasSucceeded(f.revision) || action == repair || f.installed.has(it)
	stamp := revision.StampOf(f.revision).String()
	send := func(ctx context.Context) outcome { return f.send(ctx, k, manifest, existing, review, stamp) }
	var result outcome
	if existing != nil && it.id.kind == crdKind {
		result = f.fly(ctx, it, existing, send)
	} else {
		result = send(ctx)
	}
	it.replacing = it.replacing || result.err == nil && result.object != nil && result.object.deleting
	if existing == nil && it.replacing && result.err != nil && !kube.IsTransient(result.err) {
		// The installed revision then puts the old object back.
		it.replacing, it.successor = false, it.successor.refused(result.err)
	}
	if result.repaired = result.repaired && (it.existed || action == repair); result.err == nil && result.object.digest == it.digest {
		it.existed = true
	}
	result.written, result.repaired = result.err == nil && result.kept == "", result.repaired && !way.interim
	return way.around(result)
}

// send applies a manifest. It may outlast the pass, so it touches nothing of an item or a revision.
func (e *Engine) send(
	ctx context.Context, k *kind, manifest *unstructured.Unstructured, existing *live, review Review, stamp string,
) outcome {
	var object *live
	var err error
	drift := driftOf(existing, manifest)
	// The stamp is no part of the manifest, so it causes no write of its own, and its absence is no drift.
	manifest.SetAnnotations(labels.Merge(manifest.GetAnnotations(), labels.Set{v1.WrittenForAnnotation: stamp}))
	if existing == nil {
		object, err = e.apply(ctx, review.Extension, k, manifest, nil, false)
	} else {
		object, err = e.overwrite(ctx, k, manifest, existing, review)
	}
	if kept, ok := errors.AsType[KeepError](err); ok {
		return outcome{object: existing, kept: string(kept), err: e.widen(ctx, review.Extension, manifest)}
	} else if err != nil {
		return outcome{object: existing, err: err}
	}
	if object.deleting {
		return outcome{object: object, health: health{readiness: impaired, message: "is being replaced"}}
	}
	object.matched, object.asCreated = true, existing == nil
	return outcome{object: e.inventory.learn(object), repaired: existing == nil || existing.fields != nil, drift: drift}
}

// overwrite is the only way in which an existing object gets a manifest, so no cause of a write gets past the Preparers.
func (e *Engine) overwrite(ctx context.Context, k *kind, manifest *unstructured.Unstructured, existing *live, review Review) (*live, error) {
	var err error
	if existing.rewritten { // A crash came between its two steps.
		if existing, err = e.absorbRewrite(ctx, review.Extension, existing); err != nil {
			return nil, err
		}
	}
	extension, restored := review.Extension, existing.fields == nil && existing.digest != ""
	if existing.digest == "" && existing.fields == nil || existing.controller != nil && existing.owner != extension.Name {
		if existing, err = e.takeOver(ctx, extension, existing, manifest); err != nil {
			return nil, err
		}
	}
	finish, err := e.prepare(ctx, review, manifest)
	if err != nil {
		return nil, err
	}
	object, err := e.apply(ctx, extension, k, manifest, existing, false)
	if mustReplace(err) {
		return e.replace(ctx, extension, manifest, existing, err, false)
	}
	if err == nil {
		finish(ctx)
	}
	if err == nil && restored {
		return e.becomeSoleOwner(ctx, extension, object)
	}
	return object, err
}

func isHeld(held []v1.ObjectStatus, id objectID) bool {
	return slices.ContainsFunc(held, func(status v1.ObjectStatus) bool { return idOf(status.ObjectIdentity) == id })
}

func contains(identities []v1.ObjectIdentity, id objectID) bool {
	return slices.ContainsFunc(identities, func(identity v1.ObjectIdentity) bool { return idOf(identity) == id })
}
