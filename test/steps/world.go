package steps

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/cucumber/godog"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/client"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/registry"
)

// world is what the steps of one scenario share.
type world struct {
	suite    *Suite
	scenario string
	applier  string // the controller's --applier; empty for its default

	ctx      context.Context
	site     *site
	client   client.Client // its requests stay out of the audit log
	mapper   meta.ResettableRESTMapper
	registry *registry.Registry
	dir      string // an empty folder, in which commands run
	// vars are put in place of ${NAME} in steps, tables and doc strings.
	vars map[string]string

	controller  *controller   // the one started last
	controllers []*controller // all that were started
	result      result        // of the last command
	mark        requestMark
	cleanups    []func() error
}

func (w *world) attach(sc *godog.ScenarioContext) {
	sc.Before(func(ctx context.Context, scenario *godog.Scenario) (context.Context, error) {
		w.scenario = scenario.Name
		return ctx, w.begin(ctx)
	})
	sc.StepContext().Before(func(ctx context.Context, step *godog.Step) (context.Context, error) {
		w.expandStep(step)
		return ctx, nil
	})
	sc.After(func(ctx context.Context, _ *godog.Scenario, err error) (context.Context, error) {
		if err != nil && !errors.Is(err, godog.ErrSkip) && w.client != nil {
			godog.Log(ctx, w.report())
		}
		return ctx, w.end()
	})
}

func (w *world) begin(ctx context.Context) (err error) {
	w.ctx, w.site = ctx, <-w.suite.sites
	w.cleanUp(func() error {
		defer func() { w.suite.sites <- w.site }()
		ctx, cancel := context.WithTimeout(w.ctx, max(w.suite.patience, defaultPatience))
		defer cancel()
		return w.site.reset(ctx)
	})
	if err := w.site.open(ctx); err != nil {
		return err
	}
	if w.dir, err = os.MkdirTemp("", "revisor-scenario-"); err != nil {
		return err
	}
	w.cleanUp(func() error { return os.RemoveAll(w.dir) })
	if w.registry, err = registry.New(); err != nil {
		return err
	}
	w.cleanUp(w.registry.Stop)
	discoverer, err := discovery.NewDiscoveryClientForConfig(w.site.config)
	if err != nil {
		return err
	}
	w.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(discoverer))
	w.vars = map[string]string{"REGISTRY": w.registry.Address, "DIR": w.dir, "CHECKOUT": w.suite.root, "CORPUS": w.suite.corpus, "OLMV1": revisorv1.OLMGroup}
	if w.client, err = client.New(w.site.config, client.Options{Scheme: scheme(), Mapper: w.mapper}); err != nil {
		return err
	}
	return w.markRequests()
}

// cleanUp has undo called when the scenario ends, in reverse order. The cluster's objects need none.
func (w *world) cleanUp(undo func() error) { w.cleanups = append(w.cleanups, undo) }

func (w *world) end() error {
	var errs []error
	for _, undo := range slices.Backward(w.cleanups) {
		errs = append(errs, undo())
	}
	w.cleanups = nil
	return errors.Join(errs...)
}

// finalError ends a wait at once.
type finalError struct{ error }

// eventually polls check until it passes. check must read into fresh values, and say in its error what it saw.
func (w *world) eventually(check func() error) error { return w.within(w.suite.patience, check) }

// within is eventually for a promise that names a time.
func (w *world) within(patience time.Duration, check func() error) error {
	return w.poll(patience, 20*time.Millisecond, 300*time.Millisecond, check)
}

// poll makes ever longer pauses between the checks.
func (w *world) poll(patience, firstPause, longestPause time.Duration, check func() error) error {
	deadline := time.Now().Add(patience)
	for pause := firstPause; ; pause = min(pause*3/2, longestPause) {
		err := check()
		switch {
		case err == nil, errors.As(err, new(finalError)):
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("after %s: %w", patience, err)
		case meta.IsNoMatchError(err):
			w.mapper.Reset()
		}
		time.Sleep(pause)
	}
}

// inTurn stops at the first error.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// skip ends the scenario as skipped, and says why.
func (w *world) skip(reason string) error {
	w.suite.skipped.Store(w.scenario, reason)
	return godog.ErrSkip
}

// localCluster skips the scenario on the user's cluster, whose API server and audit log are out of reach.
func (w *world) localCluster() (*cluster.Cluster, error) {
	if w.site.local == nil {
		return nil, w.skip("it needs the local cluster")
	}
	return w.site.local, nil
}

// needCorpus skips the scenario unless other people's bundles are at hand.
func (w *world) needCorpus() error {
	if w.suite.corpus == "" {
		return w.skip("CORPUS is not set")
	}
	return nil
}

var variable = regexp.MustCompile(`\$\{\w+\}`)

func (w *world) expand(text string) string {
	return variable.ReplaceAllStringFunc(inGroup(text), func(reference string) string {
		if value, known := w.vars[reference[2:len(reference)-1]]; known {
			return value
		}
		return reference
	})
}

func (w *world) expandStep(step *godog.Step) {
	step.Text = w.expand(step.Text)
	if step.Argument == nil {
		return
	}
	if doc := step.Argument.DocString; doc != nil {
		doc.Content = w.expand(doc.Content)
	}
	if table := step.Argument.DataTable; table != nil {
		for _, row := range table.Rows {
			for _, cell := range row.Cells {
				cell.Value = w.expand(cell.Value)
			}
		}
	}
}
