// Package rollout makes a cluster match a revision, phase by phase.
//
// Objects belong to an extension, not to a revision: each carries the owner labels and the digest
// of its manifest, and nothing that changes with the revision. So only what differs is written.
// No call sleeps or polls. Each does what can be done now and reports; watches say when to call again.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/kube"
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
	// Checkers add to the checks.
	Checkers []Checker
	// Confined keeps an uninstall from going on with Config's own rights where the service account's end.
	Confined bool
	// Writer, if set, is shared with whatever else writes to the objects, so that its troubles show in a Report.
	Writer *Writer
}

// Writer makes every write to an extension's objects. Its zero value is ready for use.
type Writer = kube.Writer

// Engine rolls out revisions. Calls for one extension must not overlap, but for checks, which may run at any time.
type Engine struct {
	options   Options
	clients   *clients
	inventory *inventory
	kinds     *kinds
	guard     *guard.Guard
	// onlyReads leaves out the dry runs.
	onlyReads bool

	mu sync.Mutex
	// plans are kept by extension to save requests. Losing them costs only those.
	plans map[string]map[planKey]*plan
	// owners is what the uninstall of each extension has found.
	owners map[string]*guard.Owners
}

// New returns an Engine whose watches last as long as ctx. They begin with Start, or else on first use.
func New(ctx context.Context, options Options) (*Engine, error) {
	clients, err := newClients(options.Config)
	if err != nil {
		return nil, fmt.Errorf("building the rollout engine's clients: %w", err)
	}
	if options.Writer == nil {
		options.Writer = &Writer{}
	}
	dataGuard, err := guard.New(options.Config, options.Writer)
	if err != nil {
		return nil, fmt.Errorf("building the guard's clients: %w", err)
	}
	inventory := newInventory(options.Wake)
	return &Engine{
		options: options, clients: clients, inventory: inventory, guard: dataGuard, owners: map[string]*guard.Owners{},
		kinds: newKinds(ctx, clients, inventory, options.Wake), plans: map[string]map[planKey]*plan{},
	}, nil
}

// Start opens the watches, so that the first rollout need not wait for them. After an error, those that it
// could open work, and it should be called again: what an upgrade drops is pruned only once its kind is watched.
func (e *Engine) Start(ctx context.Context) error {
	unread, err := e.kinds.survey(ctx)
	if len(unread) > 0 {
		return errors.New(unread[0].String())
	}
	return err
}

// Forget frees what is remembered about an extension that is gone.
func (e *Engine) Forget(extension string) {
	e.kinds.stopWaiting(extension)
	e.options.Writer.Forget(extension)
	e.keepPlans(extension)
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.plans, extension)
	delete(e.owners, extension)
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
	var group errgroup.Group
	group.SetLimit(concurrentObjects)
	for i := range count {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait() // None fails.
}
