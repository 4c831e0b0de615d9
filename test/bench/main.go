// Command bench times Revisor against Helm on the local cluster, and says which targets are met.
// `make bench` runs it from the root of the checkout. docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/revisor-k8s/revisor/test/registry"
)

// bench is what the rows share.
type bench struct {
	binary, corpus, profiles string
	tools                    []string // Revisor, then its peers
	operators, charts        string
	runs, small, large       int
	objects                  int
	idle                     time.Duration

	dir      string
	registry *registry.Registry
	report   report
	// fleetTimes is Revisor's times for the small fleet, once a row has measured them.
	fleetTimes *fleetResult
}

type row struct {
	name        string
	needsCorpus bool
	run         func(*bench, context.Context) error
}

var rows = []row{
	{"operators", true, (*bench).compareOnWarmCluster},
	{"cold", true, (*bench).compareOnNewClusters},
	{"charts", true, (*bench).compareOnCharts},
	{"fleet", false, (*bench).compareOnFleet},
	{"large", false, (*bench).runLargeFleet},
	{"hub", true, (*bench).installHub},
	{"catalog", false, (*bench).readLargeCatalog},
	{"limits", false, (*bench).strainLimits},
	{"silent", false, (*bench).installPastSilence},
	{"unrelated", false, (*bench).addUnrelated},
	{"migration", false, (*bench).migrateStorage},
	{"verification", false, (*bench).verifyUpgrade},
}

func main() {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	b := &bench{}
	picked := flag.String("rows", strings.Join(names, ","), "the rows to run")
	flag.StringVar(&b.binary, "binary", "bin/revisor", "the binary to measure")
	flag.StringVar(&b.corpus, "corpus", os.Getenv("CORPUS"), "folder of real bundles, as bundles/<package>/<version>/, hub/community.tar.xz and charts/charts.tar.xz")
	flag.StringVar(&b.operators, "operators", "limitador,kuadrant,argocd", "the operators to compare on")
	flag.StringVar(&b.charts, "charts", "cert-manager,cloudnative-pg,metallb", "the charts to compare on")
	flag.IntVar(&b.runs, "runs", 3, "runs for each operator and for the small fleet, of which the median counts")
	flag.IntVar(&b.small, "small", 100, "extensions in the small fleet")
	flag.IntVar(&b.large, "large", 1000, "extensions in the large fleet")
	flag.IntVar(&b.objects, "objects", 20000, "objects in the verification and the large storage migration; the small one has a tenth")
	flag.DurationVar(&b.idle, "idle", 20*time.Second, "how long to watch the idle controller")
	flag.StringVar(&b.profiles, "profiles", "", "folder for profiles of the controller and the API server, which slow both down")
	flag.BoolVar(&b.report.verbose, "v", false, "count the requests of each measurement by kind")
	flag.BoolVar(&b.report.timeline, "timeline", false, "list each of Revisor's requests, with when it began and how long it took")
	peers := flag.String("peers", nameHelm, "the other tools to measure, of "+strings.Join(peerNames, ",")+"; without Helm, no ratio to it is judged")
	flag.Parse()
	b.tools = append([]string{nameRevisor}, strings.FieldsFunc(*peers, func(r rune) bool { return r == ',' })...)

	chosen := strings.Split(*picked, ",")
	err := b.checkFlags(chosen, names)
	if err == nil {
		log.SetLogger(logr.Discard())
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = b.run(ctx, chosen)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) checkFlags(chosen, names []string) error {
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no row %q; pick from %s", name, strings.Join(names, ", "))
		}
	}
	for _, name := range b.tools[1:] {
		if !slices.Contains(peerNames, name) {
			return fmt.Errorf("there is no peer %q; pick from %s", name, strings.Join(peerNames, ", "))
		}
	}
	if min(b.runs, b.small, b.large) < 1 {
		return errors.New("-runs, -small and -large must be at least 1")
	}
	if b.objects < migrationFactor {
		return fmt.Errorf("-objects must be at least %d", migrationFactor)
	}
	return nil
}

// run goes on after a row fails. A missed target is a result, not an error.
func (b *bench) run(ctx context.Context, chosen []string) (err error) {
	if b.dir, err = os.MkdirTemp("", "revisor-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.registry, err = registry.New(); err != nil {
		return err
	}
	defer b.registry.Stop() //nolint:errcheck // The process is about to end.

	start := time.Now()
	var failures []error
	for _, r := range rows {
		switch {
		case !slices.Contains(chosen, r.name) || ctx.Err() != nil:
		case r.needsCorpus && b.corpus == "":
			b.report.verdicts = append(b.report.verdicts, []string{r.name, "", "CORPUS is not set", "skipped"})
		default:
			if err := r.run(b, ctx); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", r.name, err))
			}
		}
	}
	b.report.print(os.Stdout)
	fmt.Printf("\n%s. The run took %s.\n", describeMachine(), time.Since(start).Round(time.Second))
	return errors.Join(append(failures, ctx.Err())...)
}
