package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
)

// useSuggestedNamespace reads the bundle that the spec would install.
func (o *installOptions) useSuggestedNamespace(cmd *cobra.Command, c *cluster, spec *v1.ClusterExtensionSpec) error {
	var image string
	if spec.Source.Image != nil {
		image = spec.Source.Image.Ref
	} else if choice, err := c.resolve(cmd.Context(), spec.Source.Catalog); err == nil {
		image = choice.Bundle.Image
	} else {
		return err
	}
	files, err := o.registry.client().PullBundle(cmd.Context(), image)
	if err != nil {
		return fmt.Errorf("--suggested-namespace must read the bundle; name one with --namespace instead: %w", err)
	}
	parsed, err := bundle.Parse(files)
	if err != nil {
		return err
	}
	if suggested := parsed.CSV.SuggestedNamespace(); suggested != "" {
		spec.Namespace = suggested
	} else {
		printWarnings(cmd, []string{fmt.Sprintf("%s suggests no namespace, so it goes into %q", parsed.Name, spec.Namespace)})
	}
	return nil
}
