package rollout

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/transition"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

// The pods of a chart or of plain manifests may need any of the other objects. So a phase of theirs waits only until
// those before it are written, and an object that depends on pods waits for its own servers alone. If those pods run and
// do not become ready, it may be what they lack, and it goes ahead.

// letsNextPhaseStart reports whether a rollout goes on past a phase that may have unready objects.
func (p *pass) letsNextPhaseStart(phase phase, status v1.PhaseStatus) bool {
	return p.wanted.isManifests && !slices.ContainsFunc(status.Unready, func(unready v1.ObjectStatus) bool {
		it := p.wanted.byID[inventory.IDOf(unready.ObjectIdentity)]
		switch phase.name {
		case revision.WorkloadPhase:
			return it.isWorkload() && p.withNewPods(it) == nil
		case revision.AdmissionPhase:
			return false
		}
		return p.applied(it) == nil || it.id.Kind == kube.CRD || it.id.Kind == kube.Namespace
	})
}

// withoutWaiting returns the items that may be written now, and reports the others.
func (p *pass) withoutWaiting(ctx context.Context, status *v1.PhaseStatus, items []*item) []*item {
	if p.mode != rollingOut || !p.wanted.isManifests {
		return items
	}
	return filter(items, func(it *item) bool {
		reason, err := p.whyWait(ctx, it)
		if reason != "" || err != nil {
			p.noteHealth(status, it, syncResult{health: inventory.Unready(reason), err: err})
			p.report.Retry = true // No watch tells when pods begin to struggle.
		}
		return reason == "" && err == nil
	})
}

func (p *pass) whyWait(ctx context.Context, it *item) (string, error) {
	switch {
	case p.applied(it) != nil:
		return "", nil
	case it.phase == revision.ResourcePhase:
		return p.whyResourceWaits(ctx, it)
	case !isCaller(it) || it.id.Kind == kube.CRD || p.stages == nil || p.relabels(ctx, it):
		return "", nil
	}
	manifest, err := p.options.Manifest(ctx, it.entry)
	if err != nil {
		return "", err
	}
	stage, err := p.stageOf(ctx, it, manifest)
	if err != nil || !transition.CallerWaits(manifest, p.inventory.Get(it.id) != nil, stage) {
		return "", err
	}
	return "waits for the new pods behind its Service", nil
}

func (p *pass) whyResourceWaits(ctx context.Context, it *item) (string, error) {
	needs, err := p.callersOf(ctx, it)
	if apierrors.IsNotFound(err) {
		return "waits for the cluster to serve " + it.identity.APIVersion, nil
	}
	for _, caller := range needs {
		stage := transition.Settled
		if p.stages != nil {
			manifest, err := p.options.Manifest(ctx, caller.entry)
			if err == nil {
				stage, err = p.stageOf(ctx, caller, manifest)
			}
			if err != nil {
				return "", err
			}
		}
		isDue := p.applied(caller) == nil && (caller.id.Kind != kube.CRD || slices.Contains(p.postponed, caller))
		hasNewPods := func(server inventory.ID) bool { return !p.keepsOldPods(ctx, p.wanted.byID[server]) }
		mayReachOldPod := stage == transition.Ready && slices.ContainsFunc(caller.servers, hasNewPods)
		// The API server takes a moment to learn of a webhook, and would let an object pass unseen meanwhile.
		if isDue || stage == transition.Starting || mayReachOldPod || p.waitsOut(p.wanted.switchedAt) {
			return fmt.Sprintf("waits for the webhook of %s", caller.identity), nil
		}
	}
	return "", err
}

// callersOf returns the revision's objects through which a write to a custom resource reaches a webhook.
func (p *pass) callersOf(ctx context.Context, resource *item) (callers []*item, _ error) {
	kind := resource.identity.GroupVersionKind()
	if callers, known := p.wanted.callers[kind]; known {
		return callers, nil
	}
	api, err := kube.Discover(p.inventory.Typed.Discovery(), kind)
	if err != nil {
		return nil, err
	}
	p.inventory.Serve(api)
	for _, it := range filter(p.wanted.items, isCaller) {
		if it.id.Kind == kube.CRD && it.id.Name != api.Resource.GroupResource().String() {
			continue
		}
		var manifest *unstructured.Unstructured
		if manifest, err = p.options.Manifest(ctx, it.entry); err != nil {
			return nil, err
		}
		converts := it.id.Kind == kube.CRD && len(webhook.ServicesOf(manifest)) > 0
		if converts || webhook.Admits(manifest, api.Resource.GroupResource()) {
			callers = append(callers, it)
		}
	}
	p.wanted.callers[kind] = callers
	return callers, nil
}
