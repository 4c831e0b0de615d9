package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/revisor-k8s/revisor/internal/export"
	"github.com/revisor-k8s/revisor/internal/secret"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

func newExportCommand() *cobra.Command {
	var pin bool
	var selector string
	cmd := &cobra.Command{
		Use:   "export [EXTENSION]",
		Short: "Print manifests for Git; with --pin, those that install exactly what runs",
		Long: `Export prints one extension or all, without status and without secrets. Comments say what else must be created.
With --pin, each has the bundle that runs, by digest, and the config that runs. Another cluster passes through the hops on the way.`,
		Example: "  revisor export --pin --context staging > production/operators.yaml\n  revisor export argocd --pin",
	}
	cmd.Flags().BoolVar(&pin, "pin", false, "export what runs, by digest, in place of what the spec asks for")
	addSelectorFlag(cmd, &selector)
	format, registries, flags := addDataFormat(cmd), addRegistryFlags(cmd), addClusterFlags(cmd)
	cmd.Args, cmd.ValidArgsFunction = arguments(0, 1, ""), flags.completeExtension
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		states, err := flags.selected(cmd, args, selector)
		if err != nil {
			return err
		}
		manifestOf := func(state extensionState) (export.Manifest, error) { return export.Spec(state.extension) }
		if pin {
			if manifestOf, err = pinning(cmd, flags, registries); err != nil {
				return err
			}
		}
		var manifests []export.Manifest
		for _, state := range states {
			// A file that lacks a running extension would have a GitOps tool uninstall it, so an error prints nothing.
			switch manifest, err := manifestOf(state); {
			case len(args) == 0 && state.extension.DeletionTimestamp != nil:
			case len(args) == 0 && errors.Is(err, export.ErrNotInstalled):
				printWarnings(cmd, []string{fmt.Sprintf("%s is left out: %v", state.extension.Name, err)})
			case err != nil:
				return fmt.Errorf("%s: %w", state.extension.Name, err)
			default:
				manifests = append(manifests, manifest)
			}
		}
		return printExport(cmd, manifests, *format)
	}
	return cmd
}

func pinning(cmd *cobra.Command, flags *clusterFlags, registries *registryFlags) (func(extensionState) (export.Manifest, error), error) {
	c, err := flags.connect(cmd)
	if err != nil {
		return nil, err
	}
	env, err := registries.follow(cmd, c).previews(cmd, c)
	if err != nil {
		return nil, err
	}
	from := export.Sources{
		Stored: env.Store().Get, Catalogs: env.Catalogs, GetValues: env.GetValues, Resolve: env.Registry.Resolve,
	}
	return func(state extensionState) (export.Manifest, error) {
		return export.Pinned(cmd.Context(), from, state.extension, state.revisions)
	}, nil
}

// printExport gives each manifest its notes as comments. JSON has none, so there they are warnings.
func printExport(cmd *cobra.Command, manifests []export.Manifest, format dataFormat) error {
	if len(manifests) == 0 {
		cmd.PrintErrln("No extensions found.")
	}
	for _, manifest := range manifests {
		heading := "---\n"
		for _, note := range manifest.Notes {
			note = terminal.Line(secret.Redact(manifest.Metadata.Name + " " + note))
			heading += "# " + note + "\n"
			if format == asJSON {
				printWarnings(cmd, []string{note})
			}
		}
		if format == asJSON {
			continue
		}
		content, err := asData(manifest)
		if err == nil {
			err = writeYAML(cmd.OutOrStdout(), heading, content)
		}
		if err != nil {
			return err
		}
	}
	if format == asJSON {
		return format.write(cmd.OutOrStdout(), listOf(manifests))
	}
	return nil
}
