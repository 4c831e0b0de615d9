package controller

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	// settleTime is how long an unfinished state must last to be worth a status write. Most are over sooner.
	settleTime = 2 * time.Second
	// restartTime is that for pods that restart for a new proxy, which those of every extension do at once.
	// It is less than the shortest progress deadline.
	restartTime = 45 * time.Second
)

// pacing is what decides when the running revision's status is written.
type pacing struct {
	// unsettled is the running revision while it is unfinished, and since when.
	unsettled      types.UID
	unsettledSince time.Time
	// told is when its status last told of an unfinished state.
	told time.Time
}

func isFinished(report rollout.Report) bool { return report.Complete && len(report.Leftovers) == 0 }

// isStarting reports whether a revision's status says no more than that its checks have passed.
func isStarting(rev *v1.ClusterExtensionRevision) bool {
	progressing := meta.FindStatusCondition(rev.Status.Conditions, v1.TypeProgressing)
	return progressing != nil && progressing.Message == startingMessage(rev)
}

// isWorthWriting reports whether a report should reach status now. If so, it has added the pods' reasons to it.
func (p *rolloutPass) isWorthWriting(ctx context.Context, running *v1.ClusterExtensionRevision, report *rollout.Report) bool {
	state := &p.state.pacing
	if isFinished(*report) {
		state.unsettled = ""
		return true
	}
	if state.unsettled != running.UID {
		state.unsettled, state.unsettledSince = running.UID, time.Now()
	}
	lasted, wait := time.Since(state.unsettledSince), settleTime
	if p.waker.hasBacklog() {
		wait = slowestRetry // The cluster is slow because of us, and more writes would make it slower.
	}
	if lasted < wait {
		p.againIn(min(wait-lasted, settleTime))
		return false
	}
	if remaining := rewordTime - time.Since(state.told); remaining > 0 {
		p.againIn(remaining)
		return false
	}
	state.told = time.Now()
	p.engine.Explain(ctx, report)
	if lasted < restartTime && isRoutineRestart(running, p.history.Installed(), *report) {
		p.state.retry = max(p.state.retry, backoff(settleTime))
		p.againIn(restartTime - lasted)
		return false
	}
	return true
}

// isRoutineRestart reports whether a revision only changes the proxy, and so far all goes as it should.
func isRoutineRestart(running, installed *v1.ClusterExtensionRevision, report rollout.Report) bool {
	return installed != nil && revision.ContentOf(installed) == revision.ContentOf(running) && isStarting(running) &&
		!report.Complete && report.Routine
}
