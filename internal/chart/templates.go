package chart

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
)

// templates is a loaded chart, which can be run many times. It exists only in a worker.
type templates struct {
	release
	chart     *helmchart.Chart
	values    map[string]any
	functions template.FuncMap
	generator generator
	// crds has the objects of each file in crds/ that has been read.
	crds map[*common.File][]object
}

// A run is what the templates gave once.
type run struct {
	files map[string]string
	crds  []helmchart.CRD
}

func (w *worker) load(of release) (*templates, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(of.Archive))
	if err != nil {
		return nil, err
	}
	for _, needed := range loaded.Metadata.Dependencies {
		isNeeded := func(subchart *helmchart.Chart) bool { return subchart.Name() == needed.Name }
		if !slices.ContainsFunc(loaded.Dependencies(), isNeeded) {
			return nil, fmt.Errorf("the subchart %s is named in Chart.yaml, but missing in charts/; "+
				"run helm dependency build before the chart is packed", needed.Name)
		}
	}
	t := &templates{release: of, chart: loaded, crds: map[*common.File][]object{}}
	t.functions = t.generator.functions()
	t.functions["lookup"], t.functions[beginFunction] = w.lookup, w.begin
	return t, decodeValues(of.Values, &t.values)
}

// output is the render that is installed.
func (t *templates) output() (Output, error) {
	wanted, version := t.chart.Metadata.KubeVersion, t.Capabilities.Version
	if wanted != "" && !chartutil.IsCompatibleRange(wanted, version) {
		return Output{}, fmt.Errorf("the chart's kubeVersion is %q, which Kubernetes %s does not meet; "+
			"choose another version of the chart", wanted, version)
	}
	enabled, scope, err := t.prepare(t.values)
	if err != nil {
		return Output{}, err
	}
	warnings, err := validate(enabled, scope["Values"].(common.Values), nil)
	if err != nil {
		return Output{}, err
	}
	result, err := t.execute(enabled, scope)
	if err != nil {
		return Output{}, err
	}
	output, err := t.parse(result)
	if err != nil {
		return Output{}, err
	}
	output.Warnings = append(warnings, output.Warnings...)
	if err := t.markGenerated(result, &output); err != nil {
		output.Warnings = append(output.Warnings, "the chart generates values anew at each render, and diff cannot "+
			"mark which, since a second render has failed")
	}
	return output, nil
}

// recorded adds crds/ to files that were rendered before.
func (t *templates) recorded(files map[string]string) (Output, error) {
	enabled, _, err := t.prepare(t.values)
	if err != nil {
		return Output{}, err
	}
	return t.parse(run{files, enabled.CRDObjects()})
}

// run asks no schema.
func (t *templates) run(values map[string]any) (run, error) {
	enabled, scope, err := t.prepare(values)
	if err != nil {
		return run{}, err
	}
	return t.execute(enabled, scope)
}

// prepare returns the chart with only the subcharts that some values enable, and what its templates are given.
func (t *templates) prepare(values map[string]any) (*helmchart.Chart, common.Values, error) {
	enabled := clone(t.chart)
	if err := chartutil.ProcessDependencies(enabled, values); err != nil {
		return nil, nil, fmt.Errorf("the values of a subchart: %w", err)
	}
	capabilities, err := t.capabilities(enabled)
	if err != nil {
		return nil, nil, err
	}
	options := common.ReleaseOptions{
		Name: t.Name, Namespace: t.Namespace, Revision: t.Revision, IsInstall: !t.Upgrade, IsUpgrade: t.Upgrade,
	}
	const skipSchema = true // Helm's own check follows a $ref to any file or URL.
	scope, err := commonutil.ToRenderValuesWithSchemaValidation(enabled, values, options, capabilities, skipSchema)
	return enabled, scope, err
}

// capabilities counts in the APIs of crds/ on a cluster, since helm install creates those before it renders.
func (t *templates) capabilities(enabled *helmchart.Chart) (*common.Capabilities, error) {
	given, capabilities := t.Capabilities, common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = common.KubeVersion{Version: given.Version, Major: given.Major, Minor: given.Minor}
	if given.Offline {
		capabilities.APIVersions = slices.Concat(capabilities.APIVersions, given.APIVersions)
		return capabilities, nil
	}
	crds, err := t.readCRDs(enabled.CRDObjects())
	capabilities.APIVersions = slices.Clone(given.APIVersions)
	for _, crd := range crds {
		capabilities.APIVersions = append(capabilities.APIVersions, crd.serves...)
	}
	return capabilities, err
}

func (t *templates) execute(enabled *helmchart.Chart, scope common.Values) (run, error) {
	announce(enabled)
	// The parent ends a worker that takes too long.
	files, err := engine.Engine{CustomTemplateFuncs: t.functions}.RenderWithContext(context.Background(), enabled, scope)
	maps.DeleteFunc(files, func(name, text string) bool { return text == "" || strings.HasSuffix(name, "NOTES.txt") })
	for name, text := range files {
		files[name] = trimDocuments(text)
	}
	return run{files, enabled.CRDObjects()}, err
}

// trimDocuments ends each document as Helm does up to 4.2. It shows in a document that ends with a |+ block.
func trimDocuments(text string) string {
	const separator = "\n---"
	documents := strings.Split(text, separator)
	for i, document := range documents[:len(documents)-1] {
		documents[i] = strings.TrimRight(document, " \t\r\n")
	}
	return strings.Join(documents, separator) + "\n"
}

// clone copies what Helm changes when it enables subcharts.
func clone(original *helmchart.Chart) *helmchart.Chart {
	copied, metadata := *original, *original.Metadata
	copied.Metadata, metadata.Dependencies = &metadata, slices.Clone(metadata.Dependencies)
	for i, dependency := range metadata.Dependencies {
		metadata.Dependencies[i] = new(*dependency)
	}
	copied.SetDependencies()
	for _, subchart := range original.Dependencies() {
		copied.AddDependency(clone(subchart))
	}
	return &copied
}

const beginFunction = "revisorBegin"

// announce lets an overrun name its file. Helm runs a folder's templates in the reverse order of their names,
// so one whose name is a zero byte longer runs just before.
func announce(chart *helmchart.Chart) {
	all := slices.Clone(chart.Templates)
	for _, file := range chart.Templates {
		if !strings.HasPrefix(path.Base(file.Name), "_") {
			call := fmt.Appendf(nil, "{{%s %q}}", beginFunction, path.Join(chart.ChartFullPath(), file.Name))
			all = append(all, &common.File{Name: file.Name + "\x00", Data: call})
		}
	}
	chart.Templates = all
	for _, subchart := range chart.Dependencies() {
		announce(subchart)
	}
}
