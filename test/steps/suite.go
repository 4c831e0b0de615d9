// Package steps defines the steps of the Gherkin files in features/. They drive the real binary against a real cluster.
//
// A file holds the steps of one topic and registers them from its init function.
package steps

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cucumber/godog"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	revisorv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/tools"
)

const defaultPatience = 90 * time.Second

var topics []func(*godog.ScenarioContext, *world)

// register adds a topic. define is called before each scenario, so it can keep state in local variables. The world
// is empty until the first step runs.
func register(define func(*godog.ScenarioContext, *world)) { topics = append(topics, define) }

// Suite runs features. CONTRIBUTING.md lists the environment variables that it reads.
type Suite struct {
	root     string // the checkout
	bin      string // holds revisor and kubectl
	corpus   string
	patience time.Duration
	// sites holds the clusters that no scenario is using.
	sites chan *site
	// skipped maps the name of a scenario to the reason.
	skipped sync.Map
}

// Pass is one run over the features.
type Pass struct {
	// Tag, if set, narrows the pass to the scenarios that carry it.
	Tag string
	// Applier, if set, is the controller's --applier.
	Applier string
	// BesideOLMv1 runs Revisor under its own API group, on clusters that have OLMv1.
	BesideOLMv1 bool
	// RealNode has pods really run. It must be the suite's only pass, with one cluster.
	RealNode bool
}

// NewSuite builds the binary of the checkout at root. Clusters start when a scenario needs one, and end with t.
func NewSuite(t *testing.T, root string) (*Suite, error) {
	log.SetLogger(logr.Discard())
	debug.SetGCPercent(400)
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	s := &Suite{root: root, bin: t.TempDir(), corpus: os.Getenv("CORPUS"), patience: defaultPatience}
	if s.corpus != "" && !filepath.IsAbs(s.corpus) {
		s.corpus = filepath.Join(root, s.corpus)
	}
	if value := os.Getenv("PATIENCE"); value != "" {
		if s.patience, err = time.ParseDuration(value); err != nil {
			return nil, fmt.Errorf("PATIENCE: %w", err)
		}
	}
	kubeconfig, clusters := os.Getenv("TEST_KUBECONFIG"), 1
	if value := os.Getenv("CLUSTERS"); value != "" && kubeconfig == "" {
		if clusters, err = strconv.Atoi(value); err != nil || clusters < 1 {
			return nil, fmt.Errorf("CLUSTERS is %q; want a number from 1 up", value)
		}
	}
	if kubeconfig != "" && !filepath.IsAbs(kubeconfig) {
		kubeconfig = filepath.Join(root, kubeconfig)
	}
	s.sites = make(chan *site, clusters)
	for range clusters {
		site := &site{crdFolder: filepath.Join(root, "config", "crd"), external: kubeconfig, crowded: clusters > 1}
		s.sites <- site
		t.Cleanup(func() {
			if err := site.close(); err != nil {
				t.Error(err)
			}
		})
	}
	return s, s.installPrograms(t.Context())
}

// binary returns the program under test. Unless REVISOR_BINARY names one, it builds into bin/ of the checkout, where
// the go command skips the link if nothing changed.
func (s *Suite) binary(ctx context.Context) (string, error) {
	if other := os.Getenv("REVISOR_BINARY"); other != "" {
		if !filepath.IsAbs(other) {
			other = filepath.Join(s.root, other)
		}
		if _, err := exec.LookPath(other); err != nil {
			return "", fmt.Errorf("REVISOR_BINARY: %w", err)
		}
		return other, nil
	}
	binary := filepath.Join(s.root, "bin", "revisor")
	build := exec.CommandContext(ctx, "go", "build", "-race="+strconv.FormatBool(raceDetector), "-ldflags=-w",
		"-o", binary, "./cmd/revisor")
	build.Dir = s.root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", build, err, output)
	}
	return binary, nil
}

func (s *Suite) installPrograms(ctx context.Context) error {
	binary, err := s.binary(ctx)
	if err != nil {
		return err
	}
	kubectl, err := tools.Find(ctx, "kubectl")
	if err != nil {
		return err
	}
	return errors.Join(os.Symlink(binary, filepath.Join(s.bin, "revisor")), os.Symlink(kubectl, filepath.Join(s.bin, "kubectl")))
}

// Run runs the scenarios that GODOG_TAGS picks, each as a subtest of t.
func (s *Suite) Run(t *testing.T, pass Pass) {
	if pass.BesideOLMv1 {
		s.moveBesideOLMv1(t)
	}
	if pass.RealNode {
		site := <-s.sites
		site.realNode, site.external = true, ""
		s.sites <- site
	}
	tags := narrow(os.Getenv("GODOG_TAGS"), pass.Tag)
	if os.Getenv("EXHAUSTIVE") == "" {
		tags = narrow(tags, "~@exhaustive")
	}
	var summary strings.Builder // Printed as it grows, it would break into the lines of go test.
	defer func() {
		fmt.Print(summary.String())
		s.skipped.Range(func(scenario, reason any) bool {
			fmt.Printf("Skipped %q: %s\n", scenario, reason)
			return true
		})
		s.skipped.Clear()
	}()
	status := godog.TestSuite{
		ScenarioInitializer: func(sc *godog.ScenarioContext) {
			w := &world{suite: s, applier: pass.Applier}
			w.attach(sc)
			// godog also initializes the scenarios that -run leaves out, and compiling the steps is slow.
			sc.Before(func(ctx context.Context, _ *godog.Scenario) (context.Context, error) {
				for _, define := range topics {
					define(sc, w)
				}
				return ctx, nil
			})
		},
		Options: &godog.Options{
			TestingT:    t,
			Paths:       []string{filepath.Join(s.root, "features")},
			Tags:        tags,
			Concurrency: cap(s.sites),
			Format:      "progress",
			Output:      &summary,
			NoColors:    true,
			Strict:      true,
		},
	}.Run()
	if status != 0 {
		t.Fail()
	}
}

// moveBesideOLMv1 changes the API group, and with it the clusters, until t ends.
func (s *Suite) moveBesideOLMv1(t *testing.T) {
	if os.Getenv("TEST_KUBECONFIG") != "" {
		t.Skip("it needs the local cluster")
	}
	use := func(group, crdFolder string) {
		revisorv1.UseGroup(group)
		for range cap(s.sites) {
			site := <-s.sites
			if err := site.close(); err != nil {
				t.Error(err)
			}
			site.crdFolder = crdFolder
			s.sites <- site
		}
	}
	folder := t.TempDir()
	use(revisorv1.RevisorGroup, folder)
	t.Cleanup(func() { use(revisorv1.OLMGroup, filepath.Join(s.root, "config", "crd")) })
	if err := writeCRDsBesideOLMv1(folder); err != nil {
		t.Fatal(err)
	}
}

// narrow adds tag to each alternative of a godog filter, which has no parentheses.
func narrow(filter, tag string) string {
	if filter == "" || tag == "" {
		return filter + tag
	}
	return strings.ReplaceAll(filter, ",", "&&"+tag+",") + "&&" + tag
}
