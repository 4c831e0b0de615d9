package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/registry/mirror"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

const sourceHelp = `SOURCE is a bundle or a catalog, as an image or a folder; a folder that "revisor mirror"
wrote; or the name of an installed extension. Of a catalog, --package picks a part, to which
its dependencies and the upgrade steps between its versions are added. It may also be a chart,
as oci://…/NAME, NAME --repo URL, a folder or an archive, whose images depend on its values.`

func newImagesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "images SOURCE|--all",
		Short: "List every image that a bundle, an extension or a part of a catalog needs",
		Long: "List every image that an operator needs, a line each.\n" +
			"With --all, list which extension runs which image, and which images wait in a pending revision.\n\n" + sourceHelp,
		Example: `  revisor images registry.example.com/widgets-bundle:1.2.0
  revisor images registry.example.com/catalog:latest --package 'widgets@>=1.2'
  revisor images widgets
  revisor images --all | grep kube-rbac-proxy`,
	}
	flags, format := addSourceFlags(cmd), addDataFormat(cmd)
	all := cmd.Flags().BoolP("all", "A", false, "list the images of every extension, with their state")
	for _, name := range []string{"package", "exclude", "repo", "version", "values", "set", "set-string"} {
		cmd.MarkFlagsMutuallyExclusive("all", name)
	}
	oneSource := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *all {
			return arguments(0, 0, "")(cmd, args)
		}
		return oneSource(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *all {
			return flags.printAllImages(cmd, *format)
		} else if *format != "" {
			return errors.New("--output is for --all; one source's images are a line each")
		}
		images, _, err := flags.gather(cmd, args[0])
		for _, image := range images {
			if !image.Role.IsBuilt() && err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), terminal.Line(image.Name))
			}
		}
		return err
	}
	return cmd
}

// sourceFlags say which images a command is about.
type sourceFlags struct {
	inventory mirror.Inventory
	packages  []string
	// repo, version and values are for a chart.
	repo, version string
	values        *valuesFlags
	registry      *registryFlags
	cluster       *clusterFlags
}

func addSourceFlags(cmd *cobra.Command) *sourceFlags {
	f := &sourceFlags{}
	cmd.Args = arguments(1, 1, "a bundle, a catalog or an extension")
	cmd.Flags().StringArrayVarP(&f.packages, "package", "p", nil, "`PACKAGE[/CHANNEL][@RANGE]` to pick from a catalog, once for each; with no range, the channel's newest version")
	cmd.Flags().StringArrayVar(&f.inventory.Exclude, "exclude", nil,
		"leave out the images whose names start with this `PREFIX`")
	cmd.Flags().IntVar(&f.inventory.Parallel, "parallel", 6, "how many transfers run at once")
	cmd.Flags().StringVar(&f.repo, "repo", "", repoUsage)
	cmd.Flags().StringVar(&f.version, "version", "", "version or range of a chart, of which the newest is taken")
	f.registry, f.cluster, f.values = addRegistryFlags(cmd), addClusterFlags(cmd), addValuesFlags(cmd)
	cmd.ValidArgsFunction = orFiles(f.cluster.completeExtension)
	return f
}

// gather returns the images of a source, and where they are to be had.
func (f *sourceFlags) gather(cmd *cobra.Command, source string) ([]mirror.Image, mirror.Source, error) {
	if f.inventory.Parallel < 1 {
		return nil, nil, fmt.Errorf("--parallel is %d; give 1 or more", f.inventory.Parallel)
	}
	var wants []catalog.Want
	for _, text := range f.packages {
		want, err := catalog.ParseWant(text)
		if err != nil {
			return nil, nil, fmt.Errorf("--package: %w", err)
		}
		wants = append(wants, want)
	}
	f.inventory.Client = f.registry.client()
	meter := startMeter(cmd.ErrOrStderr(), func() string { return fmt.Sprintf("Reading %s: %d bundles so far", source, f.inventory.Pulled.Load()) })
	from, err := f.add(cmd, source, wants)
	meter.stop()
	if err != nil {
		return nil, nil, err
	}
	if _, verified := from.(*mirror.Layout); !verified {
		f.registry.warnIfLocal(cmd, source)
	}
	printWarnings(cmd, f.inventory.Warnings())
	return f.inventory.Images(), from, nil
}

func (f *sourceFlags) add(cmd *cobra.Command, source string, wants []catalog.Want) (mirror.Source, error) {
	ctx, origins := cmd.Context(), mirror.Origins{Client: f.inventory.Client}
	source, isExtension := extensionName(source)
	if isExtension && len(wants) == 0 {
		c, state, err := f.cluster.open(cmd, source)
		if err != nil {
			return nil, err
		}
		return origins, f.addExtension(cmd, c, state)
	}
	switch pulled, err := f.readChart(cmd, source); {
	case err != nil:
		return nil, err
	case pulled.Bundle != nil && len(wants) > 0:
		return nil, fmt.Errorf("%s is not a catalog, so it has no packages to pick; leave out --package", source)
	case pulled.Bundle != nil:
		return origins, f.addChart(cmd, pulled)
	case f.version != "" || f.values.given():
		return nil, errors.New("--version, --values and --set are for a chart, named as oci://… or as NAME --repo URL")
	}
	source, isPath := strings.CutPrefix(source, "oci:")
	info, missing := os.Stat(source)
	var files bundle.Files
	if missing == nil && info.IsDir() {
		var err error
		if files, err = bundle.ReadDir(source); err != nil {
			return nil, err
		}
	}
	switch {
	case missing != nil && !isPath && looksLikeImage(source):
		return origins, f.inventory.AddImage(ctx, source, wants)
	case missing != nil && (isPath || len(validation.IsDNS1123Subdomain(source)) > 0):
		return nil, fmt.Errorf("%w; give a folder, an image as registry/repository:tag, or an extension's name", missing)
	case missing == nil && len(files) == 0 && !mirror.IsLayout(source):
		return origins, f.inventory.AddCatalogPath(ctx, source, wants)
	case len(wants) > 0:
		return nil, fmt.Errorf("%s is not a catalog, so it has no packages to pick; leave out --package", source)
	case missing != nil:
		c, state, err := f.cluster.open(cmd, source)
		if err != nil {
			return nil, fmt.Errorf("%q is no folder and no image, so it is taken for an extension: %w", source, err)
		}
		return origins, f.addExtension(cmd, c, state)
	case len(files) > 0:
		parsed, err := bundle.Parse(files)
		if err == nil {
			f.inventory.Add(parsed.Images()...)
		}
		return origins, err
	}
	layout, err := mirror.OpenLayout(source)
	if err != nil {
		return nil, err
	}
	if f.inventory.AddLayout(layout); f.registry.hasPolicy() {
		err = f.inventory.VerifyLayout(ctx, layout)
	}
	return layout, err
}
