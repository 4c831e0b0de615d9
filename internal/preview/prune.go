package preview

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/deps"
	"github.com/revisor-k8s/revisor/internal/policy"
)

// Pruned returns an item for each object of Revisor's kinds that has the selector's labels and no manifest.
func Pruned(ctx context.Context, env Env, items []*Item, selector labels.Selector) (pruned []*Item, _ error) {
	if slices.ContainsFunc(items, func(item *Item) bool { return item.Error != "" }) {
		return nil, errors.New("a manifest that cannot be read would count as deleted")
	}
	for _, kind := range slices.Sorted(maps.Keys(plannedResources)) {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(v1.GroupVersion.WithKind(kind + "List"))
		if err := env.Cluster.List(ctx, &list, client.MatchingLabelsSelector{Selector: selector}); err != nil {
			return nil, err
		}
		for _, live := range list.Items {
			isKept := func(item *Item) bool { return item.Kind == kind && item.Name == live.GetName() }
			if live.GetDeletionTimestamp() != nil || slices.ContainsFunc(items, isKept) {
				continue
			}
			item := &Item{Kind: kind, Name: live.GetName(), Deleted: true, Changed: true, content: &live}
			var err error
			if item.live, err = env.typed(&live); err != nil {
				return nil, err
			}
			item.applied, item.Notes = item.live, sparedBy(&live)
			pruned = append(pruned, item)
		}
	}
	return pruned, nil
}

// sparedBy names the GitOps tools that have been told to leave an object.
func sparedBy(live *unstructured.Unstructured) (notes []string) {
	marks := labels.Merge(live.GetLabels(), live.GetAnnotations())
	if marks["kustomize.toolkit.fluxcd.io/prune"] == "disabled" {
		notes = append(notes, "Flux would leave it, since it has prune: disabled")
	}
	if strings.Contains(marks["argocd.argoproj.io/sync-options"], "Prune=false") {
		notes = append(notes, "Argo CD would leave it, since it has Prune=false")
	}
	return notes
}

// planDeletion says what goes with an object, and has the other items meet the cluster without it.
func (p *planner) planDeletion(ctx context.Context, item *Item) error {
	switch live := item.live.(type) {
	case *v1.ClusterExtension:
		history, err := p.Cluster.Revisions(ctx, live)
		if err != nil {
			return err
		}
		teardown, err := Uninstall(ctx, p.Env, live, history.Running())
		if !live.Spec.Uninstall.Orphan {
			losses := deps.Warnings(deps.Losses(ctx, p.Cluster, live.Name, history.Running(), nil))
			teardown.Warnings = append(losses, teardown.Warnings...)
		}
		item.Uninstall = &teardown
		return err
	case *v1.ClusterCatalog:
		before := p.Env
		all, err := p.Catalogs()
		if err != nil {
			return err
		}
		all = slices.DeleteFunc(slices.Clone(all), func(l catalog.Listed) bool { return l.Name == live.Name })
		p.Catalogs = func() ([]catalog.Listed, error) { return all, nil }
		return p.planCatalog(item, before)
	case *v1.ClusterRolloutPolicy:
		all, err := p.Policies()
		if err != nil {
			return err
		}
		all = slices.DeleteFunc(slices.Clone(all), func(other policy.Policy) bool { return other.Name == live.Name })
		p.Policies = func() ([]policy.Policy, error) { return all, nil }
		gone := policy.Read([]v1.ClusterRolloutPolicy{*live})[0]
		return p.addEffects(item, func(state subject) string {
			if gone.Selects(state.extension) {
				return "is no longer held by this policy's windows, waves and freezes"
			}
			return ""
		})
	case *v1.ClusterProxy:
		item.Notes = append(item.Notes, "operators restart with the proxy of the next source, or with none")
		return nil
	}
	return fmt.Errorf("a %s cannot be pruned", item.Kind)
}
