// Package rollout makes a cluster match a revision, phase by phase.
//
// Objects belong to an extension, not to a revision: each carries the owner labels and the digest
// of its manifest, and nothing that changes with the revision. So only what differs is written.
// No call sleeps or polls. Each does what can be done now and reports; watches say when to call again.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/write"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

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
	// Checkers add to the checks, and the Preparer has the last word before each update.
	Checkers []Checker
	Preparer Preparer
	// RecordHooks writes the progress of the hooks into an extension's status, in the cluster and in memory.
	RecordHooks func(context.Context, *v1.ClusterExtension, *v1.HookProgress) error
	// MayDelete returns the first of some objects that a hook's pods have the right to delete, or nil.
	MayDelete func(
		ctx context.Context, hook *unstructured.Unstructured, hooks []*unstructured.Unstructured, objects []guard.Object,
	) (*guard.Object, error)
	// Confined keeps an uninstall from going on with Config's own rights where the service account's end.
	Confined bool
	// Writer, if set, is shared with whatever else writes to the objects, so that its troubles show in a Report.
	Writer *kube.Writer
	// Proposals, if set, are shared with the previews of other extensions that are applied at the same time.
	Proposals *Proposals
}

// Engine rolls out revisions. Calls for one extension must not overlap, but for checks, which may run at any time.
type Engine struct {
	options   Options
	lifetime  context.Context //nolint:containedctx // A write may outlast the pass that starts it.
	inventory *inventory.Inventory
	writer    *write.Writer
	guard     *guard.Guard
	// onlyReads leaves out the dry runs, and each check that needs what its user may not read.
	onlyReads bool
	// memories holds a *memory for each extension.
	memories sync.Map
}

// memory saves requests. Losing it costs only those.
type memory struct {
	sets map[revisionKey]*objectSet
	// owners is what an uninstall has found.
	owners guard.Owners
}

// New returns an Engine whose watches last as long as ctx. They begin with Start, or else on first use.
func New(ctx context.Context, options Options) (*Engine, error) {
	options.Writer = cmp.Or(options.Writer, &kube.Writer{})
	options.Proposals = cmp.Or(options.Proposals, NewProposals(proposalLasts))
	clients, err := kube.NewClients(options.Config, options.Writer)
	if err != nil {
		return nil, fmt.Errorf("building the rollout engine's clients: %w", err)
	}
	e := &Engine{options: options, lifetime: ctx}
	e.inventory, e.guard = inventory.New(ctx, clients, options.Wake), &guard.Guard{Clients: clients}
	e.writer = &write.Writer{Inventory: e.inventory, Guard: e.guard, Complete: options.Complete}
	return e, nil
}

// Start opens the watches, so that the first rollout need not wait for them. After an error, those that it
// could open work, and it should be called again: what an upgrade drops is pruned only once its kind is watched.
func (e *Engine) Start(ctx context.Context) error {
	unread, err := e.inventory.Survey(ctx)
	if len(unread) > 0 {
		return errors.New(unread[0].String())
	}
	return err
}

// Forget frees what is remembered about an extension that is gone.
func (e *Engine) Forget(extension string) {
	e.inventory.Forget(extension)
	e.options.Writer.Forget(extension)
	e.keepSets(extension)
	e.memories.Delete(extension)
}

func (e *Engine) memoryOf(extension string) *memory {
	known, _ := e.memories.LoadOrStore(extension, &memory{sets: map[revisionKey]*objectSet{}})
	return known.(*memory) //nolint:forcetypeassert // Nothing else is stored.
}

// Workloads returns the stamps on an extension's objects, and the manifest digest of each of its workloads.
func (e *Engine) Workloads(
	ctx context.Context, extension *v1.ClusterExtension,
) (digests map[v1.ObjectIdentity]string, stamps []string, err error) {
	err = e.inventory.Begin(ctx)
	digests = map[v1.ObjectIdentity]string{}
	for _, object := range e.inventory.OwnedBy(extension.Name) {
		if !isInUse(object) {
			continue
		}
		if showsOperator(object) {
			digests[object.Identity()] = object.Digest
		}
		// Anybody may have written what is in another namespace.
		if object.Stamp != "" && (object.Namespace == "" || object.Namespace == extension.Spec.Namespace) {
			stamps = append(stamps, object.Stamp)
		}
	}
	return digests, stamps, err
}

func isInUse(object *inventory.Object) bool {
	return !object.Deleting && !object.IsHook() && object.Digest != "" && object.Digest != inventory.ReleasedDigest
}

// showsOperator is true for a workload. Without one nothing runs, and the other objects are data that an uninstall has
// kept. But a chart may have none, so each of its objects that is no data counts as one.
func showsOperator(object *inventory.Object) bool {
	return isInUse(object) && (object.IsWorkload() || !revision.TraitsOf(object.Kind).HoldsData && object.IsOfManifests())
}
