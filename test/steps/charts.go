package steps

import (
	"path/filepath"
	"strings"

	"github.com/cucumber/godog"
	"golang.org/x/tools/txtar"

	"github.com/revisor-k8s/revisor/test/fixture"
)

// A chart is named "name:version". It is pushed to oci://${REGISTRY}/name, and its folder is ${DIR}/name-version.
// ${DIGEST} is the digest of the one pushed last. In a doc string, a line "-- templates/job.yaml --" begins each file
// that is added to fixture.NewChart's, or replaces one of them.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^the charts? `+quotedList+`$`, func(charts string) error { return w.pushCharts(charts, "") })
		sc.Step(`^the charts? `+quotedList+` with these files:$`, func(charts string, files *godog.DocString) error {
			return w.pushCharts(charts, files.Content)
		})
	})
}

func (w *world) pushCharts(charts, files string) error {
	for _, chart := range unquote(charts) {
		name, version, _ := strings.Cut(chart, ":")
		built, err := fixture.NewChart(name, version)
		if err != nil {
			return err
		}
		for _, file := range txtar.Parse([]byte(files)).Files {
			built.Files[file.Name] = string(file.Data)
		}
		if err := w.pushChart(built); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) pushChart(chart *fixture.Chart) error {
	archive, err := chart.Archive()
	if err != nil {
		return err
	}
	if w.vars["DIGEST"], err = w.registry.PushChart(w.ctx, chart.Name, chart.Version, archive); err != nil {
		return err
	}
	return chart.WriteDir(filepath.Join(w.dir, chart.Name+"-"+chart.Version))
}
