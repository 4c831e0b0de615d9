package controller

import (
	"context"
	"errors"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationapply "k8s.io/client-go/applyconfigurations/coordination/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/settings"
)

const (
	// settingsInterval is how often the mirrors are looked at. A file has no watch.
	settingsInterval = time.Second
	// firstPublication is how long readiness waits for the settings and the Lease.
	firstPublication = 5 * time.Second
	// leaseSeconds is the same as under leader election.
	leaseSeconds  = 15
	renewInterval = 5 * time.Second

	publisherName = client.FieldOwner("revisor")
)

// publisher tells the commands of the controller's settings, and that it runs.
type publisher struct {
	options  Options
	client   client.Client
	proxies  *proxy.Provider
	rewrites func(context.Context) (*registry.Mirrors, error)

	// mirrors are the last that could be read from --registries-conf.
	mirrors registry.Mirrors
	// written is what the ConfigMap is known to hold.
	written               string
	published, holdsLease atomic.Bool
}

func (p *publisher) setup(mgr manager.Manager) error {
	watcher, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	err = mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return p.keepPublished(ctx, watcher) }))
	if p.options.LeaderElect {
		return err
	}
	started := time.Now()
	isReady := func(*http.Request) error {
		if p.published.Load() && p.holdsLease.Load() || time.Since(started) > firstPublication {
			return nil
		}
		return errors.New("still publishing the settings")
	}
	return errors.Join(err, mgr.Add(manager.RunnableFunc(p.holdLease)), mgr.AddReadyzCheck("settings", isReady))
}

func (p *publisher) keepPublished(ctx context.Context, watcher metadata.Interface) error {
	changed := make(chan struct{}, 1)
	notify := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	p.proxies.OnChange(notify)
	configMaps := corev1.SchemeGroupVersion.WithResource("configmaps")
	kube.Watch(ctx, watcher, configMaps, p.options.SystemNamespace, "metadata.name="+settings.ConfigMap, notify)
	var retry queue.Retry
	for {
		delay := settingsInterval
		if err := p.publish(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot publish the settings for previews")
			delay = retry.Next()
		} else {
			retry = queue.Retry{}
		}
		select {
		case <-changed:
			p.written = ""
		case <-time.After(delay):
		case <-ctx.Done():
			return nil
		}
	}
}

// publish makes no request while nothing has changed.
func (p *publisher) publish(ctx context.Context) error {
	current, err := p.current(ctx)
	if err != nil || !current.Proxy.Loaded {
		return err
	}
	text, err := current.Encode()
	if err != nil || text == p.written {
		return err
	}
	if err := settings.Announce(ctx, p.client, p.options.SystemNamespace); err != nil {
		return err
	}
	var live corev1.ConfigMap
	err = p.client.Get(ctx, client.ObjectKey{Namespace: p.options.SystemNamespace, Name: settings.ConfigMap}, &live)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if live.Data[settings.Key] != text {
		wanted := coreapply.ConfigMap(settings.ConfigMap, p.options.SystemNamespace)
		wanted.WithData(map[string]string{settings.Key: text})
		if err := p.client.Apply(ctx, wanted, publisherName, client.ForceOwnership); err != nil {
			return err
		}
	}
	p.written = text
	p.published.Store(true)
	return nil
}

func (p *publisher) current(ctx context.Context) (current settings.Controller, err error) {
	registries := p.options.Registries
	// The pulls report a file that cannot be read.
	if mirrors, err := registry.ReadMirrors(registries.RegistriesConf); err == nil {
		p.mirrors = mirrors
	}
	current = settings.Controller{
		OLMNamespace: p.options.OLMNamespace, Renderer: render.Version, CertProvider: p.options.CertProvider,
		Helm: p.options.Applier == Helm, Proxy: p.proxies.Current(),
		Mirrors: p.mirrors, Verifies: registries.SignaturePolicy != "",
	}
	current.Proxy.Settings = current.Proxy.Settings.WithHostRoots()
	if registries.RewriteImages {
		current.Rewrites, err = p.rewrites(ctx)
	}
	return current, err
}

// holdLease renews the Lease that leader election would, and gives it up at the end.
func (p *publisher) holdLease(ctx context.Context) error {
	host, _ := os.Hostname() // It only helps a reader to find the process.
	renew := func(ctx context.Context, holder string) {
		ctx, cancel := context.WithTimeout(ctx, renewInterval)
		defer cancel()
		spec := coordinationapply.LeaseSpec().
			WithHolderIdentity(holder).WithLeaseDurationSeconds(leaseSeconds).WithRenewTime(metav1.NowMicro())
		lease := coordinationapply.Lease(settings.Lease, p.options.SystemNamespace).WithSpec(spec)
		err := p.client.Apply(ctx, lease, publisherName, client.ForceOwnership)
		if err != nil && !errors.Is(err, context.Canceled) {
			log.FromContext(ctx).Error(err, "Cannot write the Lease by which commands tell that a controller runs")
		}
		p.holdsLease.Store(err == nil)
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) { renew(ctx, host+"_unelected") }, renewInterval)
	renew(context.WithoutCancel(ctx), "")
	return nil
}
