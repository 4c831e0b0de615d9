package extension

import (
	"cmp"
	"context"
	"fmt"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/budget"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/registry/signature"
	"github.com/revisor-k8s/revisor/revision"
)

// Risks returns the reasons for which IfRisky holds a change of bundle. Status, diff and plan all have them from here.
// cluster is nil where there is none to ask.
func Risks(from, to Rendered, cluster check.Cluster) ([]v1.Risk, error) {
	if from.Revision == nil || from.Revision.Spec.Key.BundleDigest == to.Revision.Spec.Key.BundleDigest {
		return nil, nil
	}
	release := func(r Rendered) check.Release {
		return check.Release{Version: revision.Version(r.Revision), Image: cmp.Or(r.Revision.Spec.Source.Image, BundleOf(r.Revision).Reference), Objects: r.Objects}
	}
	running := release(from)
	running.Cluster = cluster
	risks, err := check.UpgradeRisks(running, release(to))
	for _, field := range revision.MaskedImages(from.Revision, to.Revision) {
		message := "the config overrides this version's image in " + field
		risks = append(risks, v1.Risk{Kind: v1.RiskMaskedByPatch, Message: message})
	}
	if before, after := BundleOf(from.Revision).Signer, BundleOf(to.Revision).Signer; before != "" && !signature.SameSigner(before, after) {
		risks = append(risks, v1.Risk{Kind: v1.RiskSigner, Message: fmt.Sprintf("the signer changes from %s to %s", before, cmp.Or(after, "none that is verified"))})
	}
	return risks, err
}

// RiskMemo spares an upgrade that waits from being rendered and judged at every pass. Its zero value is empty.
type RiskMemo struct {
	from, to revision.Content
	risks    []v1.Risk
}

// assess finds the risks of the spec's bundle, if that may need approval.
func (g *gatherer) assess(ctx context.Context) ([]v1.Risk, error) {
	asked, running := g.Facts.Asked, g.History.Running()
	if asked.BundleDigest == "" || asked.ConfigHash == "" || g.UnderHelm ||
		!revision.NeedsApproval(g.Extension.Spec.Rollout, asked, g.Version, g.InstalledDigest(), g.History) {
		return nil, nil
	}
	if running == nil {
		return []v1.Risk{{Kind: v1.RiskNoRollback, Message: "no revision of the installed bundle is left to compare with, or to roll back to"}}, nil
	}
	memo := g.Memo
	if memo == nil {
		return nil, nil
	}
	if memo.from == revision.ContentOf(running) && memo.to == asked {
		return memo.risks, nil
	}
	next, err := Draft(ctx, g.Store, g.Request, &asked)
	if err != nil {
		return nil, err
	}
	var share budget.Share
	defer share.Release()
	if err := share.Need(ctx, budget.WeightOf(running)+budget.WeightOf(next)); err != nil {
		return nil, err
	}
	from, fromErr := Load(ctx, g.Store, running)
	to, err := Load(ctx, g.Store, next)
	if err := cmp.Or(fromErr, err); err != nil {
		return nil, err
	}
	risks, err := Risks(from, to, g.Census.Writers(ctx))
	if err == nil {
		*memo = RiskMemo{revision.ContentOf(running), asked, risks}
	}
	return risks, err
}
