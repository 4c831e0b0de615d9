package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/test/forwardproxy"
)

const (
	appVersion     = "1.0.0"
	maxBookkeeping = 10
	driftSamples   = 21
	largeFleetRSS  = 150 * mebibyte
)

type fleetResult struct{ install, proxyChange measurement }

// fleetOf returns apps that each have a bundle of their own. With no proxy settings, only Revisor can take them.
func (b *bench) fleetOf(ctx context.Context, count int, settings *proxy.Settings) ([]*release, error) {
	releases := make([]*release, count)
	for i := range releases {
		name := fmt.Sprintf("app%04d", i)
		files, err := appFiles(name)
		if err != nil {
			return nil, err
		}
		if settings == nil {
			releases[i], err = b.push(ctx, name, appVersion, files)
		} else {
			releases[i], err = b.newRelease(ctx, name, files, "", *settings)
		}
		if err != nil {
			return nil, err
		}
	}
	return releases, nil
}

func (b *bench) reportFleet(count int, tool string, result fleetResult) {
	b.report.measured(fmt.Sprintf("%d apps: install", count), tool, result.install)
	b.report.measured(fmt.Sprintf("%d apps: a proxy change", count), tool, result.proxyChange)
}

// runFleet has Revisor install apps and give them a proxy, and then goes on with more. With no waves there is no policy.
func (b *bench) runFleet(ctx context.Context, count, waves int, more func(*revisor, []*release, fleetResult) error) (result fleetResult, err error) {
	apps, err := b.fleetOf(ctx, count, nil)
	if err != nil {
		return result, err
	}
	forward, err := forwardproxy.Start()
	if err != nil {
		return result, err
	}
	defer forward.Close()
	err = b.onSite(ctx, func(s *site) error {
		if waves > 0 {
			for i, app := range apps {
				app.labels = map[string]string{v1.WaveLabel: strconv.Itoa(i % waves)}
			}
			if err := s.client.Create(ctx, &v1.ClusterRolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: "all"}}); err != nil {
				return err
			}
		}
		return s.withRevisor(ctx, func(r *revisor) (err error) {
			if result.install, err = s.measureTool(ctx, r, apps...); err != nil {
				return err
			}
			if result.proxyChange, err = s.measure(ctx, r.cpu, func() error {
				defer r.profile(ctx)()
				clusterProxy := &v1.ClusterProxy{ObjectMeta: metav1.ObjectMeta{Name: v1.ClusterProxyName}, Spec: v1.ClusterProxySpec{HTTPSProxy: forward.URL()}}
				if err := s.client.Create(ctx, clusterProxy); err != nil {
					return err
				}
				return r.awaitNextRevision(ctx, apps)
			}); err != nil {
				return err
			}
			return more(r, apps, result)
		})
	})
	return result, err
}

func medianOf(results []fleetResult) fleetResult {
	return fleetResult{
		install:     median(results, func(r fleetResult) time.Duration { return r.install.wall }).install,
		proxyChange: median(results, func(r fleetResult) time.Duration { return r.proxyChange.wall }).proxyChange,
	}
}

// smallFleet has tools take turns on the small fleet, each time on a new cluster, and returns their medians.
func (b *bench) smallFleet(ctx context.Context, tools []string) (map[string]fleetResult, error) {
	samples := map[string][]fleetResult{}
	for name := range b.turns(tools) {
		result, err := b.runSmallFleet(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		samples[name] = append(samples[name], result)
	}
	medians := map[string]fleetResult{}
	for _, name := range tools {
		medians[name] = medianOf(samples[name])
		b.reportFleet(b.small, name, medians[name])
	}
	b.fleetTimes = new(medians[nameRevisor])
	return medians, nil
}

func (b *bench) runSmallFleet(ctx context.Context, name string) (result fleetResult, err error) {
	if name == nameRevisor {
		return b.runFleet(ctx, b.small, 0, func(*revisor, []*release, fleetResult) error { return nil })
	}
	plain, err := b.fleetOf(ctx, b.small, &proxy.Settings{})
	if err != nil {
		return result, err
	}
	// These go into manifests only. Nothing connects to them.
	proxied, err := b.fleetOf(ctx, b.small, &proxy.Settings{HTTPSProxy: "http://127.0.0.1:3128", NoProxy: "localhost,127.0.0.1,.svc,.cluster.local,10.96.0.1"})
	if err != nil {
		return result, err
	}
	err = b.onSite(ctx, func(s *site) error {
		return s.withTool(ctx, name, func(t tool) (err error) {
			if result.install, err = s.measureTool(ctx, t, plain...); err == nil {
				result.proxyChange, err = s.measureTool(ctx, t, proxied...)
			}
			return err
		})
	})
	return result, err
}

func (b *bench) compareOnFleet(ctx context.Context) error {
	medians, err := b.smallFleet(ctx, slices.DeleteFunc(slices.Clone(b.tools), func(name string) bool { return name == nameKubectl }))
	if err != nil {
		return err
	}
	ours, helm := medians[nameRevisor], medians[nameHelm]
	work := fmt.Sprintf("%d apps: ", b.small)
	b.report.judgeRatio(work+"install", ours.install.wall, 0.25, nameHelm, helm.install.wall)
	b.report.judgeRatio(work+"a proxy change", ours.proxyChange.wall, 0.1, nameHelm, helm.proxyChange.wall)
	count := countWrites(ours.proxyChange)
	each := func(total int) float64 { return float64(total) / float64(b.small) }
	b.report.judge(work+"a proxy change", fmt.Sprintf("each: 1 write to its Deployment, ≤ %d of bookkeeping", maxBookkeeping),
		count.deployments == b.small && count.others == 0 && each(count.bookkeeping) <= maxBookkeeping,
		"%.1f, and %.1f; %d to other objects", each(count.deployments), each(count.bookkeeping), count.others)
	return nil
}

type writeCount struct{ deployments, bookkeeping, others int }

func countWrites(m measurement) (count writeCount) {
	for _, write := range m.writes() {
		switch {
		case write.Resource == "deployments":
			count.deployments++
		case write.Namespace == systemNamespace || slices.Contains([]string{"clusterextensions", "clusterextensionrevisions", "clusterproxies"}, write.Resource):
			count.bookkeeping++
		default:
			count.others++
		}
	}
	return count
}

func (b *bench) runLargeFleet(ctx context.Context) error {
	if b.fleetTimes == nil {
		if _, err := b.smallFleet(ctx, []string{nameRevisor}); err != nil {
			return err
		}
	}
	small := b.fleetTimes
	work := fmt.Sprintf("%d apps in three waves: ", b.large)
	large, err := b.runFleet(ctx, b.large, 3, func(r *revisor, apps []*release, result fleetResult) error {
		b.reportFleet(b.large, nameRevisor, result)
		if err := r.judgeRSS(ctx, work+"install, then a proxy change", largeFleetRSS); err != nil {
			return err
		}
		if err := r.judgeRest(ctx, work); err != nil {
			return err
		}
		return r.judgeDrift(ctx, work, apps)
	})
	if err != nil {
		return err
	}
	limit, baseline := 12*float64(b.large)/float64(10*b.small), fmt.Sprintf("the time for %d", b.small)
	b.report.judgeRatio(work+"install", large.install.wall, limit, baseline, small.install.wall)
	b.report.judgeRatio(work+"a proxy change", large.proxyChange.wall, limit, baseline, small.proxyChange.wall)
	return nil
}

// judgeRest looks at a controller that has nothing to do, and then at one that is restarted.
func (r *revisor) judgeRest(ctx context.Context, work string) error {
	if err := r.awaitIdle(ctx); err != nil {
		return err
	}
	idle, err := r.measure(ctx, r.cpu, func() error {
		select {
		case <-time.After(r.idle):
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	r.report.measured(work+"idle", nameRevisor, idle)
	r.report.judge(fmt.Sprintf("%sidle for %s", work, r.idle), "no request but watches and the lease", len(idle.requests) == 0, "%d requests", len(idle.requests))

	r.process.Stop()
	restart, err := r.measure(ctx, r.cpu, func() error { return r.start(ctx) })
	if err != nil {
		return err
	}
	r.report.measured(work+"a restart", nameRevisor, restart)
	r.report.judge(work+"a restart", "no writes", len(restart.writes()) == 0, "%d writes", len(restart.writes()))
	return r.judgeRSS(ctx, work+"a restart", largeFleetRSS)
}

func (r *revisor) judgeDrift(ctx context.Context, work string, apps []*release) error {
	var times []time.Duration
	for i := 0; i < len(apps); i += max(1, len(apps)/driftSamples) {
		var victim appsv1.Deployment
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: apps[i].name + "-operator"}, &victim); err != nil {
			return err
		}
		start := time.Now()
		if err := r.client.Delete(ctx, &victim); err != nil {
			return err
		}
		if err := awaitAll(ctx, r.site, &appsv1.DeploymentList{}, []string{victim.Name}, func(d *appsv1.Deployment) bool { return d.UID != victim.UID }); err != nil {
			return err
		}
		times = append(times, time.Since(start))
	}
	middle := median(times, func(d time.Duration) time.Duration { return d })
	r.report.judge(work+"a deleted Deployment", "back in < 1 s at the median", middle < time.Second,
		"%d ms; the slowest of %d took %d ms", middle.Milliseconds(), len(times), slices.Max(times).Milliseconds())
	return nil
}
