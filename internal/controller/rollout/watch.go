package rollout

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	engine "github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/controller/metrics"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/verify"
	"github.com/revisor-k8s/revisor/revision"
)

// looks paces the looks at one revision's custom resources. Losing it only brings the next one forward.
type looks struct {
	revision types.UID
	// job is under way, or nil. began and ended are the last one's times.
	job          *lookJob
	began, ended time.Time
}

// take returns a look at a revision's objects that has ended since the last call, or nil.
func (l *looks) take(rev types.UID) *verify.Look {
	if l.revision != rev {
		l.stop()
		l.revision = rev
	}
	if l.job == nil || l.job.Latest() == nil {
		return nil
	}
	answer := *l.job.Latest()
	answer.Value.Err = cmp.Or(answer.Err, answer.Value.Err)
	l.job.Stop()
	l.job, l.ended = nil, time.Now()
	return &answer.Value
}

func (l *looks) stop() {
	if l.job != nil {
		l.job.Stop()
	}
	*l = looks{}
}

// due returns when the next look begins. One begins at the end of the watch, since only that can give the verdict.
// Long lists make for longer breaks, to spare the API server.
func (l *looks) due(until time.Time, interval time.Duration) time.Time {
	next := l.ended.Add(interval + min(3*l.ended.Sub(l.began), time.Minute))
	if l.began.Before(until) && until.Before(next) {
		return until
	}
	return next
}

// setWatched writes a revision's next status, after a step of the watch that follows its rollout.
func (p *pass) setWatched(
	ctx context.Context, rev *v1.ClusterExtensionRevision, status revisionStatus, report engine.Report,
) error {
	watch, now := revision.VerificationOf(rev), time.Now()
	switch {
	case extension.IsRelease(rev): // It has no status in which a watch would outlast a restart.
		return p.setStatus(ctx, rev, status)
	case !revision.HasSucceeded(rev) && meta.IsStatusConditionTrue(status.Conditions, v1.TypeSucceeded):
		watch = extension.ChangeTo(p.ext, p.history, rev).Begin(now)
	case watch.State == "":
		return p.setStatus(ctx, rev, status)
	}
	rules := verify.RulesOf(p.ext.Spec.Rollout.Verify, rev.Spec.ProgressDeadlineMinutes)
	next := verify.Step(watch, rules, verify.Seen{
		Now: now, Paused: p.ext.Spec.Rollout.Paused, Replaced: rev != p.history.Running(), Down: outageOf(report),
		Look: p.looks.take(rev.UID),
	})
	if err := p.setStatus(ctx, rev, watchedStatus(rev, status, next)); err != nil {
		return err
	}
	if next.State != watch.State {
		metrics.Verdict(next.State)
	}
	if at := verify.NextStep(next, rules, now); !at.IsZero() {
		p.againIn(max(time.Until(at), time.Millisecond))
	}
	p.lookWhenDue(rev, next, rules)
	return nil
}

func (p *pass) lookWhenDue(rev *v1.ClusterExtensionRevision, watch v1.Verification, rules verify.Rules) {
	switch wait := time.Until(p.looks.due(watch.Until.Time, rules.Interval())); {
	case !verify.NeedsLooks(watch) || rev != p.history.Running():
		p.looks.stop()
	case p.looks.job != nil:
	case wait > 0:
		p.againIn(wait)
	default:
		p.looks.began = time.Now()
		p.looks.job = p.Verifier.startLook(p.ext.Name, verify.CRDsOf(rev), watch, rules)
	}
}

// outageOf says why the workloads that are down are so, or returns "".
func outageOf(report engine.Report) string {
	var lines []string
	for _, phase := range report.Phases {
		for _, unready := range phase.Unready {
			if slices.Contains(report.Down, unready.ObjectIdentity) {
				lines = append(lines, unready.String())
			}
		}
	}
	return condition.Summarize(lines)
}

// watchedStatus adds a watch to a revision's next status. Its failure is Stalled, whatever the probes say now.
func watchedStatus(rev *v1.ClusterExtensionRevision, status revisionStatus, watch v1.Verification) revisionStatus {
	status.Verification = &watch
	failed := watch.State == v1.VerificationFailed
	if failed || condition.Of(status.Conditions, v1.TypeStalled).Reason == v1.ReasonVerificationFailed {
		meta.RemoveStatusCondition(&status.Conditions, v1.TypeStalled)
	}
	if failed {
		status.Conditions = append(status.Conditions, metav1.Condition{
			Type: v1.TypeStalled, Status: metav1.ConditionTrue, Reason: v1.ReasonVerificationFailed,
			Message: watch.Failure, LastTransitionTime: watch.Until, ObservedGeneration: rev.Generation,
		})
	}
	return status
}

// archivedWatch keeps what history and a later rollback go by.
func archivedWatch(rev *v1.ClusterExtensionRevision) *v1.Verification {
	if rev.Status.Verification == nil || !revision.HasSucceeded(rev) {
		return nil
	}
	watch := *rev.Status.Verification
	watch.Baseline, watch.Outage, watch.Error = v1.ContentRef{}, nil, ""
	return &watch
}
