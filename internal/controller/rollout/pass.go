package rollout

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/controller/metrics"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// progress is what one pass over an extension leaves for the next.
type progress struct {
	retry queue.Retry
	// unfinished is the running revision while it is so, and since when. told is when its status last said that.
	unfinished  types.UID
	since, told time.Time
	// written is the revision that is known to have made its first write.
	written types.UID
	looks   looks
}

// pass enforces one extension's running revision, which may stand for a Helm release. Its history follows its writes.
type pass struct {
	Options
	*progress
	ext       *v1.ClusterExtension
	history   revision.History
	obstacles []v1.ObjectIdentity
	// failure is what has ended the last passes early, or nil.
	failure   error
	setStatus func(context.Context, *v1.ClusterExtensionRevision, revisionStatus) error
	again     time.Duration
}

func (p *pass) againIn(delay time.Duration) { p.again = queue.Soonest(p.again, delay) }

func isFinished(report engine.Report) bool {
	return report.State == engine.Complete && len(report.Leftovers) == 0
}

func (p *pass) run(ctx context.Context) (report engine.Report, err error) {
	running, installed := p.history.Running(), p.history.Installed()
	if p.ext.Spec.Rollout.Paused {
		return report, p.observePaused(ctx)
	}
	if !revision.HasKey(running) {
		return report, nil // One without a key only says what another installer left running.
	}
	if p.unfinished != running.UID {
		p.unfinished, p.since = running.UID, time.Now()
	}
	if installed == running {
		installed = nil
	}
	report, err = p.Engine.Enforce(ctx, p.ext, extension.ToRollOut(p.ext, running), installed, p.obstacles)
	if err != nil {
		if p.failure != nil {
			err = errors.Join(err, p.setStatus(ctx, running, interruptedStatus(running, err, time.Now())))
		}
		return report, err
	}
	if len(report.Repairs) > 0 {
		metrics.Repaired(p.ext.Name, report.Repairs)
		p.Events.Warning(p.ext, running, "DriftRepaired", "Repaired %s",
			strings.Join(condition.Lines(report.Repairs), "; "))
	}
	if p.failure != nil {
		report.Warnings = append(report.Warnings, p.failure.Error())
	}
	err = p.tell(ctx, running, installed, &report)
	if report.Retry {
		p.againIn(p.retry.Next())
	} else {
		p.retry = queue.Retry{}
	}
	if deadline := deadlineOf(running); !deadline.IsZero() {
		p.againIn(time.Until(deadline))
	}
	return report, err
}

// tell writes a report into status. An unfinished state waits until it has lasted, since most are over in a moment.
func (p *pass) tell(ctx context.Context, running, installed *v1.ClusterExtensionRevision, report *engine.Report) error {
	if !isFinished(*report) {
		if early := queue.SettleTime - min(time.Since(p.since), time.Since(p.told)); early > 0 {
			p.againIn(early)
			return nil
		}
		p.told = time.Now()
		p.Engine.Explain(ctx, report)
	}
	hadSucceeded := revision.HasSucceeded(running)
	if err := p.setWatched(ctx, running, enforcedStatus(running, *report, time.Now()), *report); err != nil {
		return err
	}
	if report.State == engine.Complete && !hadSucceeded {
		// Status has the time only to the second, but it outlasts a restart.
		validated := condition.Of(running.Status.Conditions, v1.TypeValidated).LastTransitionTime.Add(time.Second)
		metrics.RolledOut(running, max(time.Since(p.since), time.Since(validated)))
	}
	if isFinished(*report) {
		p.unfinished = ""
		return nil
	}
	return p.inspect(ctx, installed)
}

// inspect keeps Available true to life on an installed revision, if there is one, that is not being enforced.
func (p *pass) inspect(ctx context.Context, installed *v1.ClusterExtensionRevision) error {
	if installed == nil {
		return nil
	}
	report, err := p.Engine.Inspect(ctx, p.ext, installed)
	if err != nil {
		return err
	}
	p.Engine.Explain(ctx, &report)
	return p.setWatched(ctx, installed, inspectedStatus(installed, p.history.Running(), report), report)
}

// observePaused writes no object. It stops the deadline's clock.
func (p *pass) observePaused(ctx context.Context) error {
	for _, rev := range p.history.Live() {
		if !revision.IsPending(rev) && !revision.HasSucceeded(rev) {
			if err := p.setStatus(ctx, rev, pausedStatus(rev)); err != nil {
				return err
			}
		}
	}
	return p.inspect(ctx, p.history.Installed())
}
