package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
)

// readChart returns no bundle for a source that is no chart.
func (f *sourceFlags) readChart(cmd *cobra.Command, source string) (pulled registry.PulledChart, _ error) {
	named, err := chartSource(source, f.repo)
	switch {
	case err != nil:
		return pulled, err
	case named != nil:
		return f.registry.pullChart(cmd, named, f.version)
	case chart.IsFolder(source):
		pulled.Bundle, err = readChartFolder(source)
	case strings.HasSuffix(source, ".tgz"):
		pulled.Bundle, err = readChartArchive(source)
	}
	return pulled, err
}

// addChart adds a chart, and the images that an install or an upgrade with the flags' values runs.
// pulled has no reference if it was read from disk.
func (f *sourceFlags) addChart(cmd *cobra.Command, pulled registry.PulledChart) error {
	values, err := f.values.over(nil)
	if err != nil {
		return err
	}
	for _, upgrade := range []bool{false, true} {
		options := chart.Options{ReleaseName: pulled.Package, Namespace: "default", Values: values, Upgrade: upgrade}
		output, err := chart.Expand(cmd.Context(), pulled.Bundle, options, nil)
		var result render.Result
		if err == nil {
			result, err = output.Install(pulled.Bundle, render.Options{Namespace: options.Namespace})
		}
		switch {
		case err != nil && upgrade: // Some charts refuse an upgrade unless they can look up what runs.
			printWarnings(cmd, []string{"images that only an upgrade runs are left out: " + err.Error()})
		case err != nil:
			return fmt.Errorf("rendering %s to find its images, with the values of --values and --set: %w", pulled.Name, err)
		}
		f.inventory.Add(bundle.ImagesIn(result.Objects...)...)
		for _, hook := range result.Hooks {
			f.inventory.Add(bundle.ImagesIn(hook.Object)...)
		}
	}
	if pulled.Reference == "" {
		return nil
	}
	return f.inventory.AddChart(cmd.Context(), pulled)
}
