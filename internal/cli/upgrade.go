package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

func newUpgradeCommand() *cobra.Command {
	var unpin, withDependencies bool
	cmd := &cobra.Command{
		Use:   "upgrade EXTENSION [IMAGE]",
		Short: "Change an extension's version, image or settings",
		Long:  "Upgrade edits the fields whose flags are given, leaves the rest, and shows the rollout.",
		Example: `  revisor upgrade argocd --version 0.18.0
  revisor upgrade kuadrant-operator --version 1.4.0 --with-dependencies
  revisor upgrade argocd registry.example.com/argocd-bundle:v0.18.0 --on-failure Rollback

  # Replace the config
  revisor upgrade argocd --config config.yaml`,
	}
	cmd.Flags().BoolVar(&unpin, "unpin", false, "also clear the pin that a rollback left")
	cmd.Flags().BoolVar(&withDependencies, "with-dependencies", false, "also install or upgrade the packages that each new version needs")
	registries := addRegistryFlags(cmd)
	specFlags, format, wait, flags := addSpecFlags(cmd), addDataFormat(cmd), addWaitFlags(cmd, true), onExtension(cmd)
	cmd.Args = arguments(1, 2, "the name of an extension")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, state, err := flags.open(cmd, args[0])
		if err != nil {
			return err
		}
		extension := state.extension
		wanted := extension.Spec.DeepCopy()
		if len(args) > 1 {
			if wanted.Source.Image == nil {
				return fmt.Errorf("%s follows %s; choose a version with --version", extension.Name, sourceOf(extension))
			}
			if !strings.Contains(args[1], "/") {
				return fmt.Errorf("%s runs the image %s; give the new image in full", extension.Name, sourceOf(extension))
			}
			if _, err := repositoryOf(args[1]); err != nil {
				return err
			}
			wanted.Source.Image.Ref = args[1]
			if strings.Contains(args[1], "@") {
				wanted.Source.Image.PollIntervalMinutes = 0
			}
		}
		if err := specFlags.apply(cmd, wanted); err != nil {
			return err
		}
		masked := !equality.Semantic.DeepEqual(wanted.Source, extension.Spec.Source) || cmd.Flags().Changed("config") || cmd.Flags().Changed("watch-namespace")
		if unpin {
			wanted.Rollout.PinnedRevision = 0
		} else if pinned := wanted.Rollout.PinnedRevision; pinned != 0 && masked {
			return fmt.Errorf("%s is pinned to revision %d, so this would not roll out; add --unpin", extension.Name, pinned)
		}
		edited := extension.DeepCopy()
		edited.Spec = *wanted
		if err := registries.follow(cmd, c).verifySpec(cmd, c, edited); err != nil {
			return fmt.Errorf("nothing was changed: %w", err)
		}
		edit := func() error {
			changed, err := c.Edit(cmd.Context(), extension, func(spec *v1.ClusterExtensionSpec) { *spec = *wanted })
			if err != nil {
				return err
			}
			if changed {
				say(cmd, "Updated %s, which asks for %s", extension.Name, sourceOf(extension))
			} else {
				say(cmd, "Nothing to edit: %s asks for %s already", extension.Name, sourceOf(extension))
			}
			return nil
		}
		return withResult(cmd, c, *format, extension, func() error {
			if withDependencies {
				supplied, err := newExecutor(cmd, c, registries, wait).Upgrade(cmd.Context(), edited, state.revisions, edit)
				if !supplied || err != nil {
					return err
				}
			} else if err := edit(); err != nil {
				return err
			}
			return wait.follow(cmd, c, extension)
		})
	}
	return cmd
}
