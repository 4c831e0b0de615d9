package extension

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/verify"
	"github.com/revisor-k8s/revisor/revision"
)

// A revision that has succeeded is watched for a while. The rollout controller reaches the verdict, and this file has
// what follows from that.

// verification holds the next bundle until what is installed has passed. After a failure it takes a person to go on.
// An edit of the source goes at once, since it may be the cure, and is then judged by the same baseline.
func verification(facts Facts, goal revision.Content) *Hold {
	installed, next := facts.History.Installed(), facts.Next.Version
	if !facts.isAwaited(installed) || facts.wasEdited() || facts.isGivenUp() ||
		facts.Order.Compare(next, revision.Version(installed)) < 0 {
		return nil
	}
	watch := revision.VerificationOf(installed)
	keptBundle := watch.Before == "" || revision.ParseContent(watch.Before).BundleDigest == installed.Spec.Key.BundleDigest
	switch {
	case keptBundle && facts.History.Candidates().WithBundle(goal.BundleDigest) != nil:
		// A new proxy or config has overtaken an upgrade that waits. A hold would cost that its approval.
	case watch.State == v1.VerificationWatching:
		return &Hold{
			Gate: v1.GateVerification, Reason: v1.ReasonVerifying, Until: watch.Until.Time,
			Message: fmt.Sprintf("the upgrade to %s waits for the verdict on %s", next, Describe(installed)),
		}
	case watch.State == v1.VerificationFailed && !facts.isApproved(goal):
		return &Hold{Gate: v1.GateVerification, Reason: v1.ReasonVerificationFailed, Message: fmt.Sprintf(
			"the upgrade to %s waits, since %s failed its verification; `revisor approve %s` lets it go",
			next, revision.Version(installed), facts.Extension.Name)}
	}
	return nil
}

func (f Facts) isAwaited(rev *v1.ClusterExtensionRevision) bool {
	return f.Extension.Spec.Rollout.Verify != nil && revision.VerificationOf(rev).Awaited
}

// restsSince returns when a revision was last part of a change.
func restsSince(rev *v1.ClusterExtensionRevision) time.Time {
	if watch := revision.VerificationOf(rev); watch.Awaited {
		return watch.Until.Time
	}
	return condition.Of(rev.Status.Conditions, v1.TypeSucceeded).LastTransitionTime.Time
}

// verdictFor returns the state in which the watch over a revision leaves its trial, or "".
// A proxy change that came with a new bundle or config, or in their watch, does not answer for those.
func (f Facts) verdictFor(rev *v1.ClusterExtensionRevision, kind v1.ChangeKind) v1.ChangeState {
	switch watch := revision.VerificationOf(rev); {
	case kind == v1.ChangeProxy && watch.Before != "":
	case watch.State == v1.VerificationFailed:
		return v1.ChangeFailed
	case watch.State == v1.VerificationWatching && f.isAwaited(rev):
		return v1.ChangeRollingOut
	}
	return ""
}

// watchedUpgrade returns the installed revision if it has this content, is on trial for an upgrade, and is watched.
func (f Facts) watchedUpgrade(history revision.History, content revision.Content) *v1.ClusterExtensionRevision {
	installed := history.Installed()
	if revision.IsWatched(installed) && revision.ContentOf(installed) == content &&
		f.annotations(installed).IsTrying(v1.ChangeUpgrade) {
		return installed
	}
	return nil
}

// withVerdict adds a failed verification of the installed revision to the failures.
func (f Facts) withVerdict(failures []Failure) []Failure {
	installed := f.History.Installed()
	failures = slices.DeleteFunc(failures, func(known Failure) bool {
		return known.Blameless && (installed == nil || !known.covers(revision.ContentOf(installed)))
	})
	if !revision.FailedVerification(installed) {
		return f.withAbandoned(failures)
	}
	content, before := revision.ContentOf(installed), revision.ParseContent(revision.VerificationOf(installed).Before)
	latest := newFailure(content, installed, before.BundleDigest)
	latest.Revision = installed.Spec.Revision
	latest.RolledBack = f.Extension.Spec.Rollout.OnFailure == v1.FailurePolicyRollback && !f.isPinned() &&
		f.History.BeforeWatch() != nil
	if before.IsZero() {
		latest.ConfigHash, latest.Blameless = content.ConfigHash, true
	}
	at := indexOfFailure(failures, content)
	if at < 0 {
		return append(failures, latest)
	}
	switch known := &failures[at]; {
	case known.Revision == latest.Revision:
		known.RolledBack = known.RolledBack || latest.RolledBack
	case latest.Blameless && !known.Blameless:
		known.Revision, known.Retried = latest.Revision, false
	default:
		*known = latest
	}
	return failures
}

// withAbandoned adds the installed bundle to the failures if somebody rolls it back while it does harm. Otherwise
// whoever acts before the verdict would send it on to the next wave.
func (f Facts) withAbandoned(failures []Failure) []Failure {
	installed, running := f.History.Installed(), f.History.Running()
	watch := revision.VerificationOf(installed)
	harm := verify.Harm(watch, f.Extension.Spec.Rollout.Verify)
	if harm == "" || watch.Before == "" || indexOfFailure(failures, revision.ContentOf(installed)) >= 0 {
		return failures
	}
	back := f.History.Number(f.Extension.Spec.Rollout.PinnedRevision)
	if back == nil && f.annotations(running).Rollback {
		back = running
	}
	before := revision.ParseContent(watch.Before).BundleDigest
	if own := installed.Spec.Key.BundleDigest; back == nil || back.Spec.Key.BundleDigest == own || before == own {
		return failures
	}
	abandoned := newFailure(revision.ContentOf(installed), installed, before)
	abandoned.Cause, abandoned.Abandoned = condition.Clip("it was rolled back when "+harm, maxCause), true
	return append(failures, abandoned)
}

// isOutlivedBy reports whether a revision of the content that had failed has shown that it works after all.
func (f Failure) isOutlivedBy(rev *v1.ClusterExtensionRevision) bool {
	isUnproven := revision.IsWatched(rev) || revision.FailedVerification(rev)
	return revision.HasSucceeded(rev) && (f.Revision == 0 && !f.Abandoned || !isUnproven)
}

// installedFailure returns the remembered failure of the installed revision's verification, or zero.
func (f Facts) installedFailure() Failure {
	if installed := f.History.Installed(); revision.FailedVerification(installed) {
		if at := indexOfFailure(f.Failures, revision.ContentOf(installed)); at >= 0 {
			return f.Failures[at]
		}
	}
	return Failure{}
}

// isGivenUp reports whether onFailure: Rollback is taking back a revision that had rolled out.
func (f Facts) isGivenUp() bool {
	failed := f.installedFailure()
	if !failed.RolledBack || failed.Retried {
		return false
	}
	back := f.History.BeforeWatch()
	return back != nil && (failed.covers(f.running()) || f.running() == revision.ContentOf(back))
}

// disownFailed counts a revision that is given up as one that never rolled out. So the source leads on from the
// last good one, and a successor is offered as after any failure.
func (g *gatherer) disownFailed() {
	if g.isGivenUp() {
		g.Installed = &Installed{Stamp: revision.StampOf(g.History.BeforeWatch()), Recorded: true}
		g.known = knownOf(g.Installed, g.Extension, g.History)
		g.known.latest = g.known.installed // A hop from the failed version may be none from this one.
	}
}

// verifiesAgain reports whether a retry asks for a new revision of what runs, and so for a new watch.
func (f Facts) verifiesAgain(target revision.Target) bool {
	return f.installedFailure().Retried && !target.KeepsProxy &&
		f.History.Live().With(target.Content()) == f.History.Installed()
}

// isRetried reports whether somebody has asked for another watch over a revision that has failed. It may be nil.
func isRetried(extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision) bool {
	return revision.FailedVerification(rev) && slices.ContainsFunc(FailuresOf(extension), func(known Failure) bool {
		return known.Retried && known.covers(revision.ContentOf(rev))
	})
}

// ChangeTo returns a revision that has not succeeded yet, as its verification sees it.
func ChangeTo(extension *v1.ClusterExtension, history revision.History, rev *v1.ClusterExtensionRevision) verify.Change {
	return verify.Change{
		Extension: extension, History: history, Revision: rev, Retried: isRetried(extension, history.Installed()),
	}
}

// indexOfVerdict finds the failed verification of what an extension runs.
func indexOfVerdict(extension *v1.ClusterExtension, failures []Failure) int {
	installed := InstalledOf(extension)
	if installed == nil || condition.Of(extension.Status.Conditions, v1.TypeVerified).Status != metav1.ConditionFalse {
		return -1
	}
	return slices.IndexFunc(failures, func(known Failure) bool {
		return known.Revision != 0 && known.covers(installed.Content())
	})
}

// admitVerify treats a verify that cannot be followed as an invalid config: what runs stays, and gets the proxy.
func (g *gatherer) admitVerify() error {
	err := verify.RulesOf(g.Extension.Spec.Rollout.Verify, 0).Invalid
	if err != nil {
		g.Config, g.ConfigHash = nil, ""
	}
	return err
}

// kindsMemo spares a revision's CRDs from being read at every pass.
type kindsMemo struct {
	revision types.UID
	kinds    []schema.GroupKind
}

func hasChecks(extension *v1.ClusterExtension) bool {
	return extension.Spec.Rollout.Verify != nil && len(extension.Spec.Rollout.Verify.Checks) > 0
}

func (g *gatherer) warnOfChecks(ctx context.Context) {
	running := g.History.Running()
	if !hasChecks(g.Extension) || !revision.HasKey(running) || g.Memo == nil {
		return
	}
	if g.Memo.crds.revision != running.UID {
		kinds, err := customKinds(ctx, g.Store, running)
		if err != nil {
			return // The applier reports a store that cannot be read.
		}
		g.Memo.crds = kindsMemo{running.UID, kinds}
	}
	g.Warnings = append(g.Warnings, unmatchedChecks(g.Extension, running, g.Memo.crds.kinds)...)
}

// UnmatchedChecks warns of each health check for a kind that a revision has no CRD of.
func UnmatchedChecks(
	ctx context.Context, store *applier.Store, extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision,
) []string {
	if !hasChecks(extension) {
		return nil
	}
	kinds, err := customKinds(ctx, store, rev)
	if err != nil {
		return []string{"the kinds of spec.rollout.verify.checks could not be checked: " + err.Error()}
	}
	return unmatchedChecks(extension, rev, kinds)
}

func unmatchedChecks(
	extension *v1.ClusterExtension, rev *v1.ClusterExtensionRevision, kinds []schema.GroupKind,
) (warnings []string) {
	has := "it has no CRD"
	if len(kinds) > 0 {
		has = "its kinds are " + strings.Join(condition.Abridge(condition.Lines(kinds)), ", ")
	}
	for _, kind := range verify.Unmatched(extension.Spec.Rollout.Verify, kinds) {
		warnings = append(warnings, fmt.Sprintf("spec.rollout.verify.checks: the check for %s judges nothing in %s; %s",
			kind, revision.Version(rev), has))
	}
	return warnings
}

func customKinds(
	ctx context.Context, store *applier.Store, rev *v1.ClusterExtensionRevision,
) (kinds []schema.GroupKind, _ error) {
	for _, entry := range revision.Entries(rev) {
		if identity, _, _ := revision.Describe(entry); identity.GroupKind() != kube.CRD {
			continue
		}
		crd, err := applier.Manifest(ctx, store, entry)
		if err != nil {
			return nil, err
		}
		group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
		kinds = append(kinds, schema.GroupKind{Group: group, Kind: kind})
	}
	return kinds, nil
}
