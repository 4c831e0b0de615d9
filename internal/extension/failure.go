package extension

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	maxFailures = 20
	maxCause    = 400
)

// Failure is a rollout that began and failed. The extension's annotation keeps it, so it outlasts the revision.
// Failing the checks is not one: nothing was written, and the cause is mostly in the cluster.
type Failure struct {
	Digest string `json:"digest"`
	// ConfigHash is set if only the config was new, so that the bundle is not to blame.
	ConfigHash string `json:"configHash,omitempty"`
	Package    string `json:"package,omitempty"`
	Version    string `json:"version,omitempty"`
	Cause      string `json:"cause,omitempty"`
	// RolledBack is true once onFailure: Rollback has given it up.
	RolledBack bool `json:"rolledBack,omitempty"`
	// Retried is true once somebody has asked for another attempt.
	Retried bool `json:"retried,omitempty"`
	// Interrupted is true once a new proxy has overtaken the rollout, which then goes on with no retry.
	Interrupted bool `json:"interrupted,omitempty"`
	// Revision is the one that rolled out and then failed its verification, or 0.
	Revision int64 `json:"revision,omitempty"`
	// Blameless is true if that brought no new bundle or config. The failure is then kept only while those run.
	Blameless bool `json:"blameless,omitempty"`
	// Abandoned is true if somebody rolled it back before its verdict, while it did harm.
	Abandoned bool `json:"abandoned,omitempty"`
	// Elsewhere names the extension under the same policy on which it failed, if that was not this one.
	Elsewhere string `json:"-"`
}

func (f Failure) covers(content revision.Content) bool {
	return f.Digest == content.BundleDigest && (f.ConfigHash == "" || f.ConfigHash == content.ConfigHash)
}

func indexOfFailure(failures []Failure, content revision.Content) int {
	return slices.IndexFunc(failures, func(known Failure) bool { return known.covers(content) })
}

// FailuresOf returns the failures that an extension remembers, the oldest first.
func FailuresOf(extension *v1.ClusterExtension) (failures []Failure) {
	stored := extension.Annotations[v1.FailuresAnnotation]
	if stored != "" && json.Unmarshal([]byte(stored), &failures) == nil {
		return failures
	}
	// kubectl replace drops the annotation, and that is no request to try again.
	for _, failed := range extension.Status.FailedBundles {
		failures = append(failures, Failure{
			Digest: failed.Digest, Package: failed.Package, Version: failed.Version, Cause: failed.Cause,
		})
	}
	return failures
}

// EncodeFailures returns the value of the annotation, which is "" for none.
func EncodeFailures(failures []Failure) string {
	if len(failures) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(failures[max(0, len(failures)-maxFailures):]) //nolint:errchkjson // Strings always encode.
	return string(encoded)
}

// currentFailures brings the remembered failures up to date with the running revision.
func (f Facts) currentFailures() []Failure {
	failures, running, good := f.withVerdict(FailuresOf(f.Extension)), f.History.Running(), f.lastGood()
	// After a lost history only the objects tell of a rollback, and earlier releases noted one only on its revision.
	left := f.annotations(running).RolledBackFrom
	if running == nil && f.Installed != nil {
		left = revision.ParseContent(f.Installed.RolledBackFrom)
	}
	if !left.IsZero() {
		failures = f.withRollback(failures, left)
	}
	if running == nil || good == nil {
		return failures
	}

	content := revision.ContentOf(running)
	failures = slices.DeleteFunc(failures, func(known Failure) bool {
		if known.covers(content) {
			return known.isOutlivedBy(running)
		}
		return known.ConfigHash != "" && f.ConfigHash != "" && known.ConfigHash != f.ConfigHash
	})
	if revision.HasSucceeded(running) || !revision.IsStalled(running) || content == revision.ContentOf(good) ||
		f.isPinned() {
		return failures
	}
	latest := newFailure(content, running, revision.BundleOf(good).Digest())
	latest.RolledBack = f.Extension.Spec.Rollout.OnFailure == v1.FailurePolicyRollback && revision.HasKey(good) &&
		condition.Of(running.Status.Conditions, v1.TypeProgressing).Reason == v1.ReasonProgressDeadlineExceeded
	at := indexOfFailure(failures, content)
	switch {
	case at < 0:
		failures = append(failures, latest)
	case failures[at].Retried, failures[at].Interrupted, latest.RolledBack && !failures[at].RolledBack:
		failures[at] = latest // Otherwise the first cause stays, so that a change of wording costs no write.
	}
	return failures
}

// withRollback makes sure that the failures tell of content which an automatic rollback has left. Those that were read
// from status, after a kubectl replace, do not say how they ended.
func (f Facts) withRollback(failures []Failure, left revision.Content) []Failure {
	at, failed := indexOfFailure(failures, left), f.History.With(left)
	if at < 0 {
		at, failures = len(failures), append(failures, newFailure(left, failed, f.running().BundleDigest))
	}
	if !failures[at].RolledBack && !failures[at].Retried {
		failures[at].RolledBack = true
		if revision.FailedVerification(failed) {
			failures[at].Revision = failed.Spec.Revision
		}
	}
	return failures
}

// newFailure describes content that failed where the bundle goodDigest had worked. failed is its revision, or nil if
// that is gone.
func newFailure(content revision.Content, failed *v1.ClusterExtensionRevision, goodDigest string) Failure {
	failure := Failure{Digest: content.BundleDigest}
	if content.BundleDigest == goodDigest {
		failure.ConfigHash = content.ConfigHash
	}
	if failed != nil {
		failure.Package, failure.Version = revision.BundleOf(failed).Package, revision.Version(failed)
		failure.Cause = condition.Clip(condition.Of(failed.Status.Conditions, v1.TypeStalled).Message, maxCause)
	}
	return failure
}

// lastGood returns the revision of what is installed, or of what ran before if that has failed its verification. It may
// be nil. A restore loses the status that says which is installed.
func (f Facts) lastGood() *v1.ClusterExtensionRevision {
	switch installed := f.History.Installed(); {
	case revision.FailedVerification(installed):
		return cmp.Or(f.History.BeforeWatch(), installed)
	case installed != nil:
		return installed
	case f.Installed != nil:
		return f.History.With(f.Installed.Content())
	}
	return nil
}

// knownFailures adds to the extension's own failures those of the others under its policies, for an unasked upgrade.
func (f Facts) knownFailures() []Failure {
	failures := slices.Clip(f.Failures)
	for _, p := range f.Policies {
		if len(p.Status.FailedBundles) == 0 || !f.isSettled() {
			continue
		}
		haltedBy := p.Status.Change(v1.ChangeUpgrade).HaltedBy
		if len(haltedBy) > 0 && !slices.Contains(haltedBy, f.Extension.Name) && !f.hasBegunTrial(v1.ChangeUpgrade) &&
			!f.offersSuccessor() {
			continue // The halt holds the upgrade anyway, and says more.
		}
		for _, other := range p.Status.FailedBundles {
			own := slices.ContainsFunc(failures, func(known Failure) bool { return known.Digest == other.Digest })
			if !own && other.Extension != f.Extension.Name && !f.hasBegun(other.Digest) && !f.asksFor(other.Version) {
				failures = append(failures, Failure{
					Digest: other.Digest, Package: other.Package, Version: other.Version, Elsewhere: other.Extension,
				})
			}
		}
	}
	return failures
}

// hasFailedElsewhere reports whether a bundle has failed on another extension under the same policies. Unlike
// knownFailures it does not depend on a halt, under which a successor would be offered and withdrawn for ever.
func (f Facts) hasFailedElsewhere(bundle revision.Bundle) bool {
	return !f.asksFor(bundle.Version) && slices.ContainsFunc(f.Policies, func(p policy.Policy) bool {
		return slices.ContainsFunc(p.Status.FailedBundles, func(other v1.FailedBundle) bool {
			return other.Extension != f.Extension.Name && other.Package == bundle.Package && other.Version == bundle.Version
		})
	})
}

// offersSuccessor reports whether a way round a failed version has a revision. A halt must not take that away: the
// extension would ask for a turn, a later wave that only fails its checks would give way, and so the halt would end.
func (f Facts) offersSuccessor() bool {
	return slices.ContainsFunc(f.History.Candidates(), func(rev *v1.ClusterExtensionRevision) bool {
		return len(f.annotations(rev).Skipped) > 0
	})
}

// heldFailure returns the failure that keeps content from running, or nil. Under onFailure: Wait, what has failed
// goes on being tried until something else has taken its place.
func (f Facts) heldFailure(content revision.Content) *Failure {
	for _, known := range f.knownFailures() {
		if !known.covers(content) || known.Retried || known.Interrupted {
			continue
		}
		if known.RolledBack || known.Elsewhere != "" || !f.isBeingTried(known.covers) {
			return &known
		}
	}
	return nil
}

func (f Facts) isBeingTried(matches func(revision.Content) bool) bool {
	return matches(f.running()) || slices.ContainsFunc(f.History.Candidates(), func(rev *v1.ClusterExtensionRevision) bool {
		return !revision.IsPending(rev) && matches(revision.ContentOf(rev))
	})
}

func (f Facts) isRetried(content revision.Content) bool {
	return slices.ContainsFunc(f.Failures, func(known Failure) bool { return known.Retried && known.covers(content) })
}

// mustRollBack reports whether what runs has been given up for the last good revision.
func (f Facts) mustRollBack() bool {
	failed, good := f.heldFailure(f.running()), f.lastGood()
	return failed != nil && failed.RolledBack && revision.HasKey(good) && !f.isPinned()
}

// rolledBackFrom returns the content that an automatic rollback keeps a fallback in place of, or zero.
func (f Facts) rolledBackFrom(goal, fallback revision.Content) revision.Content {
	before := f.annotations(f.History.Running()).RolledBackFrom
	switch failed := f.heldFailure(goal); {
	case f.isPinned(), f.mustRollBack() && fallback == f.running():
		return revision.Content{}
	case f.mustRollBack():
		return f.running()
	case goal.IsZero():
		return before // Not knowing the goal ends no rollback.
	case failed != nil && failed.RolledBack && failed.covers(before):
		return before
	case failed != nil && failed.RolledBack && f.History.Running() == nil:
		return goal // The history has been lost since.
	}
	return revision.Content{}
}

// failure holds what has failed before. Only a retry, or another bundle, tries again.
func failure(facts Facts, goal revision.Content) *Hold {
	failed := facts.heldFailure(goal)
	if failed == nil {
		return nil
	}
	what, reason := cmp.Or(failed.Version, facts.Next.Version), v1.ReasonBundleFailed
	cure := fmt.Sprintf("run `revisor retry %s` to try it again", facts.Extension.Name)
	if failed.ConfigHash != "" {
		what, cure = "the new config for "+what, "edit the config, or "+cure
	} else if facts.configWaits() {
		cure = "an edit of the config is not enough, so also " + cure
	}
	if next := facts.Successor; next.Image != "" && len(next.Missing) > 0 {
		cure += fmt.Sprintf("; its successor %s needs %s", next.Version, strings.Join(next.Missing, ", "))
	}
	story := what + " has failed"
	switch {
	case failed.Elsewhere != "":
		story += " on " + failed.Elsewhere
	case failed.RolledBack && facts.Installed != nil && failed.covers(facts.Installed.Content()):
		reason = v1.ReasonBlocked // The way back has been lost with the history.
	case failed.RolledBack && facts.Installed != nil && failed.Revision != 0:
		reason, story = v1.ReasonRolledBack, fmt.Sprintf("%s failed its verification, so the extension went back to %s",
			what, facts.Installed.Version)
	case failed.RolledBack && facts.Installed != nil:
		reason, story = v1.ReasonRolledBack, fmt.Sprintf("%s missed its deadline, so the extension went back to %s",
			what, facts.Installed.Version)
	case facts.wasAsked():
		reason = v1.ReasonBlocked
	}
	if failed.Cause != "" {
		story += ": " + failed.Cause
	}
	return &Hold{
		Gate: v1.GateFailure, Reason: reason, Blocks: facts.wasAsked() || failed.ConfigHash != "",
		Message: story + "; " + cure,
	}
}

// failedVersions returns the versions that a successor would leave out: those that have failed, or fail their checks.
func (f Facts) failedVersions() (versions []string) {
	for _, known := range f.knownFailures() {
		if known.ConfigHash == "" && !known.Retried && !known.Interrupted && known.Version != "" {
			versions = append(versions, known.Version)
		}
	}
	for _, rev := range f.History.Candidates() {
		if revision.IsBlocked(rev) && rev.Spec.Key.BundleDigest != f.running().BundleDigest {
			versions = append(versions, revision.Version(rev))
		}
	}
	return versions
}

// offerSuccessor puts the successor of a failed version before the other targets. It waits for approval in every mode.
func (d *Decision) offerSuccessor(facts Facts, held *Hold) {
	next := facts.Successor
	if next.Image == "" || facts.ConfigHash == "" || len(next.Missing) > 0 || next.Objection != "" ||
		held != nil && held.Gate != v1.GateFailure || facts.mustRollBack() {
		return
	}
	d.lead(revision.Target{Key: keyOf(facts.contentOf(next)), Pending: true})
	skipped := strings.Join(next.Skipped, " and ")
	d.Risks = append(skipRisks(next.Skipped, next.Version), next.Risks...)
	d.add(&Hold{
		Gate: v1.GateApproval, Reason: v1.ReasonAwaitingApproval,
		Message: fmt.Sprintf("%s would leave out %s, and waits for `revisor approve %s`", next.Version, skipped,
			facts.Extension.Name),
	})
}

// skipRisks returns the risk of an upgrade to a version that leaves out failed ones, if there are any.
func skipRisks(skipped []string, version string) []v1.Risk {
	if len(skipped) == 0 {
		return nil
	}
	return []v1.Risk{{Kind: v1.RiskSkippedVersion, Message: fmt.Sprintf(
		"it leaves out %s, which has failed; %s comes only after that", strings.Join(skipped, " and "), version)}}
}
