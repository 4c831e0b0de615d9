package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/chart"
	"github.com/revisor-k8s/revisor/internal/render"
)

// chartSteps are, for each chart, the version and the values of its install, its upgrade and its change of one value.
var chartSteps = map[string][3]struct{ version, values string }{
	"cert-manager": {
		{"1.20.3", `{"crds":{"enabled":true}}`}, {"1.21.1", `{"crds":{"enabled":true}}`},
		{"1.21.1", `{"crds":{"enabled":true},"podAnnotations":{"changed":"yes"}}`},
	},
	"cloudnative-pg": {{"0.28.3", "{}"}, {"0.29.0", "{}"}, {"0.29.0", `{"podAnnotations":{"changed":"yes"}}`}},
	"metallb":        {{"0.15.3", "{}"}, {"0.16.1", "{}"}, {"0.16.1", `{"controller":{"logLevel":"debug"}}`}},
}

// compareOnCharts gives Helm and Revisor the same public charts, each on a new cluster.
func (b *bench) compareOnCharts(ctx context.Context) error {
	archive := filepath.Join(b.corpus, "charts", "charts.tar.xz")
	if output, err := exec.CommandContext(ctx, "tar", "-xf", archive, "-C", b.dir).CombinedOutput(); err != nil {
		return fmt.Errorf("unpacking %s: %w: %s", archive, err, output)
	}
	return b.compare(ctx, comparison{
		what: "charts", where: "a new cluster", on: b.onSite, names: b.charts, stepsOf: b.stepsOfChart,
		limits: []float64{install: 0.8, upgrade: 0.6, oneSetting: 0.3},
	})
}

func (b *bench) stepsOfChart(ctx context.Context, name string) (steps []*release, _ error) {
	given, known := chartSteps[name]
	if !known {
		return nil, fmt.Errorf("-charts: %q is not cert-manager, cloudnative-pg or metallb", name)
	}
	for _, step := range given {
		r, err := b.newChartRelease(ctx, name, filepath.Join(b.dir, name, step.version), step.values)
		if err != nil {
			return nil, err
		}
		steps = append(steps, r)
	}
	return steps, nil
}

func (b *bench) newChartRelease(ctx context.Context, name, folder, values string) (*release, error) {
	archive, err := chart.PackFolder(folder)
	if err != nil {
		return nil, err
	}
	read, err := chart.Read(archive)
	if err != nil {
		return nil, err
	}
	if _, err := b.registry.PushChart(ctx, "charts/"+name, read.Version, archive); err != nil {
		return nil, err
	}
	output, err := chart.Expand(ctx, read, chart.Options{ReleaseName: name, Namespace: namespace, Values: []byte(values)}, nil)
	if err != nil {
		return nil, err
	}
	rendered, err := output.Install(read, render.Options{Name: name, Namespace: namespace})
	if err != nil {
		return nil, err
	}
	r := &release{name: name, namespace: namespace, config: `{"values":` + values + `}`, objects: rendered.Objects}
	r.source = v1.SourceConfig{SourceType: v1.SourceTypeChart, Chart: &v1.ChartSource{
		Repository: "oci://" + b.registry.Address + "/charts", Name: name, Version: read.Version,
	}}
	if err := r.write(b.dir, read.Version); err != nil {
		return nil, err
	}
	// Helm gets the chart itself, in place of one made from its objects.
	packed, valuesFile := r.chart+".tgz", r.chart+".json"
	r.chart, r.helmFlags = packed, []string{"--values", valuesFile}
	return r, errors.Join(os.WriteFile(packed, archive, 0o600), os.WriteFile(valuesFile, []byte(values), 0o600))
}
