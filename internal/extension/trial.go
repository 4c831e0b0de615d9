package extension

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// A change that nobody asked for is on trial from its first revision until it has ended well. If it makes a healthy
// extension fail, a policy halts that kind of change.

// trial returns RollingOut or Failed, and the revision, for a trial that has not ended well. Otherwise it is "".
func (f Facts) trial(history revision.History, kind v1.ChangeKind) (v1.ChangeState, *v1.ClusterExtensionRevision) {
	rev := history.Last(func(rev *v1.ClusterExtensionRevision) bool {
		// Another change that fails its checks has written nothing. What runs gets the proxy in a revision of its own.
		isOthersFault := kind == v1.ChangeProxy && revision.IsBlocked(rev) && revision.ContentOf(rev) != f.running()
		return revision.IsActive(rev) && f.annotations(rev).IsTrying(kind) && !isOthersFault
	})
	if rev == nil {
		return "", nil
	}
	if kind == v1.ChangeUpgrade && !f.isAutoRollback(rev) {
		// A new proxy that is on its way says nothing of the upgrade.
		rev = cmp.Or(f.watchedUpgrade(history, revision.ContentOf(rev)), rev)
	}
	degraded := condition.Of(rev.Status.Conditions, v1.TypeDegraded)
	succeeded := condition.Of(rev.Status.Conditions, v1.TypeSucceeded)
	switch {
	case kind == v1.ChangeUpgrade && f.isAutoRollback(rev), !revision.HasSucceeded(rev) && revision.IsStalled(rev):
		return v1.ChangeFailed, rev
	case !revision.HasSucceeded(rev):
		return v1.ChangeRollingOut, rev
	case isDegraded(rev) && degraded.LastTransitionTime.Sub(succeeded.LastTransitionTime.Time) <= trialPeriod:
		return v1.ChangeFailed, rev
	case isDegraded(rev) && f.wasSoaking(kind, degraded.LastTransitionTime.Time):
		return v1.ChangeFailed, rev
	case f.verdictFor(rev, kind) != "":
		return f.verdictFor(rev, kind), rev
	}
	return "", nil
}

// hasBegunTrial reports whether a trial that has not ended well is past its first write.
func (f Facts) hasBegunTrial(kind v1.ChangeKind) bool {
	state, _ := f.trial(f.History[:slices.Index(f.History, f.History.Running())+1], kind)
	return state != ""
}

// trialsOf returns the changes that a target's revision is on trial for. A trial that has not ended well is inherited.
func (f Facts) trialsOf(target revision.Target, goal revision.Content, offer Offer) (kinds []v1.ChangeKind) {
	if !f.isSettled() {
		return nil
	}
	content := target.Content()
	paced := content == goal && !target.Pending && f.isPaced(goal)
	state, _ := f.trial(f.History, v1.ChangeProxy)
	if !target.Pending && (state != "" || f.isHealthy() && f.proxyIsDue() && (paced || content == f.running())) {
		kinds = append(kinds, v1.ChangeProxy)
	}

	state, tried := f.trial(f.History, v1.ChangeUpgrade)
	// A trial goes on until a person acts. No person has if the bundle stays, goes back by itself, or is merely offered.
	sameBundle := state != "" && tried.Spec.Key.BundleDigest == content.BundleDigest && !f.isAutoRollback(tried)
	onlyOffered := offer.Image != "" && offer.Digest() != f.Installed.Digest() && !f.wasAsked()
	inherits := state != "" && (sameBundle || onlyOffered || !target.RolledBackFrom.IsZero())
	if inherits || paced && f.isHealthy() || f.watchedUpgrade(f.History, content) != nil {
		kinds = append(kinds, v1.ChangeUpgrade)
	}
	return kinds
}

// isHealthy reports whether a failure from now on would be a new one. A rollout that is under way has not failed.
func (f Facts) isHealthy() bool {
	isWell := func(rev *v1.ClusterExtensionRevision) bool { return !revision.IsStalled(rev) && !isDegraded(rev) }
	installed := f.History.Installed()
	return installed != nil && isWell(installed) && isWell(f.History.Running())
}

func isDegraded(rev *v1.ClusterExtensionRevision) bool {
	return meta.IsStatusConditionTrue(rev.Status.Conditions, v1.TypeDegraded)
}

func (f Facts) isAutoRollback(rev *v1.ClusterExtensionRevision) bool {
	return f.annotations(rev).IsAutoRollback()
}
