package model

import (
	"context"
	"errors"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/extension"
)

// asChart only ever comes first. With step: Minor, each release follows the one before, as in the catalog.
var asChart event

func init() {
	asChart.action = len(actions)
	actions = append(actions, action{name: "begin again, with the package as a chart", do: func(w *world, _ *member, _ event) {
		*w = *newWorld(w.verbose, v1.SourceConfig{SourceType: v1.SourceTypeChart, Chart: &v1.ChartSource{
			Repository: "oci://registry.example", Name: "demo", Step: v1.ChartStepMinor,
		}})
	}})
}

var asPackage = v1.SourceConfig{SourceType: v1.SourceTypeCatalog, Catalog: &v1.CatalogFilter{PackageName: "demo"}}

func (m *member) isChart() bool { return m.ext.Spec.Source.Chart != nil }

// version and skipVersions point into either kind of source.
func version(spec *v1.ClusterExtensionSpec) *string {
	if spec.Source.Chart != nil {
		return &spec.Source.Chart.Version
	}
	return &spec.Source.Catalog.Version
}

func skipVersions(spec *v1.ClusterExtensionSpec) *[]string {
	if spec.Source.Chart != nil {
		return &spec.Source.Chart.SkipVersions
	}
	return &spec.Source.Catalog.SkipVersions
}

func tagOf(number int) string { return "registry.example/demo:" + versionOf(number) }

// tags holds all releases, the newest first, and tagged the image of each.
var tags, tagged = func() (all []catalog.Release, images map[string]string) {
	images = map[string]string{}
	for number := maxReleases - 1; number >= 0; number-- {
		parsed, _ := catalog.ParseVersion(versionOf(number))
		all, images[tagOf(number)] = append(all, catalog.Release{Version: parsed, Reference: tagOf(number)}), imageOf(number)
	}
	return all, images
}()

// repository is a chart's, as one extension polls it.
type repository struct {
	*member
	published int
}

// Releases implements extension.Charts. While the mirror lags there is only the last answer, which a restart
// or an edit of the source loses.
func (r repository) Releases(_ context.Context, listing extension.Listing) (releases []catalog.Release, err error) {
	if r.listedFor != listing.Source {
		r.listed, r.listedFor = 0, listing.Source
	}
	if r.lagging {
		err = errors.New("503 Service Unavailable")
	} else {
		r.listed = r.published
	}
	if r.listed > 0 {
		releases = tags[maxReleases-r.listed:]
	}
	return releases, err
}

// mayPass reports whether a release may run. A chart's steps also lead through those below a version that is asked for.
func (w *world) mayPass(m *member, number int) bool {
	for asked := number + 1; m.isChart() && asked < len(w.releases); asked++ {
		if *version(&m.ext.Spec) == versionOf(asked) {
			return true
		}
	}
	return m.allows(number)
}
