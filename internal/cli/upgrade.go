package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

type upgradeOptions struct {
	unpin, withDependencies bool

	registry *registryFlags
	spec     *specFlags
	format   *dataFormat
	wait     *waitFlags
}

func newUpgradeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "upgrade EXTENSION [IMAGE|CHART]",
		Short: "Change an extension's version, image or settings",
		Long: "Upgrade edits the fields whose flags are given, leaves the rest, and shows the rollout.\n" +
			"So a chart keeps its values: --values and --set go on top of them, and the new version's defaults below.",
		Example: `  revisor upgrade argocd --version 0.18.0
  revisor upgrade kuadrant-operator --version 1.4.0 --with-dependencies
  revisor upgrade argocd registry.example.com/argocd-bundle:v0.18.0 --on-failure Rollback

  # Change one value of a chart, or replace them all
  revisor upgrade widgets --version 1.5.0 --set replicas=2
  revisor upgrade widgets --reset-values -f values.yaml

  # Replace the config
  revisor upgrade argocd --config config.yaml`,
	}
	o := &upgradeOptions{
		registry: addRegistryFlags(cmd), spec: addSpecFlags(cmd),
		format: addDataFormat(cmd), wait: addWaitFlags(cmd, true),
	}
	cmd.Flags().BoolVar(&o.spec.chart.resetValues, "reset-values", false,
		"drop the values that a chart has been given, so that only --values and --set count")
	cmd.Flags().BoolVar(&o.unpin, "unpin", false, "also clear the pin that a rollback left")
	cmd.Flags().BoolVar(&o.withDependencies, "with-dependencies", false,
		"also install or upgrade the packages that each new version needs")
	cluster := onExtension(cmd, o.run)
	cluster.completeCatalogFlags(cmd, cluster.installedPackage)
	cmd.Args = arguments(1, 2, "the name of an extension")
	return cmd
}

func (o *upgradeOptions) run(cmd *cobra.Command, c *cluster, state extensionState) error {
	extension, edited := state.extension, state.extension.DeepCopy()
	if err := o.edit(cmd, edited); err != nil {
		return err
	}
	if err := o.registry.follow(cmd, c).verifySpec(cmd, c, edited); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if cmd.Flags().NArg() > 1 || cmd.Flags().Changed("version") || equality.Semantic.DeepEqual(edited.Spec, extension.Spec) {
		o.registry.warnIfMoved(cmd, edited, state.revisions)
	}
	save := func() error {
		changed, err := c.Edit(cmd.Context(), extension, edited.Spec.DeepCopyInto)
		if err == nil && changed {
			say(cmd, "Updated %s, which asks for %s", extension.Name, sourceOf(extension))
		} else if err == nil {
			say(cmd, "Nothing to edit: %s asks for %s already", extension.Name, sourceOf(extension))
		}
		return err
	}
	return withResult(cmd, c, *o.format, extension, func() error {
		if o.withDependencies {
			executor := newExecutor(cmd, c, o.registry, o.wait)
			supplied, err := executor.Upgrade(cmd.Context(), edited, state.revisions, save)
			if !supplied || err != nil {
				return err
			}
		} else if err := save(); err != nil {
			return err
		}
		return o.wait.follow(cmd, c, extension)
	})
}

// edit changes an extension in memory, as the command line asks.
func (o *upgradeOptions) edit(cmd *cobra.Command, extension *v1.ClusterExtension) error {
	spec, before := &extension.Spec, extension.Spec.Source.DeepCopy()
	if err := o.setSource(extension, cmd.Flags().Arg(1)); err != nil {
		return err
	}
	if err := o.spec.apply(cmd, spec); err != nil {
		return err
	}
	given := cmd.Flags().Changed
	hiddenByPin := !equality.Semantic.DeepEqual(spec.Source, *before) || given("config") || given("watch-namespace") ||
		o.spec.chart.values.given() || o.spec.chart.resetValues
	if o.unpin {
		spec.Rollout.PinnedRevision = 0
	} else if pinned := spec.Rollout.PinnedRevision; pinned != 0 && hiddenByPin {
		return fmt.Errorf("%s is pinned to revision %d, so this would not roll out; add --unpin", extension.Name, pinned)
	}
	return nil
}

// setSource takes the second argument, which may be empty.
func (o *upgradeOptions) setSource(extension *v1.ClusterExtension, argument string) error {
	if chart := extension.Spec.Source.Chart; chart != nil && o.spec.chart.repo != "" {
		argument = cmp.Or(argument, chart.Name)
	}
	if argument == "" {
		return nil
	}
	switch named, err := chartSource(argument, o.spec.chart.repo); {
	case err != nil:
		return err
	case named != nil:
		return setChart(extension, named)
	}
	return setImage(extension, argument)
}

func setImage(extension *v1.ClusterExtension, reference string) error {
	image := extension.Spec.Source.Image
	if image == nil {
		return fmt.Errorf("%s follows %s; choose a version with --version", extension.Name, sourceOf(extension))
	}
	if !strings.Contains(reference, "/") {
		return fmt.Errorf("%s runs the image %s; give the new image in full", extension.Name, image.Ref)
	}
	image.Ref = reference
	if strings.Contains(reference, "@") {
		image.PollIntervalMinutes = 0
	}
	_, err := repositoryOf(reference)
	return err
}
