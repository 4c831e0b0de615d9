package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
)

// useSuggestedNamespace reads the bundle that the spec would install.
func (o *installOptions) useSuggestedNamespace(cmd *cobra.Command, spec *v1.ClusterExtensionSpec) error {
	image, err := o.imageOf(cmd, spec.Source)
	if err != nil {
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

func (o *installOptions) imageOf(cmd *cobra.Command, source v1.SourceConfig) (string, error) {
	if source.Image != nil {
		return source.Image.Ref, nil
	}
	query, selector, err := catalog.QueryFor(source.Catalog, nil)
	if err != nil {
		return "", err
	}
	c, err := o.cluster.connect(cmd)
	if err != nil {
		return "", err
	}
	listed, err := c.catalogs(cmd.Context())
	if err != nil {
		return "", err
	}
	choice, err := selector.Select(listed).Resolve(query)
	if err != nil {
		return "", err
	}
	return choice.Bundle.Image, nil
}
