package extension

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/budget"
	"github.com/revisor-k8s/revisor/revision"
)

// RiskMemo spares an upgrade that waits from being rendered and judged at every pass. Its zero value is empty.
type RiskMemo struct {
	risks map[comparison][]v1.Risk
	crds  kindsMemo
}

type comparison struct{ from, to revision.Content }

// assess finds the risks of the offers that may need approval, and those that an approval is to record.
func (g *gatherer) assess(ctx context.Context) {
	if g.ConfigHash == "" || g.UnderHelm {
		return
	}
	used := map[comparison][]v1.Risk{}
	goal := g.contentOf(g.Next)
	changesBundle := g.Next.Image != "" && goal.BundleDigest != g.running().BundleDigest
	if changesBundle && (g.isReviewed() || g.Unidentified || g.isLikelyMistake()) && !g.isApproved(goal) {
		risks, err := g.risksOf(ctx, g.Next, used)
		g.Next.Risks = risks
		// Where the risks decide, an upgrade with unknown risks does not go ahead.
		if err != nil && (g.Unidentified || g.Extension.Spec.Rollout.Approval == v1.ApprovalIfRisky) {
			g.Next.Image, g.Successor, g.Problem = "", Offer{}, cmp.Or(g.Problem, err)
		}
	}
	if g.Next.Image != "" && g.lacksApprovalRecord(goal) {
		var err error
		if g.Next.Risks, err = g.risksOf(ctx, g.Next, used); err != nil {
			g.Next.Risks = []v1.Risk{{Kind: v1.RiskUnknown, Message: "the risks could not be assessed: " + err.Error()}}
		}
	}
	if g.Successor.Image != "" {
		g.Successor.Risks, _ = g.risksOf(ctx, g.Successor, used) // It waits for approval anyway, and diff shows the error.
	}
	if g.Memo != nil {
		g.Memo.risks = used
	}
}

func (g *gatherer) risksOf(ctx context.Context, offer Offer, used map[comparison][]v1.Risk) (all []v1.Risk, _ error) {
	baselines := g.Baselines(offer)
	switch {
	case len(baselines) == 0 && g.Unidentified:
		baselines = revision.History{{}} // Only the live objects can be compared with.
	case len(baselines) == 0:
		const message = "no revision of the installed bundle is left to compare with, or to roll back to"
		return []v1.Risk{{Kind: v1.RiskNoRollback, Message: message}}, nil
	case g.Memo == nil:
		return nil, nil
	}
	for _, from := range baselines {
		key := comparison{from: revision.ContentOf(from), to: g.contentOf(offer)}
		risks, known := cmp.Or(g.Memo, &RiskMemo{}).risks[key]
		if !known {
			var err error
			if risks, err = g.compare(ctx, from, key.to); err != nil {
				return nil, err
			}
		}
		used[key] = risks
		for _, risk := range risks {
			if !slices.Contains(all, risk) {
				all = append(all, risk)
			}
		}
	}
	return all, nil
}

// Baselines returns the revisions that an offer's risks count from: what runs, what last worked, and where the change
// began. So neither a rollout that is stuck nor a path of small hops hides a risk.
func (f Facts) Baselines(offer Offer) (baselines revision.History) {
	running := f.History.Running()
	candidates := revision.History{running, f.History.Installed()}
	if f.isNextHop(offer.Version) && !f.wasReviewed(running) && !f.isAutoRollback(running) {
		intent := f.annotations(running)
		candidates = append(candidates, f.History.With(revision.ParseContent(cmp.Or(intent.Reviewed, intent.Origin))))
	}
	for _, rev := range candidates {
		if revision.HasKey(rev) && baselines.With(revision.ContentOf(rev)) == nil {
			baselines = append(baselines, rev)
		}
	}
	return baselines
}

func (g *gatherer) compare(
	ctx context.Context, baseline *v1.ClusterExtensionRevision, content revision.Content,
) ([]v1.Risk, error) {
	next, err := Draft(ctx, g.Store, g.Facts, content)
	if err != nil {
		return nil, err
	}
	if !revision.HasKey(baseline) {
		return g.compareWithWorkloads(next), nil
	}
	if baseline, err = g.whole(ctx, baseline); err != nil {
		return nil, err
	}
	var share budget.Share
	defer share.Release()
	if err := share.Need(ctx, budget.WeightOf(baseline)+budget.WeightOf(next)); err != nil {
		return nil, err
	}
	from, fromErr := Load(ctx, g.Store, baseline)
	to, err := Load(ctx, g.Store, next)
	if err := cmp.Or(fromErr, err); err != nil {
		return nil, err
	}
	return Risks(from, to, g.Census.Writers(ctx), g.IgnoredFinder(ctx, g.Extension, g.Config))
}

// whole reads an archived revision again, since the controller's cache drops most of its objects.
func (g *gatherer) whole(ctx context.Context, rev *v1.ClusterExtensionRevision) (*v1.ClusterExtensionRevision, error) {
	if !revision.IsArchived(rev) || IsRelease(rev) {
		return rev, nil
	}
	stored, typed := &unstructured.Unstructured{}, &v1.ClusterExtensionRevision{}
	stored.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.ClusterExtensionRevisionKind))
	stored.SetName(rev.Name)
	if err := g.Get(ctx, stored); err != nil {
		return nil, fmt.Errorf("reading %s, where the upgrade began: %w", rev.Name, err)
	}
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, typed)
}

// compareWithWorkloads is for objects that an earlier release wrote, which carry no stamp.
func (g *gatherer) compareWithWorkloads(next *v1.ClusterExtensionRevision) []v1.Risk {
	if !g.changesWorkloads(next) {
		return nil
	}
	return []v1.Risk{{
		Kind:    v1.RiskNoRollback,
		Message: "the operator runs already with another bundle, config or proxy, and nothing records which",
	}}
}

// changesWorkloads reports whether a workload that was found in the extension's namespace lacks a revision's manifest.
func (g *gatherer) changesWorkloads(next *v1.ClusterExtensionRevision) bool {
	differing := maps.Clone(g.workloads)
	maps.DeleteFunc(differing, func(workload v1.ObjectIdentity, _ string) bool {
		return workload.Namespace != g.Extension.Spec.Namespace
	})
	for _, entry := range revision.Entries(next) {
		if identity, digest, _ := revision.Describe(entry); differing[identity] == digest {
			delete(differing, identity)
		}
	}
	return len(differing) > 0
}
