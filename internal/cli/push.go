package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
)

const plainFlagsCure = "plain manifests need a name and a version, as in --name widgets --version 1.2.0"

type pushFlags struct {
	name, version  string
	skipValidation bool
	registry       registryFlags
}

func newPushCommand() *cobra.Command {
	var flags pushFlags
	cmd := &cobra.Command{
		Use:   "push FILE|DIR IMAGE",
		Short: "Pack manifests, a bundle or a catalog as an image, and push it",
		Long: `Pack a file or a folder as an image, push it, and print its digest reference.

With --name and --version it is plain manifests: a release YAML, a folder of them, or - for
standard input. Nothing in them is a template. Without those flags, a folder with manifests/ or
metadata/ is a bundle, and any other is a file-based catalog.

Manifests and bundles are validated first. The same input always gives the same digest.`,
		Example: `  revisor push release.yaml registry.example.com/widgets:1.2.0 --name widgets --version 1.2.0
  revisor push ./bundle registry.example.com/widgets-bundle:1.2.0`,
		Args: arguments(2, 2, "a file or a folder, and an image"),
		RunE: func(cmd *cobra.Command, args []string) error {
			pinned, err := flags.push(cmd, args[0], args[1])
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), pinned)
			return err
		},
	}
	set := cmd.Flags()
	set.StringVar(&flags.name, "name", "", "the package name of plain manifests")
	set.StringVar(&flags.version, "version", "", "the version of plain manifests, such as 1.2.0")
	set.BoolVar(&flags.skipValidation, "skip-validation", false, "push a bundle even if Revisor would refuse to install it")
	flags.registry.addPrivateAddresses(cmd)
	return cmd
}

func (f *pushFlags) push(cmd *cobra.Command, source, ref string) (string, error) {
	info, err := os.Stat(source)
	isFolder := source != "-" && err == nil && info.IsDir()
	switch {
	case strings.Contains(source, "://"):
		return "", errors.New("push reads no URL; download the file first, or pipe it in and give - as the file")
	case source != "-" && err != nil:
		return "", fmt.Errorf("%w; give a file or a folder, and then the image", err)
	case chart.IsFolder(source), strings.HasSuffix(source, ".tgz"):
		return "", fmt.Errorf("%s is a chart; push it with helm package and helm push", source)
	case isFolder && f.name == "" && !cmd.Flags().Changed("version"):
		return pushFolder(cmd, f.registry.client(), source, ref, !f.skipValidation)
	case f.name == "" || f.version == "":
		return "", errors.New(plainFlagsCure)
	case f.skipValidation:
		return "", errors.New("--skip-validation is for an OLM bundle; plain manifests must be read to be packed")
	}
	files, err := f.packPlain(cmd, source, isFolder)
	if err != nil {
		return "", fmt.Errorf("%w\nnothing was pushed", err)
	}
	return f.registry.client().PushBundle(cmd.Context(), files, ref)
}

func (f *pushFlags) packPlain(cmd *cobra.Command, source string, isFolder bool) (bundle.Files, error) {
	var (
		manifests bundle.Files
		skipped   []string
		err       error
	)
	if isFolder {
		if files, _ := bundle.ReadDir(source); len(files.Annotations()) > 0 {
			return nil, fmt.Errorf("%s is a bundle, which has its own name and version; leave out --name and --version", source)
		}
		manifests, skipped, err = bundle.ReadPlainDir(source)
	} else {
		manifests, err = readPlainFile(source, cmd.InOrStdin())
	}
	if err != nil {
		return nil, err
	}
	files, warnings, err := bundle.PackPlain(manifests, f.name, f.version)
	printWarnings(cmd, append(skipped, warnings...))
	if err == nil {
		_, err = lint(cmd, files)
	}
	return files, err
}

// lint reads a bundle, and refuses one with an object that no API server would take.
func lint(cmd *cobra.Command, files bundle.Files) (*bundle.Bundle, error) {
	parsed, err := bundle.Parse(files)
	if err != nil {
		return nil, err
	}
	templates := templateFlags{values: &valuesFlags{}}
	result, err := templates.render(cmd, parsed, inSomeMode(parsed, render.Options{Namespace: "default", CertProvider: render.Builtin}))
	if err != nil {
		return nil, err
	}
	return parsed, check.Lint(cmd.Context(), result.Objects)
}

func readPlainFile(name string, input io.Reader) (bundle.Files, error) {
	if name == "-" {
		return bundle.ReadStream("standard input", input)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return bundle.ReadStream(name, file)
}

func pushFolder(cmd *cobra.Command, client *registry.Client, dir, ref string, validate bool) (string, error) {
	files, err := bundle.ReadDir(dir)
	if err != nil {
		return "", err
	}
	if len(files) == 0 {
		pinned, err := client.PushCatalog(cmd.Context(), dir, ref)
		if errors.Is(err, registry.ErrNoCatalog) {
			err = fmt.Errorf("%w; %s", err, plainFlagsCure)
		}
		return pinned, err
	}
	if validate {
		parsed, err := lint(cmd, files)
		switch {
		case err != nil && len(files.Annotations()) == 0:
			return "", fmt.Errorf("%w\nnothing was pushed; if this is no OLM bundle: %s", err, plainFlagsCure)
		case err != nil:
			return "", fmt.Errorf("%w\nnothing was pushed; --skip-validation pushes it as it is", err)
		}
		printWarnings(cmd, parsed.Warnings)
	}
	return client.PushBundle(cmd.Context(), files, ref)
}
