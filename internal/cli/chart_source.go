package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/registry"
)

const repoUsage = "the https:// or oci:// `URL` of the repository that has the chart"

// chartSource reads oci://host/path/NAME, which may end in :VERSION or @DIGEST, or a NAME with the flag --repo.
// It returns nil for an argument that names no chart.
func chartSource(argument, repo string) (*v1.ChartSource, error) {
	inRegistry := strings.HasPrefix(argument, "oci://")
	switch {
	case strings.HasPrefix(argument, "https://"), strings.HasPrefix(argument, "http://"):
		return nil, errors.New("name a chart by its repository, as NAME --repo https://host/path")
	case !inRegistry && repo == "":
		return nil, nil //nolint:nilnil // It is a package or an image.
	case repo != "" && strings.Contains(argument, "/"):
		return nil, errors.New("with --repo, give only the chart's name; an oci:// name needs no --repo")
	}
	folder, last := path.Split(argument)
	source := &v1.ChartSource{Repository: strings.TrimRight(cmp.Or(repo, folder), "/")}
	last, source.Digest, _ = strings.Cut(last, "@")
	source.Name, source.Version, _ = strings.Cut(last, ":")
	source.Version = strings.ReplaceAll(source.Version, "_", "+")
	_, err := registry.ParseChartName(source.Repository, source.Name)
	return source, err
}

// pullChart returns the chart that a new extension with this source would get. version is the flag, if it was given.
func (f *registryFlags) pullChart(cmd *cobra.Command, source *v1.ChartSource, version string) (registry.PulledChart, error) {
	wanted := *source
	wanted.Version = cmp.Or(version, source.Version)
	return f.client().PullChart(cmd.Context(), wanted)
}

// chartFlags are the parts of a chart's spec that both install and upgrade can set.
type chartFlags struct {
	repo, releaseName string
	step              v1.ChartStep
	values            *valuesFlags
	resetValues       bool
}

func addChartFlags(cmd *cobra.Command) *chartFlags {
	f := &chartFlags{values: addValuesFlags(cmd)}
	cmd.Flags().StringVar(&f.repo, "repo", "", repoUsage)
	addChoice(cmd, &f.step, "step", "", "whether a chart's upgrade passes through each minor version",
		v1.ChartStepDirect, v1.ChartStepMinor)
	return f
}

// apply sets the source's fields whose flags were given.
func (f *chartFlags) apply(source *v1.ChartSource) error {
	if source == nil {
		if f.repo+f.releaseName != "" || f.step != "" {
			return errors.New("--repo, --step and --release-name are for a chart, named as oci://… or as NAME --repo URL")
		}
		return nil
	}
	source.Step, source.ReleaseName = cmp.Or(f.step, source.Step), cmp.Or(f.releaseName, source.ReleaseName)
	if _, err := catalog.ParseRange(source.Version); err != nil {
		return fmt.Errorf("--version: %w", err)
	}
	return nil
}

// applyValues lays the flags' values over those in the config, so that no value is lost by not being repeated.
func (f *chartFlags) applyValues(cmd *cobra.Command, spec *v1.ClusterExtensionSpec) (err error) {
	if !f.values.given() && !f.resetValues {
		return nil
	}
	if spec.Source.Catalog != nil {
		return errors.New("--values and --set are for a chart, which is named as oci://… or as NAME --repo URL; " +
			"a catalog's package takes --config")
	}
	spec.Config, err = withSetting(spec.Config, "values", func(old json.RawMessage) (json.RawMessage, error) {
		if f.resetValues {
			old = nil
		}
		if given, err := f.values.over(nil); err == nil && len(f.values.files) > 0 && !cmd.Flags().Changed("config") {
			warnOfKept(cmd, old, given)
		}
		return f.values.over(old)
	})
	return err
}

// warnOfKept is for someone who has taken a key out of a file, and expects it to go.
func warnOfKept(cmd *cobra.Command, old, given []byte) {
	var before, after map[string]any
	_, _ = json.Unmarshal(old, &before), json.Unmarshal(given, &after) // Either may be empty.
	if kept := keysLacking(before, after); len(kept) > 0 {
		printWarnings(cmd, []string{fmt.Sprintf("these values stay as they were, though --values lacks them: %s; "+
			"--reset-values drops them", strings.Join(kept, ", "))})
	}
}

func keysLacking(all, some map[string]any) (lacking []string) {
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if _, has := some[key]; !has {
			lacking = append(lacking, key)
		} else if inner, isMap := some[key].(map[string]any); isMap {
			old, _ := all[key].(map[string]any)
			for _, rest := range keysLacking(old, inner) {
				lacking = append(lacking, key+"."+rest)
			}
		}
	}
	return lacking
}

// setChart points an extension at another repository or chart. It keeps the version, unless the name has one.
func setChart(extension *v1.ClusterExtension, named *v1.ChartSource) error {
	source := extension.Spec.Source.Chart
	if source == nil {
		return fmt.Errorf("%s runs %s, which is no chart source; to change the kind of source, edit spec.source",
			extension.Name, sourceOf(extension))
	}
	source.Repository, source.Name = named.Repository, named.Name
	if named.Version+named.Digest != "" {
		source.Version, source.Digest = named.Version, named.Digest
	}
	return nil
}
