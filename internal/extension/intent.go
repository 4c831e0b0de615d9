package extension

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// aftermath is how long after a rollout what happens next still belongs to it: a failure, or a further hop.
const aftermath = 10 * time.Minute

// sourceDigest covers what in a spec chooses the bundle.
func sourceDigest(extension *v1.ClusterExtension) string {
	source := extension.Spec.Source.DeepCopy()
	if source.Image != nil {
		source.Image.PollIntervalMinutes = 0
	}
	encoded, _ := json.Marshal(source) //nolint:errchkjson // It came from JSON.
	return shortDigest(fmt.Append(encoded, extension.Spec.Rollout.PinnedRevision))
}

func shortDigest(data []byte) string { return fmt.Sprintf("%.6x", sha256.Sum256(data)) }

// wasEdited reports whether the spec's source has changed since it last led to the running bundle.
func (f Facts) wasEdited() bool {
	source := revision.IntentOf(f.History.Running()).Source
	return source != "" && source != sourceDigest(f.Extension)
}

// isNextHop reports whether the spec's bundle lies further along the path that the running one is on.
func (f Facts) isNextHop() bool {
	running := f.History.Running()
	intent := revision.IntentOf(running)
	if intent.Destination == "" || intent.Destination == revision.Version(running) || f.wasEdited() {
		return false
	}
	rested := f.Now.Sub(condition.Of(running.Status.Conditions, v1.TypeSucceeded).LastTransitionTime.Time) > aftermath
	return revision.CompareVersions(f.Version, intent.Destination) <= 0 && (intent.Asked || !rested)
}

// wasAsked reports whether somebody asked for the spec's bundle, as against a catalog or a tag having brought it.
func (f Facts) wasAsked() bool {
	return f.wasEdited() || f.isNextHop() && revision.IntentOf(f.History.Running()).Asked
}

// isSettled reports whether Revisor has rolled something out, so that a policy has something to protect.
func (f Facts) isSettled() bool {
	installed := f.History.Installed()
	return installed != nil && revision.HasKey(installed) && !f.UnderHelm
}

// beginsUnasked reports whether an aim would begin an upgrade that nobody has asked for or approved.
func (f Facts) beginsUnasked(aim revision.Aim) bool {
	return aim.Wanted != nil && !aim.Imposed && f.isSettled() && !hasBegun(f.History, aim.Wanted.BundleDigest) && !f.wasAsked() &&
		!revision.IsApproved(f.Extension.Spec.Rollout, aim.Wanted.BundleDigest, f.Version, f.History)
}

func hasBegun(history revision.History, bundleDigest string) bool {
	return slices.ContainsFunc(history.Live(), func(rev *v1.ClusterExtensionRevision) bool {
		return !revision.IsPending(rev) && rev.Spec.Key.BundleDigest == bundleDigest
	})
}

// proxyIsDue reports whether what runs lacks today's proxy, and has no revision yet that would bring it.
func (f Facts) proxyIsDue() bool {
	running := f.History.Running()
	return f.isSettled() && slices.Contains(f.OtherProxy, running) && f.History.Candidates().With(revision.ContentOf(running)) == nil
}

// trial returns RollingOut or Failed, and the revision, for a change that nobody asked for and that has not ended well. Else it is "".
func trial(history revision.History, kind v1.ChangeKind) (v1.ChangeState, *v1.ClusterExtensionRevision) {
	rev := history.Live().Last(func(rev *v1.ClusterExtensionRevision) bool {
		return !revision.IsPending(rev) && revision.Tries(rev, kind)
	})
	if rev == nil {
		return "", nil
	}
	succeeded := condition.Of(rev.Status.Conditions, v1.TypeSucceeded).LastTransitionTime
	switch {
	case kind == v1.ChangeUpgrade && hasRetreated(rev), !revision.HasSucceeded(rev) && revision.IsStalled(rev):
		return v1.ChangeFailed, rev
	case !revision.HasSucceeded(rev):
		return v1.ChangeRollingOut, rev
	case meta.IsStatusConditionTrue(rev.Status.Conditions, v1.TypeDegraded) &&
		condition.Of(rev.Status.Conditions, v1.TypeDegraded).LastTransitionTime.Sub(succeeded.Time) <= aftermath:
		return v1.ChangeFailed, rev
	}
	return "", nil
}

// isHealthy reports whether a failure from now on would be a new one. A rollout that is under way has not failed.
func (f Facts) isHealthy() bool {
	return f.History.Installed() != nil && !slices.ContainsFunc(revision.History{f.History.Installed(), f.History.Running()}, func(rev *v1.ClusterExtensionRevision) bool {
		return revision.IsStalled(rev) || meta.IsStatusConditionTrue(rev.Status.Conditions, v1.TypeDegraded)
	})
}

// intents says what to record with each content that a plan may run, and with what runs now.
func intents(facts Facts, plan Outcome) map[revision.Content]revision.Intent {
	if facts.UnderHelm {
		return nil
	}
	contents := slices.Clone(plan.Fallbacks)
	if running := facts.History.Running(); running != nil && revision.HasKey(running) {
		contents = append(contents, revision.ContentOf(running))
	}
	if plan.Wanted != nil {
		contents = append(contents, *plan.Wanted)
	}
	all := map[revision.Content]revision.Intent{}
	for _, content := range contents {
		wanted := plan.Wanted != nil && content == *plan.Wanted
		intent := pathTo(facts, plan, content, wanted)
		if content.BundleDigest == facts.Asked.BundleDigest || wanted && plan.Imposed && plan.Hold(OnDetour) == nil {
			intent.Source = sourceDigest(facts.Extension)
		}
		if intent.Tries = nil; !wanted || !plan.Pending {
			intent.Tries = tries(facts, plan, content, wanted)
		}
		all[content] = intent
	}
	return all
}

// pathTo says where the change to some content began, and where it ends.
func pathTo(facts Facts, plan Outcome, content revision.Content, wanted bool) revision.Intent {
	if same := facts.History.Live().With(content); same != nil {
		return revision.IntentOf(same)
	}
	running := facts.History.Running()
	intent := revision.IntentOf(running)
	if earlier := facts.History.With(content); earlier != nil && (wanted && plan.Imposed || plan.retreatsTo(content)) {
		return revision.Intent{Source: intent.Source, Origin: revision.IntentOf(earlier).Origin} // So a second rollback goes further back.
	}
	newBundle := running != nil && content.BundleDigest != running.Spec.Key.BundleDigest
	if newBundle && facts.isNextHop() && !plan.Pending && content.ConfigHash == running.Spec.Key.ConfigHash {
		return intent
	}
	if newBundle {
		if intent.Asked, intent.Destination = facts.wasAsked(), ""; len(facts.Path) > 0 {
			intent.Destination = facts.Path[len(facts.Path)-1]
		}
	}
	if installed := facts.History.Installed(); installed != nil {
		intent.Origin = revision.ContentOf(installed).String()
	}
	return intent
}

// tries returns the changes that a new revision with this content would be on trial for. A trial that has not ended well is inherited.
func tries(facts Facts, plan Outcome, content revision.Content, wanted bool) (kinds []v1.ChangeKind) {
	if !facts.isSettled() {
		return nil
	}
	unasked, same := wanted && facts.beginsUnasked(plan.Aim), content == revision.ContentOf(facts.History.Running())
	if state, _ := trial(facts.History, v1.ChangeProxy); state != "" || facts.isHealthy() && facts.proxyIsDue() && (same || unasked) {
		kinds = append(kinds, v1.ChangeProxy)
	}
	state, tried := trial(facts.History, v1.ChangeUpgrade)
	// Another config or proxy does not end a bundle's trial. Nor does an automatic rollback, after which nobody has had a look.
	goesOn := state != "" && (plan.retreatsTo(content) || tried.Spec.Key.BundleDigest == content.BundleDigest && plan.Retreat == nil && !hasRetreated(tried))
	if goesOn || unasked && (state != "" || facts.isHealthy()) {
		kinds = append(kinds, v1.ChangeUpgrade)
	}
	return kinds
}

func (o Outcome) retreatsTo(content revision.Content) bool {
	return o.Retreat != nil && o.Retreat.To == content
}

func hasRetreated(rev *v1.ClusterExtensionRevision) bool {
	return rev.Annotations[v1.RolledBackFromAnnotation] != ""
}
