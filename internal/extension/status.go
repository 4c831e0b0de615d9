package extension

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

const maxRisks = 200

// ownConditions are removed from an extension when a pass does not set them. Other controllers' are left.
var ownConditions = []string{
	v1.TypeReady, v1.TypeReconciling, v1.TypeStalled, v1.TypeInstalled, v1.TypeProgressing, v1.TypeAvailable, v1.TypeDegraded, v1.TypeUpgradeAvailable,
	v1.TypeDeprecated, v1.TypePackageDeprecated, v1.TypeChannelDeprecated, v1.TypeBundleDeprecated,
	v1.TypeIncompatibleWithNextOpenShift, v1.TypeVerified,
}

// pass is what was found, what was decided, and what the Applier did. after is the history as that left it.
type pass struct {
	Facts
	decision Decision
	applied  applier.Result
	after    revision.History
}

// Status words a pass. It is pure.
func Status(facts Facts, decision Decision, applied applier.Result) v1.ClusterExtensionStatus {
	p, extension := pass{Facts: facts, decision: decision, applied: applied, after: applied.History}, facts.Extension
	progress := p.progressing()
	status := v1.ClusterExtensionStatus{
		ObservedGeneration: extension.Generation, LatestRevision: extension.Status.LatestRevision,
		ActiveRevisions: activeRevisions(p.after), Available: facts.Available, Changes: p.changes(progress),
		Risks: decision.Risks[:min(len(decision.Risks), maxRisks)], Holds: p.holds(), FailedBundles: p.failedBundles(),
	}
	status.Hooks = extension.Status.Hooks // The rollout records those.
	warnings := slices.Clip(facts.Warnings)
	if hold := decision.Hold(v1.GateProxyFirst); hold != nil {
		warnings = append(warnings, hold.Message) // Progressing tells of the rollout that goes on under it.
	}
	if hidden := facts.hiddenByPin(); hidden != "" {
		warnings = append(warnings, hidden)
		status.Holds = append(status.Holds, v1.Hold{Gate: v1.GatePin, Message: hidden})
	}
	status.Warnings = condition.Abridge(append(warnings, warningsOf(p.after)...))
	if newest := p.after.Newest(); newest != nil {
		status.LatestRevision = max(status.LatestRevision, newest.Spec.Revision)
	}
	if installed := p.after.Installed(); revision.HasKey(installed) {
		status.ConfigPending = installed.Spec.Key.ConfigHash != facts.ConfigHash
	}
	if installed := revision.BundleOf(p.after.Installed()); installed != nil {
		status.Install = &v1.InstallStatus{Bundle: v1.BundleMetadata{Name: installed.Name, Version: installed.Version}}
		status.Install.MaxOpenShiftVersion = facts.MaxOpenShiftVersion
	}

	available, degraded := p.available(), degraded(p.after, progress)
	conditions := []metav1.Condition{p.installed(progress), progress, available, degraded, p.upgradeAvailable()}
	conditions = slices.Concat(conditions, p.health(progress, available, degraded), p.verified())
	for _, resolved := range facts.Conditions {
		if resolved.Type != v1.TypeUpgradeAvailable {
			conditions = append(conditions, resolved)
		}
	}
	others := slices.DeleteFunc(slices.Clone(extension.Status.Conditions), func(old metav1.Condition) bool {
		return slices.Contains(ownConditions, old.Type) && meta.FindStatusCondition(conditions, old.Type) == nil
	})
	status.Conditions = condition.With(others, extension.Generation, conditions...)
	return status
}

func (p pass) holds() (holds []v1.Hold) {
	for _, hold := range p.decision.Holds {
		entry := v1.Hold{
			Gate: hold.Gate, Message: condition.Clip(hold.Message, condition.MaxMessage), Until: timeOrNil(hold.Until),
		}
		if slices.Contains(withholdingGates, hold.Gate) {
			entry.Withheld = p.applied.Withheld
		}
		holds = append(holds, entry)
	}
	if errors.Is(cmp.Or(p.Problem, p.applied.Problem), applier.ErrPulling) {
		holds = append(holds, v1.Hold{Gate: v1.GateRegistry, Message: applier.ErrPulling.Error()})
	}
	return holds
}

func timeOrNil(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return &metav1.Time{Time: t}
}

func (p pass) failedBundles() (bundles []v1.FailedBundle) {
	for _, failed := range p.decision.Failures {
		if failed.ConfigHash == "" && !failed.Retried {
			bundles = append(bundles, v1.FailedBundle{
				Package: failed.Package, Version: failed.Version, Digest: failed.Digest, Cause: failed.Cause,
			})
		}
	}
	return bundles
}

// Interrupted is the status of an extension whose pass could not begin. The rest stays, as the last that is known.
func Interrupted(extension *v1.ClusterExtension, progress metav1.Condition) v1.ClusterExtensionStatus {
	return unfinished(extension, progress, degraded(nil, progress))
}

func unfinished(extension *v1.ClusterExtension, progress metav1.Condition, more ...metav1.Condition) v1.ClusterExtensionStatus {
	status, verdict := extension.Status, condition.Reconciling
	if progress.Status != metav1.ConditionTrue {
		verdict = condition.Waiting
	}
	conditions := slices.Concat([]metav1.Condition{progress}, more, verdict.Conditions(progress.Reason, progress.Message))
	status.ObservedGeneration, status.Conditions = extension.Generation, condition.With(status.Conditions,
		extension.Generation, conditions...)
	return status
}

// Uninstalling is the status of a deleted extension, which waits for these objects. With it, recording ends and the
// teardown may begin.
func Uninstalling(extension *v1.ClusterExtension, remaining []v1.ObjectStatus) v1.ClusterExtensionStatus {
	message := strings.TrimSuffix("uninstalling: "+condition.Summarize(condition.Lines(remaining)), ": ")
	status := unfinished(extension, condition.True(v1.TypeProgressing, v1.ReasonUninstalling, message))
	if run := revision.FailedRun(status.Hooks); run != nil && status.Hooks.Action == v1.HookDelete &&
		len(remaining) == 1 && remaining[0].ObjectIdentity == run.ObjectIdentity {
		stalled := condition.Stalled.Conditions(v1.ReasonHookFailed, message)
		status.Conditions = condition.With(status.Conditions, extension.Generation, stalled...)
	}
	return status
}

// IsUninstalling reports whether a deleted extension has that status.
func IsUninstalling(extension *v1.ClusterExtension) bool {
	return extension.DeletionTimestamp != nil &&
		condition.Of(extension.Status.Conditions, v1.TypeProgressing).Reason == v1.ReasonUninstalling
}

func activeRevisions(history revision.History) []v1.RevisionStatus {
	var active []v1.RevisionStatus
	if installed := history.Installed(); installed != nil {
		active = append(active, v1.RevisionStatus{Name: installed.Name})
	}
	for _, rev := range history.Live().Except(revision.HasSucceeded) {
		entry := v1.RevisionStatus{Name: rev.Name}
		for _, own := range rev.Status.Conditions {
			// A revision's first status would cost a write here, and says nothing that Progressing does not.
			if (own.Type == v1.TypeAvailable || own.Type == v1.TypeProgressing) && !isStarting(rev) {
				entry.Conditions = append(entry.Conditions, own)
			}
		}
		active = append(active, entry)
	}
	return active
}

func warningsOf(history revision.History) []string {
	running := history.Running()
	if running != nil && isStarting(running) {
		running = history.Installed() // Its own are not known yet, and most will be the same.
	}
	if running == nil {
		return nil
	}
	var checked []string
	if revision.HasSucceeded(running) { // Until then they are a preview, which the write may prove wrong.
		checked = running.Status.CheckWarnings
	}
	return slices.Concat(running.Status.Warnings, condition.Lines(running.Status.Held), checked, RenderWarnings(running))
}

// RenderWarnings returns what the renderer had to say of a revision.
func RenderWarnings(rev *v1.ClusterExtensionRevision) []string {
	return strings.FieldsFunc(rev.Annotations[v1.RenderWarningsAnnotation], func(r rune) bool { return r == '\n' })
}

func (p pass) installed(progressing metav1.Condition) metav1.Condition {
	if installed := revision.BundleOf(p.after.Installed()); installed != nil {
		return condition.True(v1.TypeInstalled, v1.ReasonSucceeded,
			fmt.Sprintf("installed %s from %s", installed.Name, installed.Reference))
	}
	message := "no bundle is installed"
	if found := p.found(); found != "" {
		message = found + ", and no revision has rolled out"
	}
	if NeedsAttention(progressing) {
		return condition.False(v1.TypeInstalled, v1.ReasonFailed, message+"; the Progressing condition says why")
	}
	return condition.False(v1.TypeInstalled, v1.ReasonAbsent, message+" yet")
}

// found says what was there before the first revision, or is "".
func (p pass) found() string {
	switch {
	case p.Installed != nil:
		return p.Installed.Version + " was installed before"
	case p.Unidentified:
		return "an unknown version was installed before"
	}
	return ""
}

func (p pass) available() metav1.Condition {
	for _, rev := range []*v1.ClusterExtensionRevision{p.after.Installed(), p.after.Running()} {
		if rev == nil {
			continue
		}
		available := meta.FindStatusCondition(rev.Status.Conditions, v1.TypeAvailable)
		if available != nil && available.Reason != v1.ReasonRollingOut {
			return *available
		}
	}
	if found := p.found(); found != "" {
		return condition.Unknown(v1.TypeAvailable, v1.ReasonAbsent, found+", and has not been probed")
	}
	return condition.False(v1.TypeAvailable, v1.ReasonAbsent, "no bundle is installed")
}

func degraded(history revision.History, progressing metav1.Condition) metav1.Condition {
	if running := history.Running(); running != nil && meta.IsStatusConditionTrue(running.Status.Conditions, v1.TypeDegraded) {
		return *meta.FindStatusCondition(running.Status.Conditions, v1.TypeDegraded)
	}
	if NeedsAttention(progressing) {
		return condition.True(v1.TypeDegraded, progressing.Reason, progressing.Message)
	}
	return condition.False(v1.TypeDegraded, v1.ReasonAsExpected, "")
}

// offerReasons are those of UpgradeAvailable under each hold on a bundle.
var offerReasons = map[v1.Gate]string{
	v1.GateFailure:      v1.ReasonBundleFailed,
	v1.GateHistory:      v1.ReasonRollingOut,
	v1.GateRestore:      v1.ReasonRollingOut,
	v1.GateDependencies: v1.ReasonMissingDependencies,
	v1.GateDependsOn:    v1.ReasonMissingDependencies,
	v1.GateUpgradeable:  v1.ReasonNotUpgradeable,
	v1.GateFreeze:       v1.ReasonFrozen,
	v1.GateMinAge:       v1.ReasonAwaitingAge,
	v1.GateWindow:       v1.ReasonAwaitingWindow,
	v1.GateTurn:         v1.ReasonAwaitingTurn,
}

func (p pass) upgradeAvailable() metav1.Condition {
	if pending := p.after.Candidates().Last(revision.AwaitsApproval); pending != nil {
		return condition.True(v1.TypeUpgradeAvailable, v1.ReasonAwaitingApproval,
			fmt.Sprintf("version %s awaits approval as revision %d", revision.Version(pending), pending.Spec.Revision))
	}
	isNewer := p.Installed != nil && p.Next.Image != "" && p.Next.Digest() != p.Installed.Digest()
	for _, hold := range p.decision.Holds {
		reason := offerReasons[hold.Gate]
		if hold.Gate == v1.GateVerification {
			reason = hold.Reason
		}
		if reason != "" && isNewer {
			return condition.True(v1.TypeUpgradeAvailable, reason, hold.Message)
		}
	}
	resolved := meta.FindStatusCondition(p.Conditions, v1.TypeUpgradeAvailable)
	if resolved != nil && resolved.Reason != v1.ReasonUpToDate {
		return *resolved
	}
	if reason, held := p.whyNotUpToDate(); held && p.Available != nil && p.Available.Next != "" {
		return condition.True(v1.TypeUpgradeAvailable, reason,
			p.Available.Next+" is available, and the Progressing condition says what holds it")
	}
	if resolved != nil {
		return *resolved
	}
	return condition.False(v1.TypeUpgradeAvailable, v1.ReasonUpToDate, "no newer version is known")
}

// whyNotUpToDate gives the reason for which a newer version, if there is one, is not on its way.
func (p pass) whyNotUpToDate() (reason string, held bool) {
	switch {
	case p.isPinned():
		return v1.ReasonPinned, true
	case p.decision.Hold(v1.GatePause) != nil:
		return v1.ReasonPaused, true
	case p.isStalled(), cmp.Or(p.Problem, p.applied.Problem) != nil && !p.Resolving:
		return v1.ReasonBlocked, true
	}
	return "", false
}
