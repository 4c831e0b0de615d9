package model

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/revision"
)

// controller is what the reconcilers keep in memory.
type controller struct {
	permit extension.Permit
	// listed is how many releases the chart's repository last had, when it was asked for the source listedFor.
	listed    int
	listedFor string
}

func (m *member) mayBegin(rev *v1.ClusterExtensionRevision, now time.Time) bool {
	return m.permit.Allows(m.ext, rev, now)
}

func stampOf(rev *v1.ClusterExtensionRevision) string { return revision.StampOf(rev).String() }

func hasNews(before, after v1.ClusterRolloutPolicyStatus, ext *v1.ClusterExtension) bool {
	return policy.HasNews(before, after, ext)
}

// decide takes the steps that the controller and a preview share.
func (w *world) decide(m *member) (extension.Facts, extension.Decision) {
	sources := w.sources(m)
	sources.Workloads = func(context.Context, *v1.ClusterExtension) (map[v1.ObjectIdentity]string, []string, error) {
		if m.stamp == "" {
			return nil, nil, nil
		}
		return map[v1.ObjectIdentity]string{{Kind: "Deployment"}: "digest"}, []string{m.stamp}, nil
	}
	facts := extension.Gather(context.Background(), sources, m.ext, m.history, w.now)
	if facts.Next.Image != "" && w.releases[numberOf(facts.Next.Digest())] == risky {
		facts.Next.Risks = append(facts.Next.Risks, v1.Risk{Kind: v1.RiskWebhook})
	}
	return facts, extension.Plan(facts)
}

// previewOf returns what a command shows of a decision.
func previewOf(decision extension.Decision) preview {
	shown := preview{known: decision.Next != revision.Content{}, next: pairOf(decision.Next)}
	shown.held = slices.ContainsFunc(decision.Holds, func(hold extension.Hold) bool { return hold.Gate != v1.GateOneChange })
	shown.waitsForPerson = decision.Hold(v1.GatePause, v1.GateApproval) != nil && decision.Hold(v1.GateProxyFirst) == nil &&
		decision.Next == decision.Goal
	return shown
}

// record acts as the reconciler of that name and its Applier do. It reports whether it changed a revision or an annotation.
func (w *world) record(m *member) (changed bool) {
	facts, decision := w.decide(m)
	if m.shown == nil {
		m.shown = new(previewOf(decision))
	}
	before := maps.Clone(m.ext.Annotations)
	m.ext.Annotations[v1.FailuresAnnotation], m.permit = extension.EncodeFailures(decision.Failures), decision.Permit
	m.ext.Annotations[v1.OffersAnnotation] = extension.EncodeSightings(decision.Sightings)
	m.ext.Annotations[v1.InstalledBundleAnnotation] = extension.Note(facts, m.history)

	targets := slices.Clone(decision.Targets)
	proxy, _ := facts.Renderer.Proxy(applier.Config{})
	for i := range targets {
		targets[i].Key.ProxyHash = proxy.Hash()
		if targets[i].KeepsProxy {
			targets[i].Key = revision.KeyOf(m.history.Running())
		}
	}
	compared := revision.Decide(targets, m.history)
	if !decision.Withholds() {
		changed = w.apply(m, targets, compared)
	}
	m.ext.Status = extension.Status(facts, decision, applier.Result{History: m.history, Deferred: compared.Wait})
	return changed || before[v1.FailuresAnnotation] != m.ext.Annotations[v1.FailuresAnnotation]
}

func (w *world) apply(m *member, targets []revision.Target, compared revision.Decision) (changed bool) {
	for _, rev := range compared.Archive {
		archive(rev)
	}
	if compared.Approve != nil {
		compared.Approve.Spec.LifecycleState = v1.LifecycleStateActive
	}
	for _, rev := range compared.Keep {
		before := maps.Clone(rev.Annotations)
		revision.Refresh(rev, *revision.TargetOf(rev, targets))
		changed = changed || !maps.Equal(before, rev.Annotations)
	}
	earlier := m.history
	for _, target := range compared.Create {
		rev := w.newRevision(m, v1.RevisionKey(target.Key))
		revision.Mark(rev, target, earlier)
		w.note("    %s: revision %d is %s, %s", m.ext.Name, rev.Spec.Revision, rev.Spec.LifecycleState, pairOf(target.Content()))
		m.history = append(slices.Clip(m.history), rev)
	}
	expired := revision.Expired(m.ext.Spec.Rollout, m.history)
	m.history = slices.DeleteFunc(slices.Clone(m.history), func(rev *v1.ClusterExtensionRevision) bool { return slices.Contains(expired, rev) })
	return changed || len(compared.Archive)+len(compared.Create) > 0 || compared.Approve != nil
}

// retry acts as the command does. It returns the release that is tried again.
func retry(ext *v1.ClusterExtension) (number int, ok bool) {
	failures, retried, err := extension.Retry(ext)
	if err == nil {
		ext.Annotations[v1.FailuresAnnotation] = extension.EncodeFailures(failures)
	}
	return numberOf(retried.Digest), err == nil
}

func rollbackTarget(history revision.History) *v1.ClusterExtensionRevision {
	return history.RollbackTarget()
}
