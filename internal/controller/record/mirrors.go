package record

import (
	"context"
	"fmt"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/revisor-k8s/revisor/internal/registry"
)

const (
	// mirrorsInterval is how often the rules are read. A file has no watch.
	mirrorsInterval = 5 * time.Second
	// mirrorsSettle is how long new rules must last. Half of an edit must not restart every operator.
	mirrorsSettle = 500 * time.Millisecond
)

// liveMirrors holds the rules by which images are rewritten: the last that could be read.
type liveMirrors struct {
	read    func(context.Context) (registry.Mirrors, error)
	changed func()

	mutex sync.Mutex
	rules *registry.Mirrors
}

// Rewrites returns the rules of --rewrite-images that are in effect.
func (r *Reconciler) Rewrites(ctx context.Context) (*registry.Mirrors, error) {
	return r.mirrors.current(ctx)
}

// current fails only until the rules have been read once. To render without them would undo their rewrites.
func (m *liveMirrors) current(ctx context.Context) (*registry.Mirrors, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.rules == nil {
		rules, err := m.read(ctx)
		if err != nil {
			return nil, fmt.Errorf("reading the mirrors for --rewrite-images: %w", err)
		}
		m.rules = &rules
	}
	return m.rules, nil
}

// follow calls changed after each change of the rules, until ctx ends.
func (m *liveMirrors) follow(ctx context.Context) error {
	var seen string
	for delay := mirrorsInterval; ; {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil
		}
		delay = mirrorsInterval
		known, err := m.current(ctx)
		if err != nil {
			continue // The passes report it.
		}
		fresh, err := m.read(ctx)
		previous := seen
		seen = fresh.Hash()
		switch {
		case err != nil:
			seen = err.Error()
			if seen != previous {
				log.FromContext(ctx).Error(err, "Images are rewritten by the last mirrors that could be read")
			}
		case seen == known.Hash():
		case seen != previous:
			delay = mirrorsSettle
		default:
			m.mutex.Lock()
			m.rules = &fresh
			m.mutex.Unlock()
			m.changed()
		}
	}
}
