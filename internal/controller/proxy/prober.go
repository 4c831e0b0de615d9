package proxy

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/revisor-k8s/revisor/internal/proxy"
)

const (
	firstRetry   = time.Second
	slowestRetry = 10 * time.Second
)

// verdict is how a probe ended.
type verdict struct {
	unverified []string
	err        error
}

// prober probes one candidate in the background until it passes, so that a proxy
// which never answers does not delay the edit that corrects it.
type prober struct {
	lifetime context.Context //nolint:containedctx // A probe outlives the pass that starts it.
	changed  func()
	current  *trial
}

type trial struct {
	settings  proxy.Settings
	endpoints []string
	stop      context.CancelFunc
	latest    atomic.Pointer[verdict]
}

// verdictOn returns the latest verdict on these settings, or nil before the first.
// It abandons the probe of any others.
func (p *prober) verdictOn(settings proxy.Settings, endpoints []string) *verdict {
	if !settings.HasProxy() {
		p.stop()
		return &verdict{}
	}
	if p.current == nil || p.current.settings != settings || !slices.Equal(p.current.endpoints, endpoints) {
		p.stop()
		ctx, stop := context.WithCancel(p.lifetime)
		p.current = &trial{settings: settings, endpoints: endpoints, stop: stop}
		go p.current.run(ctx, p.changed)
	}
	return p.current.latest.Load()
}

func (p *prober) stop() {
	if p.current != nil {
		p.current.stop()
		p.current = nil
	}
}

func (t *trial) run(ctx context.Context, changed func()) {
	for delay := firstRetry; ; delay = min(2*delay, slowestRetry) {
		unverified, err := probe(ctx, t.settings, t.endpoints, defaultProbeTiming)
		if ctx.Err() != nil {
			return
		}
		previous := t.latest.Swap(&verdict{unverified: unverified, err: err})
		if err == nil {
			changed()
			return
		}
		if previous == nil || previous.err.Error() != err.Error() {
			changed()
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return
		}
	}
}
