package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"strings"
	"time"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/test/cluster"
)

// upgrades are the versions that each operator goes from and to.
var upgrades = map[string][2]string{"limitador": {"0.16.0", "0.17.0"}, "kuadrant": {"1.3.1", "1.4.0"}, "argocd": {"0.17.0", "0.18.0"}}

// overFloor is the target where Helm's is out of reach even for the floor.
const overFloor = 1.25

const oneVariable = `{"deploymentConfig":{"env":[{"name":"LOG_LEVEL","value":"debug"}]}}`

const (
	install = iota
	upgrade
	oneSetting
)

var stepNames = []string{install: "install", upgrade: "upgrade", oneSetting: "one setting"}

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

// compareOnWarmCluster has the tools take turns on one cluster, which is emptied for each.
func (b *bench) compareOnWarmCluster(ctx context.Context) error {
	return b.onSite(ctx, func(s *site) error {
		empty, err := cluster.TakeSnapshot(ctx, s.cluster.Config(), namespace, systemNamespace)
		if err != nil {
			return err
		}
		return b.compareOnOperators(ctx, "a warm cluster", func(ctx context.Context, turn func(*site) error) error {
			return errors.Join(turn(s), empty.Restore(ctx))
		})
	})
}

// compareOnNewClusters gives each turn a cluster that has served nothing yet.
func (b *bench) compareOnNewClusters(ctx context.Context) error {
	return b.compareOnOperators(ctx, "a new cluster", b.onSite)
}

// A stage runs one tool's turn on an empty cluster.
type stage func(ctx context.Context, turn func(*site) error) error

func (b *bench) compareOnOperators(ctx context.Context, where string, on stage) error {
	return b.compare(ctx, comparison{
		what: "operators", where: where, on: on, names: b.operators, stepsOf: b.stepsOf,
		limits: []float64{install: 0.65, upgrade: 0.55, oneSetting: 0.1},
	})
}

// A comparison takes some operators through the three steps, with each tool.
type comparison struct {
	what, where string
	on          stage
	// names are separated by commas.
	names   string
	stepsOf func(ctx context.Context, name string) ([]*release, error)
	// limits are the targets of the steps, as ratios to Helm's time.
	limits []float64
}

func (b *bench) compare(ctx context.Context, c comparison) error {
	sums := map[trial]time.Duration{}
	var deployments, written, others int
	for operator := range strings.SplitSeq(c.names, ",") {
		steps, err := c.stepsOf(ctx, operator)
		if err != nil {
			return err
		}
		samples, err := b.takeTurns(ctx, c.on, steps)
		if err != nil {
			return fmt.Errorf("%s: %w", operator, err)
		}
		for step, stepName := range stepNames {
			for _, name := range b.tools {
				middle := median(samples[trial{name, step}], func(m measurement) time.Duration { return m.wall })
				b.report.measured(fmt.Sprintf("%s on %s: %s", operator, c.where, stepName), name, middle)
				sums[trial{name, step}] += middle.wall
			}
		}
		for _, sample := range samples[trial{nameRevisor, oneSetting}] {
			count := countWrites(sample)
			deployments, written, others = deployments+len(steps[oneSetting].deployments()), written+count.deployments, others+count.others
		}
	}
	work := c.what + " on " + c.where + ": "
	for step, limit := range c.limits {
		ours := sums[trial{nameRevisor, step}]
		b.report.judgeRatio(work+stepNames[step], ours, limit, nameHelm, sums[trial{nameHelm, step}])
		b.report.judgeRatio(work+stepNames[step], ours, overFloor, nameCheckedFloor, sums[trial{nameCheckedFloor, step}])
	}
	b.report.judge(work+stepNames[oneSetting], "only Deployments are written, each once", written <= deployments && others == 0,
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
				if !yield(name) {
					return
				}
			}
		}
	}
}

func (b *bench) takeTurns(ctx context.Context, on stage, steps []*release) (map[trial][]measurement, error) {
	samples := map[trial][]measurement{}
	for name := range b.turns(b.tools) {
		if err := on(ctx, func(s *site) error {
			return s.withTool(ctx, name, func(t tool) error {
				for step, r := range steps {
					sample, err := s.measureTool(ctx, t, r)
					if err != nil {
						return fmt.Errorf("%s, %s: %w", name, stepNames[step], err)
					}
					samples[trial{name, step}] = append(samples[trial{name, step}], sample)
				}
				return nil
			})
		}); err != nil {
			return nil, err
		}
	}
	return samples, nil
}
