package extension

import (
	"cmp"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/revision"
)

const maxChangeMessage = 500

// changes is what the policies, and the ClusterProxy's count, go by.
func (p pass) changes(progress metav1.Condition) []v1.ChangeStatus {
	if p.after.Installed() == nil {
		return p.unrecordedChanges(progress)
	}
	all := []v1.ChangeStatus{p.finishChange(p.proxyChange(), p.decision.Hold(v1.GateProxyTurn), progress)}
	upgrade := p.finishChange(p.upgradeChange(), p.pacingHold(), progress)
	if upgrade.State != v1.ChangeDone || upgrade.Observed != "" || upgrade.Finished != nil {
		all = append(all, upgrade)
	}
	return all
}

// unrecordedChanges is for an extension that has lost its history. Later waves wait for it, and its failure still halts.
func (p pass) unrecordedChanges(progress metav1.Condition) []v1.ChangeStatus {
	if p.Installed == nil {
		return nil
	}
	proxy := v1.ChangeStatus{Kind: v1.ChangeProxy, State: v1.ChangeHeld, Observed: p.ProxyDigest, ID: p.ProxyDigest}
	upgrade := v1.ChangeStatus{
		Kind: v1.ChangeUpgrade, State: v1.ChangeResolving, Observed: p.CatalogsDigest, ID: p.Next.Digest(),
		Message: progress.Message,
	}
	blamesBundle := func(known Failure) bool { return known.ConfigHash == "" && known.covers(p.running()) }
	if p.isStalled() && slices.ContainsFunc(p.Failures, blamesBundle) {
		upgrade.State = v1.ChangeFailed
	}
	return []v1.ChangeStatus{
		p.finishChange(proxy, nil, progress),
		p.finishChange(upgrade, p.pacingHold(), progress),
	}
}

func (p pass) proxyChange() v1.ChangeStatus {
	change := v1.ChangeStatus{Kind: v1.ChangeProxy, State: v1.ChangeDone, Observed: p.ProxyDigest, ID: p.ProxyDigest}
	switch {
	case p.proxyIsDue() && p.isHealthy() && !p.decision.Withholds():
		change.State, change.Message = p.unrecordedState()
	case p.OtherProxy.Has(p.after.Installed()):
		change.State = v1.ChangeHeld
	}
	return change
}

func (p pass) upgradeChange() v1.ChangeStatus {
	change := v1.ChangeStatus{Kind: v1.ChangeUpgrade, State: v1.ChangeDone, Observed: p.CatalogsDigest, ID: p.Next.Digest()}
	if change.ID != p.after.Installed().Spec.Key.BundleDigest {
		change.Path = p.Next.Path
	}
	isManual := p.Extension.Spec.Rollout.Approval == v1.ApprovalManual
	unasked := p.isSettled() && !p.isPinned() && !p.wasAsked() && !isManual
	mayGo := slices.Contains(p.decision.Permit.Contents, p.decision.Goal) && !p.decision.Withholds()
	unready := p.decision.Hold(v1.GateHistory, v1.GateUpgradeable)
	if hold := p.decision.Hold(v1.GateVerification, v1.GateDependsOn); hold != nil &&
		(hold.Reason == v1.ReasonVerifying || hold.Reason == v1.ReasonRollingOut) {
		unready = hold
	}
	// A soak follows any upgrade, so a later wave must not slip past one that was asked for or approved.
	soaks := slices.ContainsFunc(p.Policies, func(own policy.Policy) bool { return own.Soak > 0 })
	isNew := change.ID != "" && change.ID != p.after.Installed().Spec.Key.BundleDigest
	goesOn := isNew && mayGo && !p.isStalled() && p.applied.Problem == nil
	switch {
	case change.ID == "" && cmp.Or(p.Problem, p.Unlisted) != nil && (unasked || soaks && p.Resolving):
		// Not knowing means wait: this may be the canary for an upgrade that a later wave can read.
		change.State, change.Message = v1.ChangeResolving, cmp.Or(p.Problem, p.Unlisted).Error()
	case unasked && unready != nil:
		change.State, change.Message = v1.ChangeResolving, unready.Message
	case p.isPaced(p.decision.Goal) && p.isHealthy() && mayGo:
		change.State, change.Message = p.unrecordedState()
	case goesOn && soaks:
		change.State = v1.ChangeRollingOut
	case goesOn && len(p.Next.Path) > 1: // It may be the canary for what follows.
		change.State, change.Message = v1.ChangeResolving, "the upgrade to "+p.Next.Version+" comes first"
	case isNew:
		change.State = v1.ChangeHeld
	}
	return change
}

// finishChange lets a trial, or else a hold, have the last word on a change.
func (p pass) finishChange(change v1.ChangeStatus, hold *Hold, progress metav1.Condition) v1.ChangeStatus {
	switch state, rev := p.trial(p.after, change.Kind); {
	case p.decision.Withholds():
	case state == v1.ChangeFailed:
		change.State, change.Message = state, p.causeOfFailure(rev, progress)
	case state != "":
		change.State, change.Message = state, ""
	case hold != nil:
		change.State, change.Message, change.Until = p.stateUnder(hold), hold.Message, timeOrNil(hold.Until)
	}
	change.Finished = p.finished(change)
	if change.State == v1.ChangeDone {
		return v1.ChangeStatus{Kind: change.Kind, State: change.State, Observed: change.Observed, Finished: change.Finished}
	}
	change.Message = condition.Clip(change.Message, maxChangeMessage)
	change.Since = cmp.Or(p.Extension.Status.Change(change.Kind).Since, new(metav1.NewTime(p.Now).Rfc3339Copy()))
	return change
}

// finished returns when the last change of a kind ended, which may be in this pass. An upgrade that was asked for or
// approved counts too: a later wave should not follow it at once either.
func (p pass) finished(change v1.ChangeStatus) *metav1.Time {
	if len(p.Policies) == 0 {
		return nil
	}
	before, installed := p.Extension.Status.Change(change.Kind), p.after.Installed()
	isUnderWay := func(c v1.ChangeStatus) bool { return c.State == v1.ChangeRollingOut || c.State == v1.ChangeFailed }
	ended := isUnderWay(before) && !isUnderWay(change)
	if change.Kind == v1.ChangeProxy {
		ended = ended || before.Since != nil && change.State == v1.ChangeDone
	} else if reported := p.Extension.Status.Install; reported != nil && installed != nil {
		ended = ended || reported.Bundle.Version != revision.Version(installed)
	}
	if ended {
		return timeOrNil(nextSecond(p.Now))
	}
	return before.Finished
}

// pacingHold returns the hold of a policy on an upgrade that it paces, or nil. A freeze holds other changes too.
func (p pass) pacingHold() *Hold {
	holds := p.decision.Holds
	if len(holds) > 0 && holds[0].Gate == v1.GateFreeze && p.isPaced(p.decision.Goal) {
		return &holds[0]
	}
	return p.decision.Hold(v1.GateMinAge, v1.GateWindow, v1.GateTurn)
}

func (p pass) stateUnder(hold *Hold) v1.ChangeState {
	switch {
	case hold.Gate == v1.GateFreeze:
		return v1.ChangeFrozen
	case hold.Gate == v1.GateMinAge:
		return v1.ChangeAwaitingAge
	case hold.Gate == v1.GateWindow:
		return v1.ChangeAwaitingWindow
	case hold.Gate == v1.GateTurn && p.decision.Hold(v1.GateProxyTurn) != nil:
		return v1.ChangeResolving // It must not take a place that the proxy change needs.
	}
	return v1.ChangeAwaitingTurn
}

// unrecordedState is the state of a change that may go ahead, for as long as it has no revision.
func (p pass) unrecordedState() (v1.ChangeState, string) {
	problem := p.applied.Problem
	if problem != nil && !kube.IsTransient(problem) && !errors.Is(problem, applier.ErrPulling) {
		return v1.ChangeFailed, problem.Error()
	}
	return v1.ChangeRollingOut, ""
}

func (p pass) causeOfFailure(rev *v1.ClusterExtensionRevision, progress metav1.Condition) string {
	stalled := condition.Of(rev.Status.Conditions, v1.TypeStalled)
	if hold := p.decision.Hold(v1.GateFailure); hold != nil && stalled.Message == "" {
		return hold.Message
	}
	return cmp.Or(stalled.Message, condition.Of(rev.Status.Conditions, v1.TypeDegraded).Message, progress.Message)
}
