package main

import (
	"context"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/test/cluster"
)

// upgrades are the versions that each operator goes from and to.
var upgrades = map[string][2]string{"limitador": {"0.16.0", "0.17.0"}, "kuadrant": {"1.3.1", "1.4.0"}, "argocd": {"0.17.0", "0.18.0"}}

const oneVariable = `{"deploymentConfig":{"env":[{"name":"LOG_LEVEL","value":"debug"}]}}`

const (
	install = iota
	upgrade
	envChange
)

var stepNames = []string{install: "install", upgrade: "upgrade", envChange: "one env change"}

const (
	nameRevisor      = "Revisor"
	nameHelm         = "Helm"
	nameKubectl      = "kubectl"
	nameFloor        = "floor"
	nameCheckedFloor = "floor+dry-run"
)

var peerNames = []string{nameHelm, nameKubectl, nameFloor, nameCheckedFloor}

func (s *site) withTool(ctx context.Context, name string, work func(tool) error) (err error) {
	var t tool
	switch name {
	case nameRevisor:
		return s.withRevisor(ctx, func(r *revisor) error { return work(r) })
	case nameHelm:
		t, err = s.helm(ctx)
	case nameKubectl:
		t, err = s.kubectl(ctx)
	default:
		t, err = s.floor(name == nameCheckedFloor)
	}
	if err != nil {
		return err
	}
	return work(t)
}

// trial names the samples of one tool at one step.
type trial struct {
	tool string
	step int
}

func (b *bench) compareOnOperators(ctx context.Context) error {
	sums := map[trial]time.Duration{}
	var deployments, written, others int
	err := b.onSite(ctx, func(s *site) error {
		for _, operator := range strings.Split(b.operators, ",") {
			steps, err := b.stepsOf(ctx, operator)
			if err != nil {
				return err
			}
			samples, err := s.takeTurns(ctx, steps)
			if err != nil {
				return fmt.Errorf("%s: %w", operator, err)
			}
			for step, stepName := range stepNames {
				for _, name := range b.tools {
					middle := median(samples[trial{name, step}], func(m measurement) time.Duration { return m.wall })
					b.report.measured(operator+": "+stepName, name, middle)
					sums[trial{name, step}] += middle.wall
				}
			}
			for _, sample := range samples[trial{nameRevisor, envChange}] {
				count := countWrites(sample)
				deployments, written, others = deployments+len(steps[envChange].deployments()), written+count.deployments, others+count.others
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for step, limit := range []float64{install: 0.6, upgrade: 0.6, envChange: 0.2} {
		work, ours := "operators, summed: "+stepNames[step], sums[trial{nameRevisor, step}]
		b.report.judgeRatio(work, ours, limit, nameHelm, sums[trial{nameHelm, step}])
		if step != envChange {
			b.report.judgeRatio(work, ours, 1, nameKubectl, sums[trial{nameKubectl, step}])
		}
	}
	b.report.judge("operators: one env change", "only the Deployments are written", written == deployments && others == 0,
		"%d writes to %d Deployments, %d to other objects", written, deployments, others)
	return nil
}

func (b *bench) stepsOf(ctx context.Context, operator string) ([]*release, error) {
	versions, known := upgrades[operator]
	if !known {
		return nil, fmt.Errorf("-operators: %q is not limitador, kuadrant or argocd", operator)
	}
	var steps []*release
	for _, step := range []struct{ version, config string }{{versions[0], ""}, {versions[1], ""}, {versions[1], oneVariable}} {
		files, err := bundle.ReadDir(filepath.Join(b.corpus, "bundles", operator+"-operator", step.version))
		if err != nil {
			return nil, err
		}
		r, err := b.newRelease(ctx, operator, files, step.config, proxy.Settings{})
		if err != nil {
			return nil, err
		}
		steps = append(steps, r)
	}
	return steps, nil
}

// turns yields each tool once for each run, and begins each run with another.
func (b *bench) turns(tools []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for run := range b.runs {
			for turn := range tools {
				name := tools[(run+turn)%len(tools)]
				isFloor := name == nameFloor || name == nameCheckedFloor // No target depends on them, so they run once.
				if (run == 0 || !isFloor) && !yield(name) {
					return
				}
			}
		}
	}
}

// takeTurns has each tool take the steps on an emptied cluster.
func (s *site) takeTurns(ctx context.Context, steps []*release) (map[trial][]measurement, error) {
	empty, err := cluster.TakeSnapshot(ctx, s.cluster.Config(), namespace, systemNamespace)
	if err != nil {
		return nil, err
	}
	samples := map[trial][]measurement{}
	for name := range s.turns(s.tools) {
		if err := s.withTool(ctx, name, func(t tool) error {
			for step, r := range steps {
				sample, err := s.measureTool(ctx, t, r)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", name, stepNames[step], err)
				}
				samples[trial{name, step}] = append(samples[trial{name, step}], sample)
			}
			return nil
		}); err != nil {
			return nil, err
		}
		if err := empty.Restore(ctx); err != nil {
			return nil, err
		}
	}
	return samples, nil
}

// installCorpus installs the newest version of every real operator at once, each in its own namespace.
func (b *bench) installCorpus(ctx context.Context) error {
	folders, err := filepath.Glob(filepath.Join(b.corpus, "bundles", "*", "*", "manifests"))
	if err != nil {
		return err
	}
	newest := map[string]semver.Version{}
	for _, folder := range folders {
		name := filepath.Base(filepath.Dir(filepath.Dir(folder)))
		version, err := semver.Parse(filepath.Base(filepath.Dir(folder)))
		if err != nil {
			return fmt.Errorf("%s: %w", folder, err)
		}
		if !version.LT(newest[name]) {
			newest[name] = version
		}
	}
	if len(newest) == 0 {
		return fmt.Errorf("%s has no bundles/<package>/<version>/manifests: %w", b.corpus, os.ErrNotExist)
	}
	return b.onSite(ctx, func(s *site) error {
		var releases []*release
		for name, version := range newest {
			files, err := bundle.ReadDir(filepath.Join(b.corpus, "bundles", name, version.String()))
			if err != nil {
				return err
			}
			r, err := b.push(ctx, name, version.String(), files)
			if err != nil {
				return err
			}
			if r.namespace = name; slices.Contains(ownNamespaceOnly, name) {
				r.config = fmt.Sprintf(`{"watchNamespace":%q}`, name)
			}
			if err := s.createNamespaces(ctx, name); err != nil {
				return err
			}
			releases = append(releases, r)
		}
		return s.withRevisor(ctx, func(r *revisor) error {
			work := fmt.Sprintf("%d real operators, installed at once", len(releases))
			m, err := s.measureTool(ctx, r, releases...)
			if err != nil {
				return err
			}
			b.report.measured(work, nameRevisor, m)
			return r.judgeRSS(ctx, work)
		})
	})
}

// ownNamespaceOnly are the real operators that cannot watch all namespaces.
var ownNamespaceOnly = []string{"lightspeed-operator"}

func (r *revisor) judgeRSS(ctx context.Context, work string) error {
	peak, err := r.peakRSS()
	if err != nil {
		return err
	}
	heap, err := r.liveHeap(ctx)
	r.report.judge(work, fmt.Sprintf("peak RSS ≤ %d MiB", maxRSS/mebibyte), peak <= maxRSS,
		"%d MiB; live heap at the end %.0f MiB", peak/mebibyte, heap/mebibyte)
	return err
}
