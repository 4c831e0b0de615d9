// Package rollout makes a cluster match a revision, phase by phase.
//
// Objects belong to an extension, not to a revision: each carries the owner labels and the digest
// of its manifest, and nothing that changes with the revision. So only what differs is written.
// No call sleeps or polls. Each does what can be done now and reports; watches say when to call again.
package rollout

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// concurrentObjects bounds the requests that one extension has under way.
const concurrentObjects = 8

// Options configure an Engine.
type Options struct {
	// Config reaches the API server. Writes impersonate an extension's service account, if it has one.
	Config *rest.Config
	// Manifest returns the object of a phase's entry. The Engine may change it.
	Manifest func(context.Context, v1.PhaseObject) (*unstructured.Unstructured, error)
	// Complete, if set, may add to a manifest that is about to be written what another controller would
	// otherwise write just after. Those fields are not watched for drift.
	Complete func(context.Context, *unstructured.Unstructured) error
	// ExtensionExists tells whether another extension's owner labels still count.
	ExtensionExists func(ctx context.Context, name string) (bool, error)
	// Wake is called when something that an extension depends on has changed. It must not block.
	Wake func(extension string)
	// Guards add to the checks.
	Guards []Guard
}

// Engine rolls out revisions. Calls for different extensions may overlap; calls for one must not.
type Engine struct {
	options   Options
	clients   *clients
	inventory *inventory
	kinds     *kinds

	// converting is held while a large CRD exists as Go types, which take ten times its size.
	converting sync.Mutex

	mu sync.Mutex
	// plans are kept by extension to save requests. Losing them costs only those.
	plans map[string]map[planKey]*plan
}

// New returns an Engine whose watches last as long as ctx. They begin with Start, or else on first use.
func New(ctx context.Context, options Options) (*Engine, error) {
	clients, err := newClients(options.Config)
	if err != nil {
		return nil, fmt.Errorf("building the rollout engine's clients: %w", err)
	}
	inventory := newInventory(options.Wake)
	return &Engine{
		options: options, clients: clients, inventory: inventory,
		kinds: newKinds(ctx, clients, inventory, options.Wake), plans: map[string]map[planKey]*plan{},
	}, nil
}

// Start opens the watches, so that the first rollout need not wait for them. If it fails, the first use tries again.
func (e *Engine) Start(ctx context.Context) error { return e.kinds.survey(ctx) }

// Forget frees what is remembered about an extension that is gone.
func (e *Engine) Forget(extension string) {
	e.kinds.stopWaiting(extension)
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.plans, extension)
}

func (e *Engine) plansOf(extension string) map[planKey]*plan {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.plans[extension] == nil {
		e.plans[extension] = map[planKey]*plan{}
	}
	return e.plans[extension]
}

// concurrently calls do for each index below count, and waits for all.
func concurrently(count int, do func(i int)) {
	if count == 1 {
		do(0)
		return
	}
	var group sync.WaitGroup
	slots := make(chan struct{}, concurrentObjects)
	for i := range count {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			do(i)
		})
	}
	group.Wait()
}
