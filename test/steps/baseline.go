package steps

import (
	"errors"
	"path/filepath"

	"github.com/cucumber/godog"

	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/tools"
)

// Each of these steps installs a Revisor's CRDs, and starts its controller.
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		const settings = `(?: with ` + quotedList + `)?$`
		sc.Step(`^the release ([0-9a-f]{7}) is running`+settings, func(commit, list string) error {
			return w.startBaseline(commit, words(list)...)
		})
		sc.Step(`^I upgrade Revisor`+settings, func(list string) error {
			w.controller.Stop()
			if err := cluster.InstallCRDs(w.ctx, w.site.config, w.site.crdFolder); err != nil {
				return err
			}
			return w.startController(words(list)...)
		})
	})
}

func (w *world) startBaseline(commit string, settings ...string) error {
	if _, err := w.localCluster(); err != nil {
		return err
	}
	source, err := tools.BaselineSource(w.ctx, w.suite.root, commit)
	if errors.Is(err, tools.ErrNoBaseline) {
		return w.skip(err.Error())
	} else if err != nil {
		return err
	}
	binary, err := tools.BaselineBinary(w.ctx, source, commit)
	if err != nil {
		return err
	}
	if err := cluster.InstallCRDs(w.ctx, w.site.config, filepath.Join(source, "config", "crd")); err != nil {
		return err
	}
	if err := w.launchController(binary, settings...); err != nil {
		return err
	}
	return w.awaitReady(w.controller)
}
