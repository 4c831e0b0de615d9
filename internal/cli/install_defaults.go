package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

// The functions here look up in the catalogs and the bundle what the flags of install leave open.

// useDefaultChannel has a package follow its default channel, since the newest version of all may be a nightly build.
// Where that cannot be found out, the extension still can be made, and follows every channel.
func (o *installOptions) useDefaultChannel(cmd *cobra.Command, c *cluster, filter *v1.CatalogFilter) {
	if filter == nil || cmd.Flags().Changed("version") || cmd.Flags().Changed("channel") {
		return
	}
	err := errNoCluster
	var choice catalog.Choice
	if c != nil {
		if o.wait.wait {
			c.awaitCatalogs(cmd.Context(), filter)
		}
		choice, err = c.resolve(cmd.Context(), filter)
	}
	if err == nil {
		filter.Channels, err = choice.Package.Default()
	}
	if err != nil {
		printWarnings(cmd, []string{
			fmt.Sprintf("%s follows every channel, nightly builds too; name one with --channel. Its default is not known: %v", filter.PackageName, err),
		})
	}
}

// resolve returns the bundle that a new extension would get.
func (c *cluster) resolve(ctx context.Context, filter *v1.CatalogFilter) (catalog.Choice, error) {
	query, selector, err := catalog.QueryFor(filter, nil)
	if err != nil {
		return catalog.Choice{}, err
	}
	listed, err := c.catalogs(ctx, "")
	if err != nil {
		return catalog.Choice{}, err
	}
	return selector.Select(listed).Resolve(query)
}

// awaitCatalogs is for the script that installs right after it has added a catalog.
func (c *cluster) awaitCatalogs(ctx context.Context, filter *v1.CatalogFilter) {
	selector, _ := catalog.NewSelector(filter.Selector) // The flags have made it.
	// Resolving says what is still missing.
	_ = wait.PollUntilContextTimeout(ctx, rereadInterval/4, time.Minute, true, func(ctx context.Context) (bool, error) {
		var list v1.ClusterCatalogList
		err := c.List(ctx, &list)
		return !slices.ContainsFunc(list.Items, func(each v1.ClusterCatalog) bool {
			return catalog.Enabled(&each) && selector.Matches(&each) && each.Status.Index == nil &&
				!extension.NeedsAttention(condition.Of(each.Status.Conditions, v1.TypeProgressing))
		}), err
	})
}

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
		printWarnings(cmd, []string{
			fmt.Sprintf("%s suggests no namespace, so it goes into %q", parsed.Name, spec.Namespace),
		})
	}
	return nil
}
