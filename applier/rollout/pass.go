package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/transition"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// State is how a revision's objects are, from best to worst.
type State int

const (
	// Complete means that every phase is.
	Complete State = iota + 1
	// Progressing waits for an object to become ready.
	Progressing
	// Retrying has met an error that may pass.
	Retrying
	// Stalled has an object that waiting will hardly help: its pods are refused or fail, or it has given up.
	Stalled
	// Refused has an object that cannot be written.
	Refused
)

// Report is how far the cluster matches a revision.
type Report struct {
	State  State
	Phases []v1.PhaseStatus
	// Down is the workloads and APIs that the pass has reached, and that serve nothing.
	Down []v1.ObjectIdentity
	// Leftovers are the objects that the revision lacks and that are not gone yet.
	Leftovers []v1.ObjectStatus
	// Repairs says how each repaired object had drifted.
	Repairs  []v1.ObjectStatus
	Warnings []string
	// ObstacleGone is true when the user has deleted an object that blocked a newer revision.
	ObstacleGone bool
	// Retry is true when no watch will say that things have changed.
	Retry bool
}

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

	report  Report
	reached map[inventory.ID]bool
	// postponed items have another turn after the workloads, and stages is how far each Deployment was then.
	postponed []*item
	stages    map[inventory.ID]transition.Stage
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
	p := e.newPass(extension, rev, installed)
	p.obstacles = obstacles
	e.keepSets(extension.Name, p.wanted, p.installed)
	if err := p.run(ctx); err != nil {
		return p.report, err
	}
	if p.report.State == Complete {
		p.prune(ctx)
	} else if p.mode == rollingOut {
		p.repairInstalled(ctx, installed)
	}
	p.exemptRepair(ctx)
	return p.report, nil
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

// HasWritten reports whether a revision has changed any object. installed is the one that it is to replace, or nil.
func (e *Engine) HasWritten(
	ctx context.Context, extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision,
) (bool, error) {
	if err := e.inventory.Begin(ctx); err != nil {
		return false, err
	}
	stamp, before := revision.StampOf(rev).String(), e.setOf(extension.Name, installed)
	return slices.ContainsFunc(e.setOf(extension.Name, rev).items, func(it *item) bool {
		object := e.inventory.Get(it.id)
		return it.replacing || it.isBeingWritten() ||
			object != nil && (object.Stamp == stamp || object.Digest == it.digest && !before.has(it))
	}), nil
}

func (p *pass) run(ctx context.Context) error {
	if err := p.inventory.Begin(ctx); err != nil {
		return err
	}
	for _, phase := range p.wanted.phases {
		status := v1.PhaseStatus{Name: phase.name, State: v1.PhaseWaiting}
		if p.mode == rollingOut && p.report.State != Complete {
			p.syncPhase(ctx, &status, p.webhooksOfReadyServers(ctx, phase.items))
		} else {
			p.syncPhase(ctx, &status, phase.items)
			if p.mode == rollingOut && phase.name == revision.WorkloadPhase {
				p.switchToNewPods(ctx, &status)
			}
			status.State = v1.PhaseComplete
			if len(status.Unready) > 0 {
				status.State = v1.PhaseProgressing
			}
		}
		p.report.Phases = append(p.report.Phases, status)
	}
	if p.mode == rollingOut && p.report.State == Complete {
		p.awaitLastCalls()
	}
	return ctx.Err()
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

func (p *pass) noteHealth(status *v1.PhaseStatus, it *item, result syncResult) {
	state, health := Progressing, result.health
	switch {
	case result.skipped:
		status.Skipped = append(status.Skipped, it.identity)
		p.report.Retry = p.report.Retry || p.inventory.IsImminent(it.id.Kind)
		p.warn("%s is skipped until the cluster serves %s", it.identity, it.identity.APIVersion)
		return
	case result.err != nil:
		state, health = Refused, inventory.Unready(explain(it.identity, result.err))
		if kube.IsTransient(result.err) {
			state = Retrying
		}
		isDown := result.object == nil || result.object.Health.Readiness == inventory.Down
		if it.id.Kind == inventory.Deployment && isDown && !errors.As(result.err, new(collisionError)) {
			health.Readiness = inventory.Down
		}
		p.report.Retry = true
		for _, namespace := range p.wanted.ofKind(inventory.Namespace) {
			namespace.borrowed = false // It may be what has gone.
		}
	case health.Readiness == inventory.Ready, health.Readiness == inventory.Updating && p.mode != rollingOut:
		return // Pods that someone else replaces later, with rollout restart say, are no news.
	case health.Stalled:
		state = Stalled
	}
	p.report.State = max(p.report.State, state)
	status.Unready = append(status.Unready, v1.ObjectStatus{ObjectIdentity: it.identity, Message: health.Message})
	if health.Readiness == inventory.Down && !slices.ContainsFunc(p.standIns(it.id), isServing) {
		p.report.Down = append(p.report.Down, it.identity)
	}
}

func (p *pass) noteWarnings(it *item, result syncResult) {
	p.noteRepair(it, result)
	p.report.Retry = p.report.Retry || result.kept != "" || result.step.Reason != ""
	if result.kept != "" {
		p.warn("%s: %s", it.identity, result.kept)
	}
	if result.step.Warning != "" {
		p.warn("%s", result.step.Warning)
	}
	if result.object != nil {
		p.report.Warnings = append(p.report.Warnings, p.warningsOf(result.object)...)
	} else if result.err == nil && contains(p.obstacles, it.id) {
		p.report.ObstacleGone = true
	}
}

func (p *pass) noteRepair(it *item, result syncResult) {
	if result.drift != "" {
		p.report.Repairs = append(p.report.Repairs, v1.ObjectStatus{ObjectIdentity: it.identity, Message: result.drift})
	}
}

func (p *pass) warn(format string, args ...any) {
	p.report.Warnings = append(p.report.Warnings, fmt.Sprintf(format, args...))
}

// Explain adds to each unready workload of a report the reason that its pods give, which may make it Stalled.
func (e *Engine) Explain(ctx context.Context, report *Report) {
	for _, phase := range report.Phases {
		for i, unready := range phase.Unready {
			workload := e.inventory.Get(inventory.IDOf(unready.ObjectIdentity))
			if workload == nil || len(workload.PodLabels) == 0 {
				continue
			}
			report.Retry = true
			pods, _ := e.inventory.Pods(ctx, workload) // The replica counts stand without them.
			reason := inventory.WhyUnready(pods)
			if reason.Text != "" {
				phase.Unready[i].Message += ": " + reason.Text
			}
			if reason.Severity == inventory.Failing {
				report.State = max(report.State, Stalled)
			}
		}
	}
}
