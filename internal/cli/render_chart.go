package cli

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/render"
)

// templateFlags stand in for what a chart's templates get from an extension and its cluster.
type templateFlags struct {
	values    *valuesFlags
	release   string
	cluster   notingCluster
	isUpgrade bool
}

func addTemplateFlags(cmd *cobra.Command) *templateFlags {
	f, set := &templateFlags{values: addValuesFlags(cmd)}, cmd.Flags()
	set.StringVar(&f.release, "release-name", "", "a chart's .Release.Name (default: the chart's name)")
	set.StringVar(&f.cluster.KubeVersion, "kube-version", "", "the `VERSION` of Kubernetes that a chart sees, such as 1.33.2")
	set.StringSliceVar(&f.cluster.APIVersions, "api-versions", nil,
		"more `APIS` that a chart sees, as GROUP/VERSION or GROUP/VERSION/KIND")
	return f
}

// render returns the objects and the hooks of any bundle.
func (f *templateFlags) render(cmd *cobra.Command, b *bundle.Bundle, options render.Options) (render.Result, error) {
	switch {
	case f.values.given() && b.MediaType != v1.MediaTypeHelm:
		return render.Result{}, fmt.Errorf("--values and --set are for a chart, and %s is none; use --config", b.Name)
	case b.MediaType == v1.MediaTypeRegistry:
		return render.Render(b, options)
	case len(options.Config.ValuesFrom) > 0 && !f.values.given():
		return render.Result{}, errors.New("the config's valuesFrom is in a cluster; give what it holds with --values")
	}
	values, err := f.values.over(options.Config.Values)
	if err != nil {
		return render.Result{}, err
	}
	for _, source := range options.Config.ValuesFrom {
		read, _ := source.In(options.Namespace)
		f.cluster.lookups = append(f.cluster.lookups, read)
	}
	options.Name = cmp.Or(f.release, b.Package)
	output, err := chart.Expand(cmd.Context(), b, chart.Options{
		ReleaseName: options.Name, Namespace: options.Namespace, Values: values, Cluster: &f.cluster, Upgrade: f.isUpgrade,
	}, nil)
	if err != nil {
		return render.Result{}, err
	}
	return output.Install(b, options)
}

func readChartFolder(dir string) (*bundle.Bundle, error) {
	archive, err := chart.PackFolder(dir)
	if err != nil {
		return nil, err
	}
	return chart.Read(archive)
}

func readChartArchive(name string) (*bundle.Bundle, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	archive, err := io.ReadAll(io.LimitReader(file, chart.MaxArchiveBytes+1))
	if err != nil {
		return nil, err
	}
	if _, err := gzip.NewReader(bytes.NewReader(archive)); err != nil {
		return nil, fmt.Errorf("%s is a file; give the folder that holds manifests/ and metadata/, or an image, "+
			"or a chart's folder or .tgz archive. \"revisor push\" makes an image of plain manifests", name)
	}
	read, err := chart.Read(archive)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return read, nil
}
