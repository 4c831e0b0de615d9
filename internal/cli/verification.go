package cli

import (
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/terminal"
	"github.com/revisor-k8s/revisor/internal/verify"
	"github.com/revisor-k8s/revisor/revision"
)

// verifyOff is the value of --verify-for that removes spec.rollout.verify.
const verifyOff = "off"

// setVerifyPeriod keeps the checks and the limit that a spec has.
func setVerifyPeriod(rollout *v1.RolloutConfig, period string) error {
	switch {
	case period == verifyOff:
		rollout.Verify = nil
	case rollout.Verify == nil:
		rollout.Verify = &v1.VerifyConfig{For: period}
	default:
		rollout.Verify.For = period
	}
	return verify.RulesOf(rollout.Verify, 0).Invalid
}

// awaitsVerdict reports whether a command that has seen a rollout end must go on waiting.
func awaitsVerdict(extension *v1.ClusterExtension) bool {
	reason := condition.Of(extension.Status.Conditions, v1.TypeVerified).Reason
	isResuming := reason == v1.ReasonPaused && !extension.Spec.Rollout.Paused
	return reason == v1.ReasonVerifying || reason == v1.ReasonRetrying || isResuming
}

// isInWatch reports whether a verdict that is awaited is not due yet.
func (s extensionState) isInWatch(now time.Time) bool {
	watch := revision.VerificationOf(s.revisions.Installed())
	return watch.State == v1.VerificationWatching && watch.Awaited && now.Before(watch.Until.Time)
}

// watchRows tell of the watch over the installed revision while it lasts.
func (s extensionState) watchRows(label, indent string) []terminal.Row {
	installed := s.revisions.Installed()
	if !revision.IsWatched(installed) {
		return nil
	}
	watch, style := revision.VerificationOf(installed), terminal.Plain
	if watch.Regressed > 0 {
		style = terminal.Yellow
	}
	rows := paragraph(style, label, verify.Progress(watch, time.Now()))
	for _, line := range verify.Details(watch) {
		rows = append(rows, paragraph(terminal.Yellow, indent, line)...)
	}
	return rows
}
