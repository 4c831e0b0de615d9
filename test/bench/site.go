package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/test/cluster"
)

const (
	namespace       = "operators"
	systemNamespace = "revisor-system"
	patience        = 10 * time.Minute

	// The cluster is calm when the API server has used under a tenth of a core for calmPeriod.
	calmPeriod = 300 * time.Millisecond
	calmLimit  = 20 * time.Second
)

// site is a fresh cluster.
type site struct {
	*bench
	cluster *cluster.Cluster
	client  client.WithWatch // its requests stay out of the audit log
}

func (b *bench) onSite(ctx context.Context, work func(*site) error) (err error) {
	s := &site{bench: b}
	if s.cluster, err = cluster.Start(ctx, "config/crd"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.cluster.Stop()) }()
	// The API server delays a create by 2 s if the kind's CRD is younger than that, which would count against Revisor.
	time.Sleep(2 * time.Second)
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), v1.AddToScheme(scheme)); err != nil {
		return err
	}
	config := s.cluster.Config()
	config.WarningHandler = rest.NoWarnings{}
	if s.client, err = client.NewWithWatch(config, client.Options{Scheme: scheme}); err != nil {
		return err
	}
	if err := s.createNamespaces(ctx, namespace, systemNamespace); err != nil {
		return err
	}
	return work(s)
}

func (s *site) createNamespaces(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := s.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); err != nil {
			return err
		}
	}
	return nil
}

// measurement is the cost of one piece of work. All but wall include what follows it, until the cluster is calm again.
type measurement struct {
	start                      time.Time
	wall, clientCPU, serverCPU time.Duration
	// requests are the tool's, without its watches and its lease.
	requests []cluster.Request
}

// writes leaves out Events.
func (m measurement) writes() []cluster.Request {
	return slices.DeleteFunc(slices.Clone(m.requests), func(r cluster.Request) bool { return !r.Writes() || r.Resource == "events" })
}

func (s *site) measure(ctx context.Context, clientCPU func() time.Duration, work func() error) (measurement, error) {
	s.awaitCalm(ctx)
	mark, err := s.cluster.AuditMark()
	if err != nil {
		return measurement{}, err
	}
	clientBefore, serverBefore, start := clientCPU(), cpuOf(s.cluster.APIServerPID()), time.Now()
	if err := work(); err != nil {
		return measurement{}, err
	}
	m := measurement{start: start, wall: time.Since(start)}
	s.awaitCalm(ctx)
	m.clientCPU, m.serverCPU = clientCPU()-clientBefore, cpuOf(s.cluster.APIServerPID())-serverBefore
	m.requests, err = s.cluster.RequestsSince(mark)
	m.requests = slices.DeleteFunc(m.requests, func(r cluster.Request) bool {
		return r.Verb == "watch" || r.Resource == "leases" || r.User != cluster.Controller && r.User != cluster.Administrator
	})
	return m, err
}

// awaitCalm keeps one tool from paying for what another has left the control plane to do.
func (s *site) awaitCalm(ctx context.Context) {
	for start := time.Now(); time.Since(start) < calmLimit && ctx.Err() == nil; {
		before := cpuOf(s.cluster.APIServerPID())
		time.Sleep(calmPeriod)
		if cpuOf(s.cluster.APIServerPID())-before < calmPeriod/10 {
			return
		}
	}
}

// cpuOf returns the CPU time of a process, or 0 if it has ended.
func cpuOf(pid int) time.Duration {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, _ := proc.Stat() // A zero value is the answer then.
	return time.Duration(stat.CPUTime() * float64(time.Second))
}

// awaitAll watches the objects of a list's kind until each of the named ones is done. Polling would disturb the timing.
func awaitAll[T client.Object](ctx context.Context, s *site, kind client.ObjectList, names []string, done func(T) bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	waiting := sets.New(names...)
	observe := func(object runtime.Object) {
		if typed, ok := object.(T); ok && done(typed) {
			waiting.Delete(typed.GetName())
		}
	}
	var selection []client.ListOption
	if len(names) == 1 {
		selection = append(selection, client.MatchingFields{metav1.ObjectNameField: names[0]})
	}
	if err := s.client.List(ctx, kind, selection...); err != nil {
		return err
	}
	if err := meta.EachListItem(kind, func(object runtime.Object) error { observe(object); return nil }); err != nil || len(waiting) == 0 {
		return err
	}
	source := &toolscache.ListWatch{WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		return s.client.Watch(ctx, kind, append(selection, &client.ListOptions{Raw: &options})...)
	}}
	_, err := watchtools.Until(ctx, kind.GetResourceVersion(), source, func(event watch.Event) (bool, error) {
		if event.Type != watch.Deleted {
			observe(event.Object)
		}
		return len(waiting) == 0, nil
	})
	if err != nil {
		return fmt.Errorf("still waiting for %d, %s among them: %w", len(waiting), sets.List(waiting)[0], err)
	}
	return nil
}
