package rollout

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/transition"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// maxAttempts bounds how often one pass decides again after a conflict.
const maxAttempts = 3

// syncResult is what became of one object in one pass.
type syncResult struct {
	object *inventory.Object
	health inventory.Health
	step   transition.Decision
	// err is why the object could not be brought in line, and kept why the Preparer has left it as it is.
	err  error
	kept string
	// drift is what a repair has put right.
	drift            string
	skipped, written bool
}

// syncAll needs no request for an object that is as it should be, as almost all are on almost every pass.
func (p *pass) syncAll(ctx context.Context, items []*item) []syncResult {
	return inventory.Concurrently(items, func(it *item) syncResult {
		object := p.applied(it)
		if object == nil || !object.Matched || object.Owner != p.extension.Name || object.Deleting ||
			it.id.Kind == kube.CRD && !object.Health.Established || it.id.Kind == kube.Job {
			return p.sync(ctx, it)
		}
		it.existed, it.lastRefusal = true, syncResult{}
		return syncResult{object: object, health: object.Health}
	})
}

// sync brings one object in line, and probes it.
func (p *pass) sync(ctx context.Context, it *item) (result syncResult) {
	api, err := p.find(ctx, p.extension.Name, it)
	if errors.Is(err, inventory.ErrNotServed) && revision.IsOptional(it.id.Kind) {
		return syncResult{skipped: true}
	}
	if err != nil || it.borrowed {
		return syncResult{err: err}
	}
	existing := p.inventory.Get(it.id)
	looksFirst := it.failed || it.id.Kind == kube.Namespace || it.id.Kind == kube.Job && p.mode == rollingOut
	for attempt := range maxAttempts {
		if attempt > 0 || existing == nil && looksFirst {
			if existing, err = p.inventory.Fetch(ctx, api, it.id); err != nil {
				return syncResult{err: err}
			}
		}
		result = p.converge(ctx, api, it, existing)
		if !apierrors.IsConflict(result.err) {
			break
		}
	}
	it.failed = result.err != nil
	if result.err == nil && result.health.Readiness == inventory.Ready {
		result.health, result.err = p.probe(ctx, it, result)
	}
	return result
}

func (p *pass) probe(ctx context.Context, it *item, result syncResult) (_ inventory.Health, err error) {
	object, reason := result.object, result.step.Reason
	switch {
	case reason != "" && it.id.Kind == kube.Deployment && object == nil:
		return inventory.Health{Readiness: inventory.Down, Message: reason}, nil
	case reason != "" && (it.id.Kind != kube.Deployment || object.Health.Readiness < inventory.Impaired):
		return inventory.Unready(reason), nil
	case object == nil:
		return inventory.Health{}, nil
	case it.id.Kind != kube.CRD || object.Health.Established:
		return object.Health, nil
	case kube.IsOlder(it.probedAt, object.ResourceVersion):
		it.unestablished, it.probedAt, err = p.inventory.ProbeCRD(ctx, object)
	}
	return it.unestablished, err
}

func (p *pass) converge(ctx context.Context, api *kube.API, it *item, existing *inventory.Object) syncResult {
	held := isHeld(p.revision.Status.Held, it.id)
	next, err := p.decide(ctx, it, existing, policy{
		extension: p.extension.Name, mode: p.mode, succeeded: revision.HasSucceeded(p.revision),
		held: held, obstacle: contains(p.obstacles, it.id),
	})
	if err != nil {
		return syncResult{err: err}
	}
	if next.verb != refuse && p.leavesJob(it, existing) {
		return p.tendJob(ctx, existing)
	}
	switch next.verb {
	case create, update, repair:
		return p.write(ctx, api, it, existing, next.verb)
	case miss:
		if it.isWorkload() {
			return syncResult{health: inventory.Health{Readiness: inventory.Down, Message: next.why}}
		}
		return syncResult{health: inventory.Unready(next.why)}
	case await:
		if existing.Owner != p.extension.Name {
			return syncResult{err: errors.New(next.why)} // No watch will tell when it is gone.
		}
		it.replacing = it.replacing || existing.Digest != it.digest
		return syncResult{object: existing, health: inventory.Unready(next.why)}
	case borrow:
		it.borrowed = true
		return syncResult{}
	case share:
		return p.share(ctx, it, existing, next.why)
	case refuse:
		if it.takeAlias() {
			return p.converge(ctx, api, it, p.inventory.Get(it.id))
		}
		return syncResult{err: collisionError(next.why)}
	}
	if held && p.mode <= maintaining {
		err = p.widen(ctx, it, existing)
	}
	return syncResult{object: existing, err: err}
}

// widen follows the checks' decision to hold an object, and does so again after each change to it.
func (p *pass) widen(ctx context.Context, it *item, existing *inventory.Object) error {
	if existing.Owner != "" && existing.Owner != p.extension.Name || it.widenedAt == existing.ResourceVersion {
		return nil
	}
	manifest, err := p.load(ctx, p.extension.Name, it)
	if err == nil {
		err = p.options.Preparer.Widen(ctx, p.extension, manifest)
	}
	if err == nil {
		it.widenedAt = existing.ResourceVersion
	}
	return err
}

func isHeld(held []v1.ObjectStatus, id inventory.ID) bool {
	return slices.ContainsFunc(held, func(s v1.ObjectStatus) bool { return inventory.IDOf(s.ObjectIdentity) == id })
}

func contains(identities []v1.ObjectIdentity, id inventory.ID) bool {
	return slices.ContainsFunc(identities, func(identity v1.ObjectIdentity) bool { return inventory.IDOf(identity) == id })
}
