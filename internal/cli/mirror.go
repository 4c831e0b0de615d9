package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/revisor-k8s/revisor/internal/registry/mirror"
	"github.com/revisor-k8s/revisor/internal/terminal"
)

type mirrorFlags struct {
	source        *sourceFlags
	to, outputDir string
}

func newMirrorCommand() *cobra.Command {
	var flags mirrorFlags
	cmd := &cobra.Command{
		Use:   "mirror SOURCE --to DEST",
		Short: "Copy operators, with their images and signatures, to a registry or a folder",
		Long: "Copy every image that an operator needs, with its signatures and its digest unchanged, and print\n" +
			"the ClusterCatalog and the mirror rules to apply. A second run copies only what is missing.\n\n" + sourceHelp,
		Example: `  revisor mirror registry.example.com/catalog:latest --package 'widgets@>=1.2' --to ./airgap
  revisor mirror oci://registry.example.com/charts/widgets --version 1.2.0 -f values.yaml --to ./airgap
  revisor mirror ./airgap --to mirror.internal.example/operators --output-dir settings`,
		RunE: func(cmd *cobra.Command, args []string) error { return flags.run(cmd, args[0]) },
	}
	cmd.Flags().StringVar(&flags.to, "to", "",
		"a registry, with or without a path, or a folder whose name starts with ./ or /")
	cmd.Flags().StringVar(&flags.outputDir, "output-dir", "",
		"write clustercatalog.yaml, mirror-sets.yaml and registries.conf into this `DIR`, and print nothing")
	_ = cmd.MarkFlagRequired("to")
	flags.source = addSourceFlags(cmd)
	return cmd
}

func (f *mirrorFlags) run(cmd *cobra.Command, source string) (err error) {
	dir, toDisk := strings.CutPrefix(f.to, "oci:")
	toDisk = toDisk || filepath.IsAbs(dir) || strings.HasPrefix(dir, ".") || mirror.IsLayout(dir)
	var registry *mirror.Registry
	if !toDisk {
		registry, err = mirror.NewRegistry(f.source.registry.client(), f.to)
	} else if f.outputDir != "" {
		err = errors.New("a folder has no mirror rules; give --output-dir when you copy on from it to a registry")
	}
	if err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	images, from, err := f.source.gather(cmd, source)
	if err != nil {
		return err
	}
	copier := &mirror.Copier{From: from, To: registry, Parallel: f.source.inventory.Parallel}
	if toDisk {
		if copier.To, err = mirror.CreateLayout(dir); err != nil {
			return fmt.Errorf("--to: %w", err)
		}
	}
	copied, err := copyImages(cmd, copier, images)
	if err != nil {
		return err
	}
	if toDisk {
		cmd.PrintErrf("Behind the air gap, run: revisor mirror %s --to REGISTRY\n", f.to)
		return nil
	}
	for _, image := range copied {
		if image.Role == mirror.PackedChart || image.Role == mirror.MovedChart {
			cmd.PrintErrf("Behind the air gap, the chart's repository is oci://%s\n", path.Dir(registry.Ref(image)))
		}
		if image.Role == mirror.TrimmedCatalog && image.Attachments == 0 {
			cmd.PrintErrf("The trimmed catalog is new, so nobody has signed it. If your policy asks for that, sign %s@%s\n", registry.Locate(image.Repository), image.Manifest.Digest)
		}
	}
	return f.printSettings(cmd, registry, copied)
}

func copyImages(cmd *cobra.Command, copier *mirror.Copier, images []mirror.Image) ([]mirror.Copied, error) {
	var done atomic.Int64
	amounts := func() string {
		return fmt.Sprintf("%s copied, %s already there", sizeOf(copier.Moved.Load()), sizeOf(copier.Present.Load()))
	}
	meter := startMeter(cmd.ErrOrStderr(), func() string { return fmt.Sprintf("%d of %d images: %s", done.Load(), len(images), amounts()) })
	copier.Report = func(name string, copied mirror.Copied, err error) {
		row := terminal.Row{Text: fmt.Sprintf("[%d/%d] %s", done.Add(1), len(images), name)}
		if err != nil {
			row = terminal.Row{Style: terminal.Red, Text: row.Text + " failed: " + err.Error()}
		} else if copied.Attachments > 0 {
			row.Text += fmt.Sprintf(" (signatures and attestations: %d)", copied.Attachments)
		}
		meter.print(row)
	}
	copied, err := copier.Copy(cmd.Context(), images)
	meter.stop()
	if err == nil {
		cmd.PrintErrf("Mirrored %d images: %s.\n", len(images), amounts())
	}
	return copied, err
}

func sizeOf(bytes int64) string {
	size, units := float64(bytes), []string{"B", "KiB", "MiB", "GiB"}
	for size >= 1000 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%.3g %s", size, units[0])
}

func (f *mirrorFlags) printSettings(cmd *cobra.Command, registry *mirror.Registry, copied []mirror.Copied) error {
	var catalogs, sets bytes.Buffer
	conf, err := registry.RegistriesConf(copied)
	if err := cmp.Or(err, printManifests(&catalogs, registry.ClusterCatalogs(copied), "yaml"), printManifests(&sets, registry.MirrorSets(copied), "yaml")); err != nil {
		return err
	}
	if f.outputDir == "" {
		comment := "# " + strings.ReplaceAll(strings.TrimSpace(conf), "\n", "\n# ")
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s%s# The mirror sets are for OpenShift. Elsewhere, give these rules to --registries-conf:\n%s\n", &catalogs, &sets, comment)
		return err
	}
	err = os.MkdirAll(f.outputDir, 0o755)
	for name, content := range map[string]string{"clustercatalog.yaml": catalogs.String(),
		"mirror-sets.yaml": sets.String(), "registries.conf": conf} {
		if content != "" && err == nil {
			err = os.WriteFile(filepath.Join(f.outputDir, name), []byte(content), 0o644)
		}
	}
	return err
}
