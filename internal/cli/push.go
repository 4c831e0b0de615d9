package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/registry"
)

func newPushCommand() *cobra.Command {
	var skipValidation bool
	var reach registryFlags
	cmd := &cobra.Command{
		Use:   "push DIR IMAGE",
		Short: "Pack a bundle or catalog folder as an image, and push it",
		Long: `Pack a folder as an image, push it, and print its digest reference.

A folder with manifests/ or metadata/ is a bundle, and is validated first. Any other
is a file-based catalog. The same files always give the same digest.`,
		Example: "  revisor push ./bundle registry.example.com/widgets-bundle:1.2.0",
		Args:    arguments(2, 2, "a folder and an image"),
		RunE: func(cmd *cobra.Command, args []string) error {
			pinned, err := pushFolder(cmd, reach.client(), args[0], args[1], !skipValidation)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), pinned)
			return err
		},
	}
	cmd.Flags().BoolVar(&skipValidation, "skip-validation", false,
		"push a bundle even if Revisor would refuse to install it")
	reach.addPrivateAddresses(cmd)
	return cmd
}

func pushFolder(cmd *cobra.Command, client *registry.Client, dir, ref string, validate bool) (string, error) {
	files, err := bundle.ReadDir(dir)
	if err != nil {
		return "", err
	}
	if len(files) == 0 {
		return client.PushCatalog(cmd.Context(), dir, ref)
	}
	if validate {
		parsed, err := bundle.Parse(files)
		if err != nil {
			return "", fmt.Errorf("%w\nnothing was pushed; --skip-validation pushes it as it is", err)
		}
		printWarnings(cmd, parsed.Warnings)
	}
	return client.PushBundle(cmd.Context(), files, ref)
}
