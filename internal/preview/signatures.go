package preview

import (
	"context"
	"errors"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/signature"
	"github.com/revisor-k8s/revisor/revision"
)

// A Verifier holds to the signature policy what a command leaves to the controller to pull, or reads from the cluster.
// The registry client does the same for what the command pulls itself.
type Verifier struct {
	Registry *registry.Client
	// HasPolicy is true if the command was given --signature-policy.
	HasPolicy bool
}

// VerifyRevision asks what the controller does before a revision's first write. Without --signature-policy only the
// cluster's own policies count, and what cannot be found out from here is left to the controller.
func (v Verifier) VerifyRevision(
	ctx context.Context, live *v1.ClusterExtension, history revision.History, rev *v1.ClusterExtensionRevision,
) error {
	image := extension.ImageToVerify(live, history, rev)
	if image == "" {
		return nil
	}
	if err := v.Registry.Verify(ctx, image); v.HasPolicy || errors.Is(err, signature.ErrRefused) {
		return err
	}
	return nil
}

// noteSignatures says if the controller will ask more of a revision than this command can.
func (e Env) noteSignatures(live *v1.ClusterExtension, history revision.History, rev *v1.ClusterExtensionRevision, result *Result) {
	if e.Controller.Verifies && !e.HasPolicy && extension.ImageToVerify(live, history, rev) != "" {
		result.warn("the controller verifies signatures, and may refuse this bundle; give its policy with --signature-policy")
	}
}

// VerifyCatalog verifies the image that a ClusterCatalog serves.
func (v Verifier) VerifyCatalog(ctx context.Context, served *v1.ClusterCatalog) error {
	if !v.HasPolicy {
		return nil
	}
	if served.Status.ResolvedSource == nil {
		return catalog.NotServing(served)
	}
	return v.Registry.Verify(ctx, served.Status.ResolvedSource.Image.Ref)
}

// VerifySpec verifies each bundle that an extension would go through and has not run, and the catalog that offers it.
func (e Env) VerifySpec(ctx context.Context, wanted *v1.ClusterExtension) error {
	history, err := e.Cluster.Revisions(ctx, wanted)
	if err != nil || wanted.Spec.Rollout.PinnedRevision != 0 {
		return err
	}
	d, err := e.decide(ctx, wanted, history)
	if err != nil {
		return err
	}
	next, path := d.offer()
	if !extension.HasRun(wanted, history, next.Image) {
		err = e.Registry.Verify(ctx, next.Image)
	} else if len(path) < 2 {
		return nil
	}
	if err != nil || next.Catalog == "" {
		return err
	}
	listed, err := e.Catalogs()
	at := slices.IndexFunc(listed, func(l catalog.Listed) bool { return l.Name == next.Catalog && l.Index != nil })
	if at < 0 {
		return err
	}
	if err := e.VerifyCatalog(ctx, listed[at].ClusterCatalog); err != nil {
		return err
	}
	if pkg := listed[at].Index.Packages[next.Package]; pkg != nil {
		for _, hop := range pkg.Bundles {
			if err == nil && slices.Contains(path[1:], hop.Version.String()) {
				err = e.Registry.Verify(ctx, hop.Image)
			}
		}
	}
	return err
}
