package cli

import (
	"context"
	"errors"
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

// lookUpPackage refuses a package that no catalog has, and has one follow its default channel, since the newest version
// of all may be a nightly build. A manifest, or an extension that nobody waits for, may come before its catalog.
func (o *installOptions) lookUpPackage(cmd *cobra.Command, c *cluster, filter *v1.CatalogFilter) error {
	mustExist := o.wait.wait && !o.dryRun
	needsChannel := !cmd.Flags().Changed("version") && !cmd.Flags().Changed("channel")
	if filter == nil || !mustExist && !needsChannel {
		return nil
	}
	err := errNoCluster
	var choice catalog.Choice
	if c != nil {
		if o.wait.wait {
			c.awaitCatalogs(cmd.Context(), filter)
		}
		choice, err = c.resolve(cmd.Context(), filter)
	}
	unknown, isUnknown := errors.AsType[catalog.UnknownPackageError](err)
	switch isCertain := isUnknown && !errors.Is(err, catalog.ErrNotLoaded); {
	case mustExist && isCertain && unknown.NoCatalog:
		return errNoCatalog("A chart needs no catalog: revisor install NAME --repo URL")
	case mustExist && isCertain:
		return err
	case !needsChannel:
		return nil
	case err == nil:
		filter.Channels, err = choice.Package.Default()
	}
	if err != nil {
		printWarnings(cmd, []string{fmt.Sprintf("%s follows every channel, nightly builds too; name one with --channel. "+
			"Its default is not known: %v", filter.PackageName, err)})
	}
	return nil
}

// errNoCatalog has a manifest on one line, since an error's later lines are indented.
func errNoCatalog(alternative string) error {
	return fmt.Errorf(`the cluster has no available ClusterCatalog. Add one, with a catalog's image in place of IMAGE:
echo '{"apiVersion": "%s", "kind": "ClusterCatalog", "metadata": {"name": "main"}, `+
		`"spec": {"source": {"type": "Image", "image": {"ref": "IMAGE", "pollIntervalMinutes": 60}}}}' | `+
		`kubectl apply -f -
%s`, v1.GroupVersion, alternative)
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

// awaitCatalogs is for the script that installs right after it has added or edited a catalog.
func (c *cluster) awaitCatalogs(ctx context.Context, filter *v1.CatalogFilter) {
	selector, _ := catalog.NewSelector(filter.Selector) // The flags have made it.
	// Resolving says what is still missing.
	_ = wait.PollUntilContextTimeout(ctx, rereadInterval/4, time.Minute, true, func(ctx context.Context) (bool, error) {
		var list v1.ClusterCatalogList
		err := c.List(ctx, &list)
		return !slices.ContainsFunc(list.Items, func(each v1.ClusterCatalog) bool {
			progress := condition.Of(each.Status.Conditions, v1.TypeProgressing)
			isLoading := each.Status.Index == nil || progress.ObservedGeneration < each.Generation
			return catalog.Enabled(&each) && selector.Matches(&each) && isLoading && !extension.NeedsAttention(progress)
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
