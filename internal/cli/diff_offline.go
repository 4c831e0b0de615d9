package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/preview"
	"github.com/revisor-k8s/revisor/internal/render"
)

// addOfflineFlags gives cmd those of render's flags that decide most of what a bundle's objects are.
func addOfflineFlags(cmd *cobra.Command, registry *registryFlags) *renderFlags {
	f := &renderFlags{options: render.Options{CertProvider: render.Builtin}, registry: registry, templates: addTemplateFlags(cmd)}
	cmd.Flags().StringVarP(&f.options.Namespace, "namespace", "n", "default", "the namespace to render for")
	cmd.Flags().StringVar(&f.configFile, "config", "", "a `FILE` with the content of spec.config.inline")
	cmd.Flags().StringVar(&f.repo, "repo", "", repoUsage)
	return f
}

// offline reads and renders bundles with the same config.
func (f *renderFlags) offline(cmd *cobra.Command, locations ...string) (all []preview.Offline, err error) {
	if f.configFile != "" {
		if f.options.Config, err = readConfigFile(f.configFile, cmd.InOrStdin()); err != nil {
			return nil, f.explain(err)
		}
	}
	for _, location := range locations {
		f.registry.warnIfLocal(cmd, location)
		content, _, err := f.read(cmd, location)
		if err != nil {
			return nil, err
		}
		f.templates.release = cmp.Or(f.templates.release, content.Package)
		result, err := f.templates.render(cmd, content, inSomeMode(content, f.options))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", location, f.explain(err))
		}
		printWarnings(cmd, result.Warnings)
		all = append(all, preview.Offline{Bundle: content, Manifests: result.WithHooks(), Generated: result.Generated})
	}
	return all, nil
}

// inSomeMode gives a bundle that cannot watch every namespace one to watch, for a command that only looks at it.
func inSomeMode(b *bundle.Bundle, options render.Options) render.Options {
	switch {
	case b.MediaType != v1.MediaTypeRegistry, options.Config.WatchNamespace != "",
		b.CSV.Supports(v1alpha1.InstallModeTypeAllNamespaces):
	case b.CSV.Supports(v1alpha1.InstallModeTypeOwnNamespace):
		options.Config.WatchNamespace = options.Namespace
	default:
		options.Config.WatchNamespace = "watched"
	}
	return options
}

// namesSources tells "diff SOURCE SOURCE" from "diff EXTENSION FROM". No extension has a slash or a colon in its name.
func namesSources(args []string) bool {
	if _, isResource := extensionName(args[0]); isResource || len(args) != 2 {
		return false
	}
	_, firstErr := os.Stat(args[0])
	_, secondErr := os.Stat(args[1])
	return strings.ContainsAny(args[0]+args[1], "/:") || firstErr == nil && secondErr == nil
}

func (f *renderFlags) compare(cmd *cobra.Command, from, to string) (comparison, error) {
	sides, err := f.offline(cmd, from, to)
	if err != nil {
		return comparison{}, err
	}
	options := chart.Options{ReleaseName: f.templates.release, Namespace: f.options.Namespace, Cluster: &f.templates.cluster}
	if options.Values, err = f.templates.values.over(f.options.Config.Values); err != nil {
		return comparison{}, err
	}
	result, err := preview.DiffOffline(cmd.Context(), sides[0], sides[1], options)
	return comparison{Result: result}, err
}

// refuseOfflineFlags keeps someone from believing that a comparison of revisions has tried their values.
func refuseOfflineFlags(cmd *cobra.Command) error {
	for _, name := range []string{"config", "repo", "values", "set", "set-string", "release-name", "kube-version", "api-versions"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf(`--%s is for comparing two bundles or charts; to preview an edit of an extension, use "revisor plan"`, name)
		}
	}
	return nil
}
