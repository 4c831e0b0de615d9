package rollout

import (
	"context"
	"errors"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/helm"
	"github.com/revisor-k8s/revisor/revision"
)

// HelmApplier is the Applier of --applier=helm. A release has no status for a second reconciler to act on, so it is
// enforced in the pass that records it. An extension that has revisions keeps them, under Options.Applier: leaving
// would lose its way back.
type HelmApplier struct {
	Options
	Helm   *helm.Applier
	memory queue.Memory[progress]
}

// History implements applier.Applier.
func (h *HelmApplier) History(ctx context.Context, ext *v1.ClusterExtension) (revision.History, error) {
	if history, err := h.Revisions(ctx, ext.Name); len(history) > 0 || err != nil {
		return h.Applier.History(ctx, ext)
	}
	return h.Helm.History(ctx, ext)
}

// Apply implements applier.Applier.
func (h *HelmApplier) Apply(ctx context.Context, request applier.Request) (applier.Result, error) {
	if newest := request.History.Newest(); newest != nil && !extension.IsRelease(newest) {
		return h.Applier.Apply(ctx, request)
	}
	// A version that a crash or a refusal has kept from its first write must still pass the signature policy.
	stored := &pass{
		Options: h.Options, progress: h.memory.Of(request.Extension.Name), ext: request.Extension,
		history: request.History,
	}
	if first, err := stored.isFirstWrite(ctx); err != nil {
		return applier.Result{History: request.History}, err
	} else if first {
		if refusal := h.Verify(ctx, stored.ext, stored.history.Running()); refusal != nil {
			return applier.Result{History: request.History, Problem: refusal,
				Again: queue.Soon}, h.Helm.Discard(ctx, stored.ext)
		}
	}
	outcome, err := h.Helm.Apply(ctx, request)
	if errors.Is(err, applier.ErrMigrating) {
		outcome.Again = queue.Soonest(outcome.Again, migrationPoll)
	} else if err == nil {
		h.Migrations.stop(request.Extension.Name)
	}
	// What runs is kept in repair even when the next release cannot be made.
	return outcome, errors.Join(err, h.Helm.Tidy(ctx, request.Extension), h.enforce(ctx, request.Extension, &outcome))
}

func (h *HelmApplier) enforce(ctx context.Context, ext *v1.ClusterExtension, outcome *applier.Result) error {
	if running := outcome.History.Running(); running != nil && running.Spec.ProgressDeadlineMinutes != ext.Spec.ProgressDeadlineMinutes {
		running.Spec.ProgressDeadlineMinutes = ext.Spec.ProgressDeadlineMinutes
		running.Generation++
	}
	p := &pass{
		Options: h.Options, progress: h.memory.Of(ext.Name), ext: ext, history: outcome.History,
		obstacles: h.Helm.Obstacles(ext.Name),
	}
	p.setStatus = func(_ context.Context, rev *v1.ClusterExtensionRevision, status revisionStatus) error {
		rev.Status = status
		return nil
	}
	report, err := p.run(ctx)
	if err == nil && report.State == engine.Complete && revision.HasSucceeded(outcome.History.Running()) {
		outcome.History, err = h.Helm.Complete(ctx, ext, outcome.History)
	}
	if report.ObstacleGone {
		p.againIn(queue.Soon)
	}
	outcome.Again = queue.Soonest(outcome.Again, p.again)
	return err
}

// Remove implements applier.Applier.
func (h *HelmApplier) Remove(ctx context.Context, ext *v1.ClusterExtension) error {
	h.memory.Forget(ext.Name)
	h.Migrations.stop(ext.Name)
	return errors.Join(h.Helm.Remove(ctx, ext), h.Applier.Remove(ctx, ext))
}
