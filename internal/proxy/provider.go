package proxy

import (
	"context"
	"fmt"
	"sync"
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
	changed   chan struct{} // closed and replaced at each change
	listeners []func()
}

// NewProvider returns a Provider that is Loaded with the environment's settings.
func NewProvider(environment Settings) *Provider {
	return &Provider{state: State{Settings: environment, Loaded: true}, changed: make(chan struct{})}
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
	if state == p.state {
		p.mutex.Unlock()
		return
	}
	p.state = state
	close(p.changed)
	p.changed = make(chan struct{})
	listeners := p.listeners
	p.mutex.Unlock()

	for _, listener := range listeners {
		listener()
	}
}

func (p *Provider) awaitSettings(ctx context.Context) (Settings, error) {
	for {
		p.mutex.Lock()
		state, changed := p.state, p.changed
		p.mutex.Unlock()
		if state.Loaded {
			return state.Settings, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Settings{}, fmt.Errorf("waiting for the proxy settings to be read: %w", ctx.Err())
		}
	}
}
