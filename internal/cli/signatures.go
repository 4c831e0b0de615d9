package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/registry/signature"
)

// The registry client holds what a command pulls to --signature-policy. The functions here do the same for what a
// command leaves to the controller to pull, or reads from the cluster.

// policyPath is the flag --signature-policy. It reads the file at once, so that no command can pass over a bad one.
type policyPath string

// Set implements pflag.Value.
func (p *policyPath) Set(path string) (err error) {
	if *p = policyPath(path); path != "" {
		_, err = signature.ReadPolicy(path)
	}
	return err
}

func (p *policyPath) String() string { return string(*p) }

// Type implements pflag.Value.
func (*policyPath) Type() string { return "string" }

func (f *registryFlags) hasPolicy() bool { return f.options.SignaturePolicy != "" }

// warnIfLocal says that the policy cannot judge a source that is on disk.
func (f *registryFlags) warnIfLocal(cmd *cobra.Command, source string) {
	if _, err := os.Stat(source); err == nil && f.hasPolicy() {
		printWarnings(cmd, []string{"a folder has no signature, so --signature-policy does not apply to it"})
	}
}

// verifyRevision asks what the controller does before a revision's first write. Without --signature-policy only the
// cluster's own policies count, and what cannot be found out from here is left to the controller.
func (f *registryFlags) verifyRevision(ctx context.Context, s extensionState, rev *v1.ClusterExtensionRevision) error {
	image := extension.ImageToVerify(s.extension, s.revisions, rev)
	if image == "" {
		return nil
	}
	if err := f.client().Verify(ctx, image); f.hasPolicy() || errors.Is(err, signature.ErrRefused) {
		return err
	}
	return nil
}

// verifyCatalog verifies the image that a ClusterCatalog serves.
func (f *registryFlags) verifyCatalog(ctx context.Context, served *v1.ClusterCatalog) error {
	if !f.hasPolicy() {
		return nil
	}
	if served.Status.ResolvedSource == nil {
		return catalog.NotServing(served)
	}
	return f.client().Verify(ctx, served.Status.ResolvedSource.Image.Ref)
}

// verifySpec verifies each bundle that an extension would go through and has not run, and the catalog that offers it.
// c is nil if there is no cluster.
func (f *registryFlags) verifySpec(cmd *cobra.Command, c *cluster, wanted *v1.ClusterExtension) error {
	if !f.hasPolicy() {
		return nil
	}
	switch image := wanted.Spec.Source.Image; {
	case image != nil && wanted.UID == "":
		return f.client().Verify(cmd.Context(), image.Ref)
	case c == nil:
		return fmt.Errorf("--signature-policy needs the cluster's catalogs to find the bundle: %w", errNoCluster)
	}
	ctx, state := cmd.Context(), extensionState{extension: wanted}
	var err error
	if state.revisions, err = c.revisionsOf(ctx, wanted); err != nil {
		return err
	}
	sources, _, err := c.sourcesFor(ctx, state, f)
	if err != nil {
		return err
	}
	var listed []catalog.Listed
	sources.Catalogs = func(ctx context.Context) (_ []catalog.Listed, err error) {
		listed, err = c.allCatalogs(ctx)
		return listed, err
	}
	facts := extension.Gather(ctx, sources, wanted, state.revisions)
	if facts.Problem != nil || facts.Bundle == nil {
		return facts.Problem // A pinned extension has no Bundle, and stays as it is.
	}
	if !extension.HasRun(wanted, state.revisions, facts.Bundle.Image) {
		err = f.client().Verify(ctx, facts.Bundle.Image)
	} else if len(facts.Path) < 2 {
		return nil
	}
	if err != nil {
		return err
	}
	return f.verifyOffer(ctx, listed, facts)
}

// verifyOffer verifies the catalog that has offered an extension's next bundle, and the hops that follow that.
func (f *registryFlags) verifyOffer(ctx context.Context, listed []catalog.Listed, facts extension.Facts) error {
	for _, offering := range listed {
		if offering.Name != facts.Bundle.Catalog || offering.Index == nil {
			continue
		}
		if err := f.verifyCatalog(ctx, offering.ClusterCatalog); err != nil {
			return err
		}
		pkg := offering.Index.Packages[facts.Bundle.Package]
		if pkg == nil {
			continue
		}
		for _, hop := range pkg.Bundles {
			if !slices.Contains(facts.Path[1:], hop.Version.String()) {
				continue
			}
			if err := f.client().Verify(ctx, hop.Image); err != nil {
				return err
			}
		}
	}
	return nil
}
