package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
	"github.com/revisor-k8s/revisor/test/cluster"
	"github.com/revisor-k8s/revisor/test/deployed"
	"github.com/revisor-k8s/revisor/test/process"
)

// revisor is a running controller, as a tool.
type revisor struct {
	*site
	process           *process.Process
	metrics, profiler string
	// extensions is each one as it was last sent, and revisions the number that it should reach.
	extensions, revisions sync.Map
}

// withRevisor runs work beside a controller that has become idle.
func (s *site) withRevisor(ctx context.Context, work func(*revisor) error) error {
	r := &revisor{site: s}
	err := r.start(ctx)
	if err == nil {
		err = work(r)
	}
	if r.process != nil {
		if err != nil {
			err = fmt.Errorf("%w\nThe end of the controller's log:\n%s", err, r.process.Tail(10))
		}
		r.process.Stop()
	}
	return err
}

func (r *revisor) start(ctx context.Context) error {
	var metricsErr, profilerErr error
	r.metrics, metricsErr = process.FreeAddress()
	r.profiler, profilerErr = process.FreeAddress()
	home, err := os.MkdirTemp(r.dir, "controller-")
	if err := errors.Join(metricsErr, profilerErr, err); err != nil {
		return err
	}
	cmd := exec.Command(r.binary, "controller", "--kubeconfig="+r.cluster.Kubeconfig(cluster.Controller), "--leader-elect",
		"--health-probe-bind-address=0",
		"--metrics-bind-address="+r.metrics, "--metrics-secure=false", "--pprof-bind-address="+r.profiler)
	cmd.Env = slices.Concat(process.Environment(), deployed.Environment(), []string{"HOME=" + home})
	if r.process, err = process.Start(cmd, filepath.Join(home, "log")); err != nil {
		return err
	}
	return r.awaitIdle(ctx)
}

func (r *revisor) restart(ctx context.Context) error {
	r.process.Stop()
	return r.start(ctx)
}

// awaitIdle waits until the controller has done some work, and then none for a moment.
func (r *revisor) awaitIdle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var before float64
	return r.process.Await(ctx, func() error {
		time.Sleep(calmPeriod)
		metrics, err := r.scrape(ctx)
		reconciles := metrics["controller_runtime_reconcile_total"]
		busy := reconciles == 0 || reconciles != before || metrics["workqueue_depth"]+metrics["controller_runtime_active_workers"] > 0
		if before = reconciles; err == nil && busy {
			return errors.New("it is still busy")
		}
		return err
	})
}

// scrape returns each counter and gauge, summed over its labels.
func (r *revisor) scrape(ctx context.Context) (map[string]float64, error) {
	page, err := fetch(ctx, http.DefaultClient, "http://"+r.metrics+"/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(string(page)))
	sums := map[string]float64{}
	for name, family := range families {
		for _, series := range family.GetMetric() {
			sums[name] += series.GetCounter().GetValue() + series.GetGauge().GetValue()
		}
	}
	return sums, err
}

func fetch(ctx context.Context, with *http.Client, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := with.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

func (r *revisor) cpu() time.Duration { return cpuOf(r.process.PID()) }

// liveHeap collects garbage twice, since the first time leaves the pools.
func (r *revisor) liveHeap(ctx context.Context) (float64, error) {
	for range 2 {
		profile, err := fetch(ctx, http.DefaultClient, "http://"+r.profiler+"/debug/pprof/heap?gc=1")
		if err != nil {
			return 0, err
		}
		r.save("heap", profile)
	}
	metrics, err := r.scrape(ctx)
	return metrics["go_gc_heap_live_bytes"], err
}

func (r *revisor) deploy(ctx context.Context, releases ...*release) error {
	defer r.profile(ctx)()
	if err := inParallel(ctx, atOnce, releases, r.edit); err != nil {
		return err
	}
	return r.awaitNextRevision(ctx, releases)
}

func (r *revisor) edit(ctx context.Context, next *release) error {
	extension := &v1.ClusterExtension{ObjectMeta: metav1.ObjectMeta{Name: next.name, Labels: next.labels}, Spec: v1.ClusterExtensionSpec{
		Namespace: next.namespace, Source: next.source,
	}}
	if next.config != "" {
		extension.Spec.Config = &v1.ExtensionConfig{ConfigType: v1.ConfigTypeInline, Inline: &apiextensionsv1.JSON{Raw: []byte(next.config)}}
	}
	if previous, exists := r.extensions.Swap(next.name, extension.DeepCopy()); exists {
		return r.client.Patch(ctx, extension, client.MergeFrom(previous.(client.Object)))
	}
	return r.client.Create(ctx, extension)
}

// awaitNextRevision waits until each extension is Available with one more revision than before, and no other one live.
func (r *revisor) awaitNextRevision(ctx context.Context, releases []*release) error {
	var names []string
	wanted := map[string]string{}
	for _, release := range releases {
		stored, _ := r.revisions.Load(release.name)
		number, _ := stored.(int64)
		r.revisions.Store(release.name, number+1)
		names, wanted[release.name] = append(names, release.name), revision.Name(release.name, number+1)
	}
	return awaitAll(ctx, r.site, &v1.ClusterExtensionList{}, names, func(e *v1.ClusterExtension) bool {
		active, progressing := e.Status.ActiveRevisions, meta.FindStatusCondition(e.Status.Conditions, v1.TypeProgressing)
		return len(active) == 1 && active[0].Name == wanted[e.Name] && meta.IsStatusConditionTrue(e.Status.Conditions, v1.TypeAvailable) &&
			progressing.Reason == v1.ReasonSucceeded && progressing.ObservedGeneration == e.Generation
	})
}

// profile records CPU profiles of the controller and the API server, two seconds to a file, until its result is called.
func (r *revisor) profile(ctx context.Context) (stop func()) {
	if r.profiles == "" {
		return func() {}
	}
	config := r.cluster.Config()
	apiServer, err := rest.HTTPClientFor(config)
	if err != nil {
		fmt.Fprintln(os.Stderr, "no profiles:", err)
		return func() {}
	}
	wanted, stop := context.WithCancel(ctx)
	record := func(name string, with *http.Client, server string) {
		for wanted.Err() == nil {
			// This fails while the last file of the previous work is still being recorded.
			if profile, err := fetch(ctx, with, server+"/debug/pprof/profile?seconds=2"); err != nil {
				time.Sleep(calmPeriod)
			} else {
				r.save(name, profile)
			}
		}
	}
	go record("controller", http.DefaultClient, "http://"+r.profiler)
	go record("apiserver", apiServer, config.Host)
	return stop
}

func (r *revisor) save(name string, profile []byte) {
	if r.profiles == "" {
		return
	}
	file := filepath.Join(r.profiles, fmt.Sprintf("%s-%d.pprof", name, time.Now().UnixMilli()))
	if err := errors.Join(os.MkdirAll(r.profiles, 0o750), os.WriteFile(file, profile, 0o600)); err != nil {
		fmt.Fprintln(os.Stderr, "a profile is lost:", err)
	}
}

func (r *revisor) judgeRSS(ctx context.Context, work string, limit int64) error {
	peak, err := r.process.PeakRSS()
	if err != nil {
		return err
	}
	heap, err := r.liveHeap(ctx)
	r.report.judge(work, fmt.Sprintf("peak RSS ≤ %d MiB", limit/mebibyte), peak <= limit,
		"%d MiB; live heap at the end %.0f MiB", peak/mebibyte, heap/mebibyte)
	return err
}
