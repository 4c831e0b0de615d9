package rollout

import (
	"context"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/transition"
	"github.com/revisor-k8s/revisor/revision"
)

// mode says what a pass is for.
type mode int

const (
	// rollingOut stops at the first phase that is not ready.
	rollingOut mode = iota
	// maintaining is for a revision that has succeeded. It goes on: one crashing pod must not stop all repair.
	maintaining
	// repairing undoes drift, and leaves an object that another revision has written.
	repairing
	// inspecting writes nothing.
	inspecting
)

// pass goes once over one revision.
type pass struct {
	*Engine
	mode      mode
	extension *v1.ClusterExtension
	revision  *v1.ClusterExtensionRevision
	// wanted is the revision's objects, and installed those of the one that it is to replace, which may be empty.
	wanted, installed *objectSet
	obstacles         []v1.ObjectIdentity
	// hooks is nil unless the revision is part of a change that has some.
	hooks *hookRunner

	report  Report
	reached map[inventory.ID]bool
	// postponed items have another turn after the workloads, and stages is how far each workload was then.
	postponed []*item
	stages    map[inventory.ID]transition.Stage
	// goesOn is true while no phase that is not ready holds up the next.
	goesOn bool
}

func (e *Engine) newPass(extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision) *pass {
	p := &pass{
		Engine: e, extension: extension, revision: rev, report: Report{State: Complete}, reached: map[inventory.ID]bool{},
		wanted: e.setOf(extension.Name, rev), installed: e.setOf(extension.Name, installed),
	}
	if revision.HasSucceeded(rev) {
		p.mode = maintaining
	}
	return p
}

// Enforce writes the objects that differ from a revision, phase by phase, and then deletes those that it lacks.
// While it is stuck, what it has not reached is repaired as the installed revision has it, which may be nil.
func (e *Engine) Enforce(
	ctx context.Context, extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision,
	obstacles []v1.ObjectIdentity,
) (Report, error) {
	if installed != nil && !revision.HasKey(installed) {
		installed = nil // It only says what another installer left running.
	}
	if err := e.inventory.Begin(ctx); err != nil {
		return Report{}, err
	}
	hooks := e.hooksOf(extension, rev, installed, e.setOf(extension.Name, rev))
	if hooks.at(v1.StagePostHooks) {
		installed = nil // What only it had is pruned by now, and no repair may bring that back.
	}
	p := e.newPass(extension, rev, installed)
	p.obstacles, p.hooks = obstacles, hooks
	e.keepSets(extension.Name, p.wanted, p.installed)
	if p.wanted.isManifests || p.installed.isManifests {
		if err := e.inventory.Sweep(ctx); err != nil {
			return p.report, err
		}
	}
	err := p.runAfterHooks(ctx, installed)
	if err != nil && (hooks == nil || ctx.Err() != nil) {
		return p.report, err
	}
	if err != nil {
		p.report.State = Retrying // A hook that cannot be recorded or ended stops no repair.
	}
	if p.report.State == Complete {
		p.report.Leftovers = p.prune(ctx, p.dropped())
	} else if p.mode == rollingOut {
		p.repairInstalled(ctx, installed)
	}
	if err == nil {
		err = p.runPostHooks(ctx)
	}
	p.exemptRepair(ctx)
	return p.report, err
}

// Inspect probes a revision's objects, whatever their content, and writes nothing.
func (e *Engine) Inspect(
	ctx context.Context, extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision,
) (Report, error) {
	p := e.newPass(extension, rev, nil)
	p.mode = inspecting
	err := p.run(ctx)
	return p.report, err
}

// HasWritten reports whether a revision has changed any object, or its change has begun with a hook.
// installed is the one that it is to replace, or nil.
func (e *Engine) HasWritten(
	ctx context.Context, extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision,
) (bool, error) {
	if err := e.inventory.Begin(ctx); err != nil {
		return false, err
	}
	if e.hasWrittenObjects(extension, rev, installed) {
		return true, nil
	}
	return e.hooksOf(extension, rev, installed, e.setOf(extension.Name, rev)).hasBegun(ctx)
}

func (e *Engine) hasWrittenObjects(extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision) bool {
	stamp, before := revision.StampOf(rev).String(), e.setOf(extension.Name, installed)
	return slices.ContainsFunc(e.setOf(extension.Name, rev).items, func(it *item) bool {
		object := e.inventory.Get(it.id)
		return it.replacing || it.isBeingWritten() ||
			object != nil && (object.Stamp == stamp || object.Digest == it.digest && !before.has(it))
	})
}

func (p *pass) run(ctx context.Context) error {
	if err := p.inventory.Begin(ctx); err != nil {
		return err
	}
	for _, phase := range p.wanted.phases {
		p.report.Phases = append(p.report.Phases, p.runPhase(ctx, phase))
	}
	if p.mode == rollingOut && p.report.State == Complete {
		p.awaitLastCalls()
	}
	return ctx.Err()
}

func (p *pass) runPhase(ctx context.Context, phase phase) v1.PhaseStatus {
	status := v1.PhaseStatus{Name: phase.name, State: v1.PhaseWaiting}
	if p.mode == rollingOut && p.report.State != Complete && !p.goesOn {
		p.syncPhase(ctx, &status, p.webhooksOfReadyServers(ctx, phase.items))
		return status
	}
	if !p.trustNewAuthorities(ctx, &status) {
		return status
	}
	p.syncPhase(ctx, &status, p.withoutWaiting(ctx, &status, phase.items))
	if p.mode == rollingOut && phase.name == revision.WorkloadPhase {
		p.switchToNewPods(ctx, &status)
	}
	status.State, p.goesOn = v1.PhaseComplete, p.letsNextPhaseStart(phase, status)
	if len(status.Unready) > 0 {
		status.State = v1.PhaseProgressing
	}
	return status
}

func (p *pass) syncPhase(ctx context.Context, status *v1.PhaseStatus, items []*item) {
	results := p.syncAll(ctx, items)
	troubles := p.options.Writer.Troubles(p.extension.Name)
	for i, it := range items {
		result := results[i]
		// A fight, or a failure to fill something in, holds up no rollout that could go on.
		isTroubled := p.mode == maintaining || p.mode == rollingOut && result.health.Readiness != inventory.Ready
		if result.err == nil && isTroubled {
			result.err = troubles[it.identity]
		}
		p.reached[it.id] = true
		p.noteSwitch(it, result)
		if result.err == nil && result.step.Postpones() && p.stages == nil {
			p.postponed = append(p.postponed, it)
			continue
		}
		p.noteHealth(status, it, result)
		p.noteWarnings(it, result)
	}
}
