package revision

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/fingerprint"
)

// Aim is the bundles and configs that an extension may run, before the proxy is added to make keys of them.
type Aim struct {
	// Wanted is nil when the spec cannot be met.
	Wanted *Content
	// Fallbacks run while Wanted cannot, the most wanted first.
	Fallbacks []Content
	// Imposed is true when a pin or an automatic rollback chose Wanted. It then needs no approval.
	Imposed bool
	// Retreat is the automatic rollback in force, or nil.
	Retreat *Retreat
}

// Retreat is an automatic rollback.
type Retreat struct {
	From, To Content
}

// TakeAim applies pins and automatic rollbacks to what the spec asks for. A part of asked that
// is empty could not be worked out. installedDigest stands in for the running bundle when its
// revision is gone. The Aim holds even beside an error, which is about the pin.
func TakeAim(rollout v1.RolloutConfig, asked Content, installedDigest string, history History) (Aim, error) {
	var aim Aim
	running := history.Running()
	if running != nil && HasKey(running) {
		aim.Fallbacks = []Content{ContentOf(running)}
	}

	if rollout.PinnedRevision != 0 {
		pinned, err := pinnedContent(rollout.PinnedRevision, history)
		aim.Wanted, aim.Imposed = pinned, true
		return aim, err
	}

	if asked.BundleDigest != "" && asked.ConfigHash != "" {
		aim.Wanted = &asked
	}
	if running != nil {
		installedDigest = running.Spec.Key.BundleDigest
	}
	if installedDigest != "" && asked.ConfigHash != "" {
		aim.Fallbacks = slices.Insert(aim.Fallbacks, 0, Content{installedDigest, asked.ConfigHash})
	}
	if rollout.OnFailure == v1.FailurePolicyRollback {
		aim.retreat(findRetreat(history))
	}
	return aim, nil
}

// Targets returns what Decide takes. keyOf adds today's proxy to content, or says that it cannot be had.
func (a Aim) Targets(needsApproval bool, keyOf func(Content) (fingerprint.Key, bool)) (targets []Target) {
	add := func(content Content, fallback bool) {
		if key, ok := keyOf(content); ok && !slices.ContainsFunc(targets, func(earlier Target) bool { return earlier.Key == key }) {
			targets = append(targets, Target{Key: key, Fallback: fallback, NeedsApproval: needsApproval && !fallback})
		}
	}
	if a.Wanted != nil {
		add(*a.Wanted, false)
	}
	for _, content := range a.Fallbacks {
		add(content, true)
	}
	return targets
}

func pinnedContent(number int64, history History) (*Content, error) {
	pinned := history.Number(number)
	switch {
	case pinned == nil:
		retained := make([]string, len(history))
		for i, rev := range history {
			retained[i] = strconv.FormatInt(rev.Spec.Revision, 10)
		}
		return nil, fmt.Errorf("spec.rollout.pinnedRevision: there is no revision %d; pin one of [%s], or clear the field",
			number, strings.Join(retained, ", "))
	case !HasKey(pinned):
		return nil, fmt.Errorf("spec.rollout.pinnedRevision: revision %d was not made by Revisor and cannot be rendered again; ask for its version instead", number)
	}
	content := ContentOf(pinned)
	return &content, nil
}

// findRetreat returns the rollback that an earlier pass began, or that a missed deadline calls for.
func findRetreat(history History) *Retreat {
	running := history.Running()
	if running == nil {
		return nil
	}
	for _, rev := range slices.Backward(append(History{running}, history.Candidates()...)) {
		if bundle, config, found := strings.Cut(rev.Annotations[v1.RolledBackFromAnnotation], "/"); found {
			return &Retreat{From: Content{bundle, config}, To: ContentOf(rev)}
		}
	}
	progressing := meta.FindStatusCondition(running.Status.Conditions, v1.TypeProgressing)
	if progressing == nil || progressing.Reason != v1.ReasonProgressDeadlineExceeded {
		return nil
	}
	// If the last good revision has the same content, only the proxy changed, and there is nothing to go back to.
	good := history.Last(HasSucceeded)
	if good == nil || !HasKey(good) || ContentOf(good) == ContentOf(running) {
		return nil
	}
	return &Retreat{From: ContentOf(running), To: ContentOf(good)}
}

func (a *Aim) retreat(retreat *Retreat) {
	if retreat == nil {
		return
	}
	wantsFailed := a.Wanted != nil && *a.Wanted == retreat.From
	if a.Wanted != nil && !wantsFailed && !slices.Contains(a.Fallbacks, retreat.From) {
		return // The bundle or config has changed since.
	}
	a.Retreat = retreat
	if wantsFailed {
		a.Wanted, a.Imposed = &retreat.To, true
	}
	if len(a.Fallbacks) == 0 {
		return
	}
	// What runs stays last, so that it still gets the proxy if the way back is blocked.
	first, running := a.Fallbacks[0], a.Fallbacks[len(a.Fallbacks)-1]
	a.Fallbacks = []Content{retreat.To, running}
	if first.ConfigHash != retreat.From.ConfigHash {
		a.Fallbacks = slices.Insert(a.Fallbacks, 0, Content{retreat.To.BundleDigest, first.ConfigHash})
	}
}
