package proxy

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// State is what is known of the cluster's proxy.
type State struct {
	Settings Settings
	// Loaded is false until every source has been read. Until then Settings must not be acted on.
	Loaded bool
	// Frozen, when not empty, says why no running extension's proxy may change.
	Frozen string
}

// Provider holds the current State. It is safe for concurrent use.
type Provider struct {
	mutex     sync.Mutex
	state     State
	listeners []func()
}

// NewProvider returns a Provider that is Loaded with the environment's settings.
func NewProvider(environment Settings) *Provider {
	return &Provider{state: State{Settings: environment, Loaded: true}}
}

// Current returns the latest State.
func (p *Provider) Current() State {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.state
}

// OnChange has listener called after each change of State. It must not block.
func (p *Provider) OnChange(listener func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.listeners = append(p.listeners, listener)
}

// Set replaces the State, and tells the listeners if it differs.
func (p *Provider) Set(state State) {
	p.mutex.Lock()
	changed, listeners := state != p.state, p.listeners
	p.state = state
	p.mutex.Unlock()
	for i := 0; changed && i < len(listeners); i++ {
		listeners[i]()
	}
}

// awaitSettings waits only while the controller starts.
func (p *Provider) awaitSettings(ctx context.Context) (Settings, error) {
	if err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) { return p.Current().Loaded, nil }); err != nil {
		return Settings{}, fmt.Errorf("waiting for the proxy settings to be read: %w", err)
	}
	return p.Current().Settings, nil
}
