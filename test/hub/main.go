// Command hub tries a collection of other people's packages on a local cluster. CONTRIBUTING.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	hub, revisor, crds, packages string
	sample, together, workers    int
	seed                         uint64
	patience, quiet              time.Duration
	least                        float64
	risks, health                bool
	migrate, account             bool
}

func main() {
	var o options
	flag.StringVar(&o.hub, "hub", "", "a folder or tar archive of <package>/<version>/ bundles or charts")
	flag.StringVar(&o.revisor, "revisor", "bin/revisor", "the program to try")
	flag.StringVar(&o.crds, "crds", "config/crd", "the folder of its CRDs")
	flag.StringVar(&o.packages, "packages", "", "a regular expression for the names of the packages to try")
	flag.IntVar(&o.sample, "sample", 0, "try only this many packages")
	flag.Uint64Var(&o.seed, "seed", 1, "picks the sample")
	flag.IntVar(&o.together, "together", 0, "instead, install this many packages at once")
	flag.IntVar(&o.workers, "workers", 4, "how many packages are tried at a time")
	flag.DurationVar(&o.patience, "patience", 3*time.Minute, "how long a step may take")
	flag.DurationVar(&o.quiet, "quiet", 30*time.Second, "how long the controller must write nothing, with -together")
	flag.Float64Var(&o.least, "least", 99, "the percentage that must pass")
	flag.BoolVar(&o.risks, "risks", false, "instead, say which upgrades approval: IfRisky holds, with no cluster")
	flag.BoolVar(&o.health, "health", false, "instead, say whose custom resources verify can judge, with no cluster")
	flag.BoolVar(&o.account, "account", false, "install each chart as a ServiceAccount that has what revisor rbac prints")
	flag.BoolVar(&o.migrate, "migrate", false, "instead, say which packages could move from OLMv0, or take charts over from Helm")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "hub:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) (err error) {
	if o.hub == "" {
		return errors.New("name the packages: make hub HUB=<folder or archive>")
	}
	dir, err := os.MkdirTemp("", "revisor-hub-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	packages, err := findPackages(ctx, o, dir)
	if err != nil {
		return err
	}
	if o.risks {
		return reportRisks(packages)
	}
	if o.health {
		return reportHealth(packages)
	}
	if o.migrate && !packages[0].isChart() {
		return reportMigration(ctx, o, packages)
	}
	s := &site{options: o, dir: dir}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.open(ctx); err != nil {
		return err
	}
	if o.migrate {
		return s.tryTakeovers(ctx, packages)
	}
	if packages[0].isChart() {
		return s.tryCharts(ctx, packages)
	}
	if o.together > 0 {
		return s.tryTogether(ctx, packages)
	}
	return s.tryEach(ctx, packages)
}
