package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// Report is how far the cluster matches a revision.
type Report struct {
	Phases []v1.PhaseStatus
	// Complete is true when every phase is.
	Complete bool
	// Serving is true when no workload that the pass reached is without an available replica.
	Serving bool
	// Failed is true when an object could not be written. The phases say which and why.
	Failed bool
	// Leftovers are the objects that the revision lacks and that are not gone yet.
	Leftovers []v1.ObjectStatus
	Warnings  []string
	// Repaired is the objects that had drifted, and Repairs says how each had.
	Repaired []v1.ObjectIdentity
	Repairs  []v1.ObjectStatus
	// ObstacleGone is true when the user has deleted an object that blocked a newer revision.
	ObstacleGone bool
	// Routine is true when nothing is unready but workloads that replace their pods at full strength.
	// Explain clears it if one of those pods is in trouble.
	Routine bool
	// Troubled is true when waiting will hardly help: a write is refused, a container fails, or a workload has given up.
	// Explain sets it for the containers.
	Troubled bool
	// Retry is true when no watch will say that things have changed.
	Retry bool
}

func (r *Report) noteRepair(it *item, result outcome) {
	if result.repaired {
		r.Repaired, r.Repairs = append(r.Repaired, it.identity), append(r.Repairs, v1.ObjectStatus{ObjectIdentity: it.identity, Message: result.drift})
	}
}

// Enforce writes the objects that differ from a revision, phase by phase. It stops at the first phase
// that is not ready, unless the revision has succeeded before: one crashing pod must not stop all repair.
// When every phase is complete, it deletes the extension's objects that the revision lacks.
func (e *Engine) Enforce(
	ctx context.Context, extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision, obstacles []v1.ObjectIdentity,
) (Report, error) {
	return e.EnforceUpgrade(ctx, extension, rev, nil, obstacles)
}

// EnforceUpgrade is Enforce for a revision that is to replace the installed one, which may be nil.
// While it is stuck, what it has not reached is repaired as the installed one has it.
func (e *Engine) EnforceUpgrade(
	ctx context.Context, extension *v1.ClusterExtension, rev, installed *v1.ClusterExtensionRevision, obstacles []v1.ObjectIdentity,
) (Report, error) {
	if installed != nil && !revision.HasKey(installed) {
		installed = nil // It only says what another installer left running.
	}
	f := &enforcer{Engine: e, extension: extension, revision: rev, installed: e.planFor(extension.Name, installed), obstacles: obstacles}
	p := e.planFor(extension.Name, rev)
	e.keepPlans(extension.Name, p, f.installed)
	report, reached, err := f.run(ctx, p)
	if err == nil && !report.Complete && !revision.HasSucceeded(rev) {
		f.uphold(ctx, p, installed, reached, &report)
	}
	if err != nil {
		return report, err
	}
	if report.Complete {
		e.notePruning(&report, e.prune(ctx, extension, p, f.installed))
	}
	f.exemptRepair(ctx, &report)
	return report, nil
}

func (e *Engine) notePruning(report *Report, removal Removal) {
	report.Leftovers, report.Retry = removal.Remaining, report.Retry || removal.Retry
	for _, kept := range removal.Kept {
		report.Warnings = append(report.Warnings, DescribeKept(kept))
	}
	for _, leftover := range removal.Remaining {
		// Any other is a moment from gone.
		if object := e.inventory.get(idOf(leftover.ObjectIdentity)); object != nil && !object.isAlmostGone() {
			report.Warnings = append(report.Warnings, leftover.String())
		}
	}
}

// Inspect probes a revision's objects, whatever their content, and writes nothing.
func (e *Engine) Inspect(ctx context.Context, extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) (Report, error) {
	report, _, err := (&enforcer{Engine: e, extension: extension, revision: rev, readOnly: true}).run(ctx, e.planFor(extension.Name, rev))
	return report, err
}

// Explain adds to each unready workload of a report the reason that its pods give. Pods are not watched.
func (e *Engine) Explain(ctx context.Context, report *Report) {
	for _, phase := range report.Phases {
		for i, unready := range phase.Unready {
			workload := e.inventory.get(idOf(unready.ObjectIdentity))
			if workload == nil || len(workload.podLabels) == 0 {
				continue
			}
			report.Retry = true
			if reason := e.podReason(ctx, workload); reason.text != "" {
				phase.Unready[i].Message += ": " + reason.text
				report.Routine = report.Routine && reason.routine
				report.Troubled = report.Troubled || reason.failing
			}
		}
	}
}

// run goes through the phases. reached is the objects of those that it began.
func (f *enforcer) run(ctx context.Context, p *plan) (_ Report, reached map[objectID]bool, _ error) {
	if err := f.kinds.begin(ctx); err != nil {
		return Report{}, nil, err
	}
	f.plan = p
	var postponed []*item
	succeeded, reached := revision.HasSucceeded(f.revision), map[objectID]bool{}
	report := Report{Complete: true, Serving: true, Routine: true}
	for _, current := range p.phases {
		status := v1.PhaseStatus{Name: current.name, State: v1.PhaseWaiting}
		if report.Complete || succeeded {
			results, troubles := f.syncAll(ctx, current.items), f.options.Writer.Troubles(f.extension.Name)
			for i, it := range current.items {
				// A fight, or a failure to fill something in, holds up no rollout that could go on.
				if results[i].err == nil && !f.readOnly && (succeeded || results[i].health.readiness != ready) {
					results[i].err = troubles[it.identity]
				}
				reached[it.id] = true
				if f.noteSwitch(it, results[i]); results[i].detour.postponed && results[i].detour.waits == "" && results[i].err == nil {
					postponed = append(postponed, it)
				} else {
					f.tally(&report, &status, it, results[i], succeeded)
				}
			}
			if current.name == revision.WorkloadPhase {
				f.switchOver(ctx, postponed, &report, &status)
			}
			status.State = v1.PhaseComplete
			if len(status.Unready) > 0 {
				status.State, report.Complete = v1.PhaseProgressing, false
			}
		}
		report.Phases = append(report.Phases, status)
	}
	f.awaitLastCalls(&report, postponed)
	if report.Failed {
		for _, it := range p.items {
			it.borrowed = false // The namespace may be what has gone.
		}
	}
	return report, reached, ctx.Err()
}

func (f *enforcer) syncAll(ctx context.Context, items []*item) []outcome {
	results := make([]outcome, len(items))
	var unsettled []int
	for i, it := range items {
		var ok bool
		if results[i], ok = f.settled(it); !ok {
			unsettled = append(unsettled, i)
		}
	}
	concurrently(len(unsettled), func(n int) { results[unsettled[n]] = f.sync(ctx, items[unsettled[n]]) })
	return results
}

func (f *enforcer) tally(report *Report, status *v1.PhaseStatus, it *item, result outcome, succeeded bool) {
	unready := func(message string) {
		status.Unready = append(status.Unready, v1.ObjectStatus{ObjectIdentity: it.identity, Message: message})
		report.Routine = report.Routine && result.err == nil && result.health.readiness == updating
		report.Troubled = report.Troubled || result.health.givenUp || result.err != nil && !kube.IsTransient(result.err)
	}
	switch {
	case result.skipped:
		status.Skipped = append(status.Skipped, it.identity)
		report.Retry = report.Retry || f.kinds.isImminent(it.id.kind)
		report.Warnings = append(report.Warnings,
			fmt.Sprintf("%s is skipped until the cluster serves %s", it.identity, it.identity.APIVersion))
	case result.err != nil:
		unready(explain(it.identity, result.err))
		report.Failed, report.Retry = true, true
		if it.id.kind == deploymentKind && !errors.As(result.err, new(collisionError)) &&
			(result.object == nil || result.object.health.readiness == down) && !f.stillServes(f.extension.Name, it.id) {
			report.Serving = false
		}
	case result.health.readiness > updating, result.health.readiness == updating && !succeeded:
		// Pods that someone else replaces later, with rollout restart say, are no news.
		unready(result.health.message)
		report.Serving = report.Serving && (result.health.readiness != down || f.stillServes(f.extension.Name, it.id))
	}
	if result.kept != "" {
		report.Warnings, report.Retry = append(report.Warnings, it.identity.String()+": "+result.kept), true
	}
	if result.detour.warning != "" {
		report.Warnings = append(report.Warnings, result.detour.warning)
	}
	report.Retry = report.Retry || result.detour.waits != ""
	report.noteRepair(it, result)
	if result.object != nil {
		report.Warnings = append(report.Warnings, result.object.warnings()...)
	}
	report.ObstacleGone = report.ObstacleGone || result.obstacleGone
	if result.object != nil && it.id.kind == serviceKind {
		report.Warnings = append(report.Warnings, f.overlaps(result.object)...)
	}
}

// stuckAfter is how long a rollout may be on its way to an object before that is repaired without it.
const stuckAfter = 3 * time.Second

// uphold repairs what a stuck rollout has not replaced. Each object keeps the manifest that it last got:
// this revision's, or else the installed one's. reached is the items that this pass has dealt with.
func (f *enforcer) uphold(ctx context.Context, p *plan, installed *v1.ClusterExtensionRevision, reached map[objectID]bool, report *Report) {
	if !report.Failed && time.Since(p.begun) < stuckAfter {
		report.Retry = true
		return
	}
	written := func(it *item) bool {
		object := f.inventory.get(it.id)
		return it.existed || it.replacing || object != nil && object.digest == it.digest
	}
	ahead := slices.DeleteFunc(p.inOrder(), func(it *item) bool { return reached[it.id] || !written(it) })
	gone := f.handedOver(ctx, reached)
	behind := slices.DeleteFunc(f.installed.inOrder(), func(it *item) bool {
		// A write in the background may take several steps, and a repair would take the first of them for drift.
		next := p.items[it.id]
		return gone[it.id] || next != nil && (written(next) || next.isBeingWritten())
	})

	for rev, items := range map[*v1.ClusterExtensionRevision][]*item{f.revision: ahead, installed: behind} {
		repairer := *f
		repairer.revision, repairer.repairOnly = rev, true
		for i, result := range repairer.syncAll(ctx, items) {
			report.noteRepair(items[i], result)
			if result.err != nil && !reached[items[i].id] {
				report.Warnings = append(report.Warnings, items[i].identity.String()+" cannot be repaired: "+explain(items[i].identity, result.err))
			}
			report.Retry = report.Retry || result.err != nil
		}
	}
	slices.Sort(report.Warnings)
}
