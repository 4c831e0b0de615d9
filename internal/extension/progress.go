package extension

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/verify"
	"github.com/revisor-k8s/revisor/revision"
)

// progressing tells the one thing that an administrator most needs to know, and then what else waits with it.
func (p pass) progressing() metav1.Condition {
	progress := p.mainStory()
	if progress.Reason == v1.ReasonSucceeded || progress.Reason == v1.ReasonRollingOut && !p.isStalled() {
		return progress
	}
	offer := p.decision.Hold(v1.GateApproval)
	if offer != nil && p.Successor.Image != "" && progress.Reason != v1.ReasonAwaitingApproval {
		progress.Message += "; " + offer.Message
	}
	if frozen := p.decision.Hold(v1.GateFreeze); frozen != nil && progress.Reason != v1.ReasonFrozen {
		progress.Message += "; " + frozen.Message
	}
	if config := p.decision.Hold(v1.GateOneChange); config != nil {
		progress.Message += "; " + config.Message
	}
	return progress
}

func (p pass) mainStory() metav1.Condition {
	problem, waiting := cmp.Or(p.Problem, p.decision.Problem, p.applied.Problem), p.applied.Withheld
	newest := p.after.Live().Newest()
	// A failure says more than the offer of a way round it.
	failure := p.decision.Hold(v1.GateFailure)
	if active := p.newestActive(); p.Successor.Image != "" && active != nil &&
		(!revision.HasSucceeded(active) || failure != nil && failure.Reason != v1.ReasonBundleFailed) {
		newest = active
	}
	blocking := p.decision.Hold(v1.GateHelmLimits, v1.GateDependencies, v1.GateUpgradeable)
	if link := p.decision.Hold(v1.GateDependsOn); link != nil && link.Blocks {
		blocking = link
	}
	pause, doubt := p.decision.Hold(v1.GatePause), p.decision.Hold(v1.GateProxyUnknown)
	switch restored := p.decision.Hold(v1.GateRestore); {
	case pause != nil:
		if newest != nil && !revision.HasSucceeded(newest) {
			waiting = append(slices.Clip(waiting), Describe(newest))
		}
		paused := pause.condition(waiting)
		if problem != nil {
			paused.Message += "; " + problem.Error()
		}
		return paused
	case restored != nil:
		return restored.condition(waiting)
	case blocking != nil && p.Problem == nil:
		return blocking.condition(nil)
	case problem != nil:
		return problemCondition(problem, p.Next.Reference)
	case doubt != nil && len(waiting) > 0:
		return doubt.condition(waiting)
	case newest == nil && len(p.decision.Holds) > 0:
		return p.decision.Holds[0].condition(nil)
	case newest == nil || p.applied.Deferred:
		return condition.True(v1.TypeProgressing, v1.ReasonRollingOut, "waiting for the checks of an earlier revision")
	case revision.IsPending(newest) && !revision.AwaitsApproval(newest) && len(p.decision.Holds) > 0:
		return p.decision.Holds[0].condition(nil)
	case revision.IsPending(newest):
		waits := AwaitingApproval(newest)
		if len(p.decision.Risks) > 0 && p.Extension.Spec.Rollout.Approval != v1.ApprovalManual {
			waits.Message += "; its risks:\n" + condition.Summarize(condition.Lines(p.decision.Risks))
		}
		return waits
	}
	return p.storyOf(newest)
}

// storyOf tells how a revision is doing. Once it has rolled out, a hold is the news.
func (p pass) storyOf(rev *v1.ClusterExtensionRevision) metav1.Condition {
	progress := condition.Of(rev.Status.Conditions, v1.TypeProgressing)
	isBlank := progress.Type == "" || progress.Reason == v1.ReasonRollingOut && progress.Message == ""
	isStale := progress.ObservedGeneration != rev.Generation && !revision.HasSucceeded(rev)
	hold := cmp.Or(p.decision.Hold(v1.GateFailure), p.decision.Hold(v1.GateFreeze), p.decision.Hold(v1.GateProxyTurn),
		p.decision.Hold(v1.GateHistory, v1.GateVerification, v1.GateDependsOn, v1.GateMinAge, v1.GateWindow, v1.GateTurn))
	switch {
	case isBlank, isStale, progress.Reason == v1.ReasonPaused:
		return Starting(rev)
	case progress.Reason != v1.ReasonSucceeded:
	case revision.FailedVerification(rev):
		return p.failedVerification(rev)
	case hold != nil:
		return hold.condition(nil)
	case p.isPinned():
		progress.Message += fmt.Sprintf("; it is pinned to the bundle and config of revision %d",
			p.Extension.Spec.Rollout.PinnedRevision)
	}
	return progress
}

func (p pass) newestActive() *v1.ClusterExtensionRevision { return p.after.Last(revision.IsActive) }

func (p pass) isStalled() bool {
	newest := p.newestActive()
	return newest != nil && revision.IsStalled(newest)
}

// condition is Progressing. It is True if the hold can end with no edit.
func (h *Hold) condition(waiting []string) metav1.Condition {
	message := h.Message
	if len(waiting) > 0 {
		message += "; waiting: " + strings.Join(waiting, ", ")
	}
	if h.Reason == v1.ReasonRetrying || h.Reason == v1.ReasonRollingOut || h.Reason == v1.ReasonVerifying {
		return condition.True(v1.TypeProgressing, h.Reason, message)
	}
	return condition.False(v1.TypeProgressing, h.Reason, message)
}

// IsTransient reports whether a problem, which may be nil, can end with no event that tells of it.
func IsTransient(problem error) bool {
	return problem != nil && problemCondition(problem, "").Reason == v1.ReasonRetrying
}

// problemCondition words why the spec cannot be met. reference is the image that it leads to.
func problemCondition(problem error, reference string) metav1.Condition {
	switch _, badConfig := errors.AsType[*render.ConfigError](problem); {
	case badConfig, errors.Is(problem, verify.ErrInvalid):
		return condition.False(v1.TypeProgressing, v1.ReasonInvalidConfiguration, problem.Error())
	case errors.Is(problem, registry.ErrInvalidReference), errors.Is(problem, ErrRefused),
		errors.Is(problem, applier.ErrTooLarge), errors.Is(problem, ErrOtherDigest):
		return condition.False(v1.TypeProgressing, v1.ReasonBlocked, problem.Error())
	case errors.Is(problem, applier.ErrPulling):
		return condition.True(v1.TypeProgressing, v1.ReasonRollingOut,
			strings.TrimSuffix(problem.Error()+": "+reference, ": "))
	case errors.Is(problem, applier.ErrMigrating):
		return condition.True(v1.TypeProgressing, v1.ReasonRollingOut, problem.Error())
	default:
		return condition.True(v1.TypeProgressing, v1.ReasonRetrying, problem.Error())
	}
}

// NeedsAttention reports whether a Progressing condition calls for an administrator.
func NeedsAttention(progressing metav1.Condition) bool {
	return slices.Contains([]string{
		v1.ReasonRetrying, v1.ReasonBlocked, v1.ReasonInvalidConfiguration, v1.ReasonProgressDeadlineExceeded, v1.ReasonRolledBack,
		v1.ReasonVerificationFailed,
	}, progressing.Reason)
}

// Describe names a revision in a message.
func Describe(rev *v1.ClusterExtensionRevision) string {
	if cause := rev.Annotations[v1.ChangeCauseAnnotation]; cause != "" {
		return fmt.Sprintf("revision %d (%s)", rev.Spec.Revision, cause)
	}
	return fmt.Sprintf("revision %d", rev.Spec.Revision)
}

// Starting is Progressing for a revision of which there is nothing to tell yet.
func Starting(rev *v1.ClusterExtensionRevision) metav1.Condition {
	return condition.True(v1.TypeProgressing, v1.ReasonRollingOut, Describe(rev)+" is rolling out")
}

// isStarting reports whether a revision's status says no more than that its checks have passed.
func isStarting(rev *v1.ClusterExtensionRevision) bool {
	return condition.Of(rev.Status.Conditions, v1.TypeProgressing).Reason == v1.ReasonRollingOut &&
		!slices.ContainsFunc(rev.Status.Phases, func(phase v1.PhaseStatus) bool { return phase.State != v1.PhaseWaiting })
}
