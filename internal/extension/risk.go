package extension

import (
	"cmp"
	"fmt"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/registry/signature"
	"github.com/revisor-k8s/revisor/revision"
)

// Risks returns the reasons for which IfRisky holds a change of bundle. Status, diff and plan all have them from here.
// cluster is nil where there is none to ask, and ignored where there are no values.
func Risks(from, to Rendered, cluster check.Cluster, ignored IgnoredFinder) ([]v1.Risk, error) {
	if from.Revision == nil || from.Revision.Spec.Key.BundleDigest == to.Revision.Spec.Key.BundleDigest {
		return nil, nil
	}
	release := func(r Rendered) check.Release {
		return check.Release{
			Version: revision.Version(r.Revision),
			Image:   cmp.Or(r.Revision.Spec.Source.Image, revision.BundleOf(r.Revision).Reference), Objects: r.Objects,
		}
	}
	running := release(from)
	running.Cluster = cluster
	risks, err := check.UpgradeRisks(running, release(to))
	before, after := *revision.BundleOf(from.Revision), *revision.BundleOf(to.Revision)
	if revision.AreOtherPackages(before, after) {
		message := fmt.Sprintf("it replaces %s with another package, %s", before.Package, after.Package)
		risks = append(risks, v1.Risk{Kind: v1.RiskOtherPackage, Message: message})
	}
	for _, field := range revision.MaskedImages(from.Revision, to.Revision) {
		message := "the config overrides this version's image in " + field
		risks = append(risks, v1.Risk{Kind: v1.RiskMaskedByPatch, Message: message})
	}
	if before.Signer != "" && !signature.SameSigner(before.Signer, after.Signer) {
		signer := cmp.Or(after.Signer, "none that is verified")
		message := fmt.Sprintf("the signer changes from %s to %s", before.Signer, signer)
		risks = append(risks, v1.Risk{Kind: v1.RiskSigner, Message: message})
	}
	ofValues, valuesErr := ignoredValueRisks(from.Revision, to.Revision, ignored)
	return append(risks, ofValues...), cmp.Or(err, valuesErr)
}
