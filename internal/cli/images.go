package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/registry/mirror"
	"github.com/revisor-k8s/revisor/internal/settings"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

const sourceHelp = `SOURCE is a bundle or a catalog, as an image or a folder; a folder that "revisor mirror"
wrote; or the name of an installed extension. Of a catalog, --package picks a part, to which
its dependencies and the upgrade steps between its versions are added. It may also be a chart,
as oci://…/NAME, NAME --repo URL, a folder or an archive, whose images depend on its values.`

func newImagesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "images SOURCE",
		Short: "List every image that a bundle, an extension or a part of a catalog needs",
		Long:  "List every image that an operator needs, a line each.\n\n" + sourceHelp,
		Example: `  revisor images registry.example.com/widgets-bundle:1.2.0
  revisor images registry.example.com/catalog:latest --package 'widgets@>=1.2'
  revisor images widgets`,
	}
	flags := addSourceFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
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
		return origins, c.addImagesOf(ctx, state, &f.inventory)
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

// addImagesOf adds the bundles that run or are about to, and the images that the extension's config has put in their place.
func (c *cluster) addImagesOf(ctx context.Context, state extensionState, inventory *mirror.Inventory) error {
	live := state.revisions.Live()
	controller, _ := settings.Read(ctx, c) // Without them the usual namespace counts, and the read says what is wrong.
	store := applier.NewStore(c, controller.Namespace)
	for _, r := range live {
		stored, err := store.Get(ctx, r.Spec.Source.Bundle)
		if err != nil {
			return fmt.Errorf("reading %s: %w", r.Name, err)
		}
		if err := inventory.Client.Verify(ctx, r.Spec.Source.Image); err != nil {
			return err
		}
		content, err := bundle.Decode(stored)
		if err != nil {
			return fmt.Errorf("reading %s: %w", r.Name, err)
		}
		if r.Spec.Source.MediaType != "" {
			if err := addRendered(ctx, store, r, content, inventory); err != nil {
				return err
			}
			continue
		}
		inventory.AddBundle(cmp.Or(r.Annotations[v1.BundleReferenceAnnotation], r.Spec.Source.Image),
			r.Spec.Source.Image, content)
	}
	if len(live) == 0 { // A Helm release has no revisions.
		installed := extension.InstalledOf(state.extension)
		if installed == nil {
			return fmt.Errorf(`%[1]s has installed nothing yet; "revisor status %[1]s" says why`, state.extension.Name)
		}
		pulled, files, err := inventory.Client.PullSignedBundle(ctx, installed.Image)
		if err != nil {
			return err
		}
		content, err := bundle.Parse(files)
		if err != nil {
			return err
		}
		inventory.AddBundle(installed.Reference, pulled.Pinned, content)
	}
	var deployments appsv1.DeploymentList
	err := c.List(ctx, &deployments, client.InNamespace(state.extension.Spec.Namespace),
		client.MatchingLabels(v1.OwnerLabels(state.extension.Name)))
	for i := range deployments.Items {
		bundle.EachImage(&deployments.Items[i].Spec.Template.Spec, func(image string) string {
			inventory.Add(image)
			return image
		})
	}
	return err
}
