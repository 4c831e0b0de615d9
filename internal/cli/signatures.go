package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/registry/signature"
)

// policyPath is the flag --signature-policy. It reads the file at once, so that no command can pass over a bad one.
type policyPath string

// Set implements pflag.Value.
func (p *policyPath) Set(path string) (err error) {
	*p = policyPath(path)
	if path != "" {
		_, err = signature.ReadPolicy(path)
	}
	return err
}

func (p *policyPath) String() string { return string(*p) }

// Type implements pflag.Value.
func (*policyPath) Type() string { return "string" }

func (f *registryFlags) hasPolicy() bool { return f.options.SignaturePolicy != "" }

func (f *registryFlags) verifier() preview.Verifier {
	return preview.Verifier{Registry: f.client(), HasPolicy: f.hasPolicy()}
}

// warnIfLocal says that the policy cannot judge a source that is on disk.
func (f *registryFlags) warnIfLocal(cmd *cobra.Command, source string) {
	if _, err := os.Stat(source); err == nil && f.hasPolicy() {
		printWarnings(cmd, []string{"a folder has no signature, so --signature-policy does not apply to it"})
	}
}

// verifySpec holds the bundles that an extension asks for to --signature-policy. c is nil if there is no cluster.
func (f *registryFlags) verifySpec(cmd *cobra.Command, c *cluster, wanted *v1.ClusterExtension) error {
	switch image := wanted.Spec.Source.Image; {
	case !f.hasPolicy():
		return nil
	case image != nil && wanted.UID == "":
		return f.client().Verify(cmd.Context(), image.Ref)
	case wanted.Spec.Source.Chart != nil && wanted.UID == "":
		_, err := f.pullChart(cmd, wanted.Spec.Source.Chart, "")
		return err
	case c == nil:
		return fmt.Errorf("--signature-policy needs the cluster's catalogs to find the bundle: %w", errNoCluster)
	}
	env, err := f.previews(cmd, c)
	if err != nil {
		return err
	}
	return env.VerifySpec(cmd.Context(), wanted)
}
