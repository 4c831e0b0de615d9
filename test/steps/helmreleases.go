package steps

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/cucumber/godog"

	"github.com/revisor-k8s/revisor/test/tools"
)

// ${HELM} is the real Helm in the namespace operators, with its plugins in ${DIR}/plugins. ${MIGRATE} takes over
// its release "widgets".
func init() {
	register(func(sc *godog.ScenarioContext, w *world) {
		sc.Step(`^Helm is at hand$`, func() error {
			helm, err := tools.Find(w.ctx, "helm")
			w.vars["HELM"] = fmt.Sprintf("env HELM_CACHE_HOME=%[1]s HELM_CONFIG_HOME=%[1]s HELM_PLUGINS=%s %s -n operators",
				w.dir, filepath.Join(w.dir, "plugins"), helm)
			w.vars["MIGRATE"] = "revisor migrate --helm widgets -n operators --repo oci://" + w.registry.Address
			return err
		})
		sc.Step(`^I repeat `+commandLine+`, killed after each write$`, w.killAfterEachWrite)
		sc.Step(`^`+commandLine+` can be given back to Helm wherever it is killed$`, w.killAndGiveBack)
	})
}

// killAfterEachWrite ends only if each run goes on where the last was.
func (w *world) killAfterEachWrite(line string) error {
	const fewest, most = 8, 100
	for writes := range most {
		if killed, err := w.runKilled(line, 1); err != nil {
			return fmt.Errorf("after %d writes: %w", writes, err)
		} else if !killed && writes < fewest {
			return fmt.Errorf("it made too few writes:\n%s", w.result.output)
		} else if !killed {
			return nil
		}
	}
	return errors.New("it does not end; its last run said:\n" + w.result.output)
}

// killAndGiveBack kills the command later each time, and undoes what it has done, until it ends by itself.
func (w *world) killAndGiveBack(line string) (err error) {
	const nothingLeft = `test -z "$(kubectl get clusterextensions,secrets -n ` + systemNamespace + ` -o name)"`
	for writes, killed := 1, true; killed; writes++ {
		if killed, err = w.runKilled(line, writes); err == nil {
			err = w.run(fmt.Sprintf("%s --undo && %s status widgets | grep 'STATUS: deployed' && %s",
				line, w.vars["HELM"], nothingLeft), "")
		}
		if err != nil {
			return fmt.Errorf("killed after %d writes: %w", writes, err)
		}
	}
	return nil
}
