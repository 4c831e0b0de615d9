package preview

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/internal/policy"
	"github.com/revisor-k8s/revisor/internal/secret"
)

const concurrentPlans = 4

// Item is the output of plan for one manifest, or for a file that cannot be read.
type Item struct {
	Kind string `json:"kind,omitempty"`
	Name string `json:"name,omitempty"`
	File string `json:"file,omitempty"`
	// Error is why the item has no plan.
	Error string `json:"error,omitempty"`
	New   bool   `json:"new,omitempty"`
	// Deleted is true for an object that has no manifest, under --prune. Uninstall is what goes with an extension.
	Deleted   bool      `json:"deleted,omitempty"`
	Uninstall *Teardown `json:"uninstall,omitempty"`
	Changed   bool      `json:"changed"`
	// Spec is how the object itself changes.
	Spec []diff.FieldChange `json:"spec,omitempty"`
	// Effects are what another kind does to the extensions.
	Effects []Effect `json:"effects,omitempty"`
	Notes   []string `json:"notes,omitempty"`

	// Result is nil for another kind than an extension.
	*Result `json:",inline"`

	// Offline is true if the API server could not be asked to validate the manifest.
	Offline bool `json:"-"`

	content *unstructured.Unstructured
	// live is the object in the cluster, or the zero one of its kind. applied is what it would become.
	live, applied client.Object
}

// Effect is what becomes of one extension.
type Effect struct {
	Extension string `json:"extension"`
	Message   string `json:"message"`
}

type planner struct {
	// Env comes to have the manifests' catalogs, policies, proxy and extensions in it.
	Env
	fleet func() ([]subject, error)
	// inForce returns the policies as the cluster has them now.
	inForce func() ([]policy.Policy, error)
}

// Plan fills in what each item would do. It takes the extensions last, so that they meet the other manifests as applied.
func Plan(ctx context.Context, env Env, items []*Item) {
	p := &planner{Env: env, fleet: sync.OnceValues(func() ([]subject, error) { return env.fleetWith(ctx, items) })}
	p.inForce = env.Policies
	p.proposals = rollout.NewProposals(time.Hour)
	const manifests, deletions = "", "deletions"
	each := func(kind string, limit int, step func(context.Context, *Item) error) {
		var group errgroup.Group
		group.SetLimit(limit)
		for _, item := range items {
			if item.Error != "" || item.Deleted != (kind == deletions) || !item.Deleted && kind != manifests && item.Kind != kind {
				continue
			}
			group.Go(func() error {
				if err := step(ctx, item); err != nil {
					item.Error = secret.Redact(err.Error(), secret.Values(item.content.Object)...)
				}
				return nil
			})
		}
		_ = group.Wait() // Each item has its own error.
	}
	each(manifests, concurrentPlans, env.admit)
	p.planned = plannedExtensions(items)
	each(v1.ClusterCatalogKind, 1, p.addCatalog)
	each(v1.ClusterCatalogKind, 1, func(_ context.Context, item *Item) error { return p.planCatalog(item, env) })
	each(deletions, 1, p.planDeletion)
	each(v1.ClusterRolloutPolicyKind, 1, p.planPolicy)
	each(clusterProxyKind, 1, p.planProxy)
	each(v1.ClusterExtensionKind, 1, p.addExtension)
	each(v1.ClusterExtensionKind, concurrentPlans, p.planExtension)
	if p.proposals.Exist() {
		// A shared ClusterRole changes once all ask for the same, and the first could not know what the last asks for.
		each(v1.ClusterExtensionKind, concurrentPlans, p.planExtension)
	}
	findCollisions(items)
}

func (p *planner) addExtension(_ context.Context, item *Item) error {
	if _, applied := sides[v1.ClusterExtension](item); item.Changed && !applied.Spec.Rollout.Paused {
		p.alongside = append(p.alongside, *applied)
	}
	return nil
}

func (p *planner) planExtension(ctx context.Context, item *Item) error {
	_, applied := sides[v1.ClusterExtension](item)
	result, err := Run(ctx, p.Env, applied)
	if err == nil {
		item.Result, item.Changed = &result, item.Changed || result.Changed
		result.warn(p.applyWarnings(item)...)
	}
	return err
}

// neverCollide are borrowed, or take another name.
var neverCollide = []string{"Namespace", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"}

// findCollisions finds those between the manifests, of which the cluster knows nothing yet.
func findCollisions(items []*Item) {
	first := map[v1.ObjectIdentity]string{}
	for _, item := range items {
		if item.Result == nil {
			continue
		}
		for _, object := range item.Objects {
			id := object.Identity()
			if object.Action != diff.Added || slices.Contains(neverCollide, id.Kind) {
				continue
			}
			switch other, taken := first[id]; {
			case !taken:
				first[id] = item.Name
			case id.Kind == "ClusterRole":
				item.warn(fmt.Sprintf("extension %q adds %s too; they share it if their rules are the same", other, id))
			default:
				item.Faults = append(item.Faults,
					fmt.Sprintf("extension %q adds %s too, and only one of them can have it", other, id))
			}
		}
	}
}
