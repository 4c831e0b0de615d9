package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/transition"
	"github.com/revisor-k8s/revisor/applier/rollout/write"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// A stand-in is a ReplicaSet that is left of a replaced Deployment, and runs its pods until the successor's are ready.

func replacedBy(set *inventory.Object) inventory.ID {
	return inventory.ID{Kind: kube.Deployment, Namespace: set.Namespace, Name: set.Marks[v1.ReplacedDeploymentAnnotation]}
}

func (p *pass) standIns(deployment inventory.ID) []*inventory.Object {
	return filter(p.inventory.OwnedBy(p.extension.Name, kube.ReplicaSet), func(set *inventory.Object) bool {
		return replacedBy(set) == deployment
	})
}

func isServing(workload *inventory.Object) bool {
	return workload.Replicas.Available > 0 && !workload.Deleting
}

// withNewPods returns an item's Deployment if that has the item's template, though perhaps not all its replicas yet.
func (p *pass) withNewPods(it *item) *inventory.Object {
	object := p.inventory.Get(it.id)
	if object != nil && (object.Digest == it.digest || strings.HasPrefix(object.Digest, transition.InterimDigest)) {
		return object
	}
	return nil
}

// shrinkPredecessors ends as many old pods as a Deployment's strategy allows, and counts those that are left.
func (p *pass) shrinkPredecessors(
	ctx context.Context, it *item, existing *inventory.Object, want *unstructured.Unstructured,
) (r *transition.Replacement, err error) {
	deployment, _ := kube.As[appsv1.Deployment](want) // The API server names what is malformed.
	strategy, r := transition.StrategyOf(deployment.Spec), &transition.Replacement{}
	if existing != nil {
		r.Replicas, r.Available = existing.Replicas.Wanted, existing.Replicas.Available
	}
	followsDropped := strategy.IsExclusive() && p.mode == rollingOut
	if followsDropped && existing == nil {
		if dropped := p.renamedDeployments(ctx); len(dropped) > 0 {
			r.OldPods = strategy.Replicas // There is no room until their ReplicaSets have become stand-ins.
			return r, p.orphan(ctx, it, dropped)
		}
	}
	selector, _ := metav1.LabelSelectorAsSelector(deployment.Spec.Selector)
	sets := filter(p.inventory.OwnedBy(p.extension.Name, kube.ReplicaSet), func(set *inventory.Object) bool {
		former := replacedBy(set)
		adopts := selector == nil || set.Namespace == it.id.Namespace && selector.Matches(labels.Set(set.PodLabels))
		return !adopts && (former == it.id || followsDropped && former.Name != "" && p.wanted.byID[former] == nil)
	})
	slices.SortFunc(sets, func(a, b *inventory.Object) int { return b.Replicas.Available - a.Replicas.Available })
	needed := strategy.OldPodsNeeded(r.Available)
	left := needed
	for _, set := range sets {
		share := min(set.Replicas.Wanted, left)
		left -= share
		r.OldPods += max(set.Replicas.Wanted, set.Replicas.Total)
		switch {
		case set.Deleting:
			r.OldPods++ // It lasts for as long as any pod of its own is ending.
		case needed == 0:
			// One that the guard keeps for what it may own has ended its pods.
			if failure := p.writer.Remove(ctx, p.extension, set, nil); !errors.As(failure, new(write.DataError)) {
				r.OldPods++
				err = errors.Join(err, failure)
			}
		case share < set.Replicas.Wanted:
			request := kube.Write{Extension: p.extension, Object: set.Identity(), OrOwnRights: true}
			patch := map[string]any{"spec": map[string]int{"replicas": share}}
			err = errors.Join(err, p.writer.Patch(ctx, request, set.API, types.MergePatchType, patch))
		}
	}
	return r, err
}

// renamedDeployments returns the Deployments that a new one with an exclusive strategy is taken to follow, since no
// manifest says so: the only one that is dropped, or else those that were exclusive themselves.
func (p *pass) renamedDeployments(ctx context.Context) []*inventory.Object {
	dropped := filter(p.installed.ofKind(kube.Deployment), func(it *item) bool { return p.wanted.byID[it.id] == nil })
	return filter(p.dropped(), func(old *inventory.Object) bool {
		former := p.installed.byID[old.ID]
		return old.Kind == kube.Deployment && (former == nil || len(dropped) == 1 || p.isExclusive(ctx, former))
	})
}

func (e *Engine) isExclusive(ctx context.Context, it *item) bool {
	deployment, err := e.deploymentOf(ctx, it)
	return err == nil && transition.StrategyOf(deployment.Spec).IsExclusive()
}

// orphan deletes the predecessors of an item, and leaves their ReplicaSets as stand-ins.
func (p *pass) orphan(ctx context.Context, it *item, deployments []*inventory.Object) error {
	err := it.refusals.holdsBack()
	for _, old := range filter(deployments, func(old *inventory.Object) bool { return !old.Deleting }) {
		if err == nil {
			err = p.writer.RetainPods(ctx, kube.Write{Extension: p.extension}, old)
		}
		if err == nil {
			err = p.writer.Remove(ctx, p.extension, old, nil)
		}
	}
	return err
}

// restoreStandIn brings the installed revision's pods back, if they are lost before any of the successor's has served.
func (p *pass) restoreStandIn(ctx context.Context, it *item) error {
	successor, former := p.withNewPods(it), p.installed.byID[it.id]
	wantsPods := func(set *inventory.Object) bool { return set.Replicas.Wanted > 0 }
	if successor == nil || former == nil || isServing(successor) || slices.ContainsFunc(p.standIns(it.id), wantsPods) ||
		successor.Replicas.RolledOut || p.installed.has(it) {
		return nil
	}
	manifest, oldErr := p.options.Manifest(ctx, former.entry)
	next, err := p.deploymentOf(ctx, it)
	if err = errors.Join(oldErr, err); err != nil {
		return err
	}
	old, err := kube.As[appsv1.Deployment](manifest)
	set := transition.StandIn(old, next, p.extension.Name)
	if err != nil || set == nil {
		return err
	}
	request := kube.Write{
		Extension: p.extension, Object: kube.IdentityOf(kube.ReplicaSets.Kind, set), OrOwnRights: true,
		Content: former.digest, Quotable: manifest.Object,
	}
	return p.writer.Patch(ctx, request, kube.ReplicaSets, types.ApplyPatchType, set)
}
