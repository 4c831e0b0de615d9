package olmv0

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
)

// OLMv0 upgrades no operator to a version that breaks the needs of another in its namespace. It forgets the needs of
// one that moves, so the move sets what those held back to Manual, and an undo lifts that.

// beyondEveryRange stands for the releases that no catalog has yet.
var beyondEveryRange = catalog.Version{Version: semver.Version{Major: 1 << 60}}

// restrain finds the Subscriptions that the operator's needs hold back.
func (d *draft) restrain(ctx context.Context) error {
	own, all := d.member(), d.cluster.operators()
	if len(own.Bundle.Requires) == 0 {
		return nil
	}
	now := catalog.Cluster{Serves: func(catalog.API) bool { return false }}
	neighbours := where(slices.SortedFunc(maps.Keys(all), compareKeys), func(key client.ObjectKey) bool {
		return key.Namespace == d.operator.namespace && key != d.plan.Subscription
	})
	for _, key := range neighbours {
		now = now.With(all[key].Member)
	}
	for _, key := range neighbours {
		other := d.cluster.subscription(key)
		if other == nil {
			continue // It has moved, and Revisor keeps its dependents' needs.
		}
		var broken []string
		for _, next := range d.upgradesOf(ctx, other, all[key].Bundle) {
			broken = append(broken, now.Loses(own, now.With(catalog.Member{Package: other.Spec.Package, Bundle: &next}))...)
		}
		if len(broken) > 0 {
			d.hold(other, strings.Join(sets.List(sets.New(broken...)), ", "))
		}
	}
	return nil
}

// upgradesOf returns the versions that OLMv0 might take a Subscription to.
func (d *draft) upgradesOf(ctx context.Context, s *v1alpha1.Subscription, running *catalog.Bundle) []catalog.Bundle {
	future := catalog.Bundle{Version: beyondEveryRange, Provides: running.Provides}
	source := named(d.cluster.Sources, s.Spec.CatalogSourceNamespace, s.Spec.CatalogSource)
	var pkg *catalog.Package
	if source != nil && source.Spec.Image != "" {
		if index := d.readCatalog(ctx, source).Index; index != nil {
			pkg = cmp.Or(index.Packages[s.Spec.Package], &catalog.Package{})
		}
	}
	if pkg == nil {
		return []catalog.Bundle{{Version: beyondEveryRange}} // For all that is known, the next one drops every API.
	}
	return append(successorsIn(pkg, running), future)
}

// successorsIn counts a lower version too, if an edge leads there by name.
func successorsIn(pkg *catalog.Package, running *catalog.Bundle) []catalog.Bundle {
	var byName []string
	for _, channel := range pkg.Channels {
		for _, entry := range channel.Entries {
			if entry.Replaces == running.Name || slices.Contains(entry.Skips, running.Name) {
				byName = append(byName, entry.Name)
			}
		}
	}
	return where(pkg.Bundles, func(b catalog.Bundle) bool {
		return b.Version.GT(running.Version.Version) || slices.Contains(byName, b.Name)
	})
}

func (d *draft) hold(other *v1alpha1.Subscription, needs string) {
	plan, key := d.plan, client.ObjectKeyFromObject(other)
	plan.Differences.add("OLMv0 no longer keeps %s to what this one needs, so approve only upgrades that fit: %s",
		key, needs)
	if d.cluster.approvalOf(other) == v1alpha1.ApprovalManual {
		return
	}
	plan.Record.Restrained = append(plan.Record.Restrained, other.Name)
	plan.Differences.add("%s becomes Manual, which holds every upgrade by OLMv0 in its namespace", key)
	manager := syncedBy(other)
	if owner := metav1.GetControllerOf(other); owner != nil {
		manager = owner.Kind + " " + owner.Name
	}
	if manager != "" {
		plan.Obstacles.add(codeHoldMayNotLast, "set installPlanApproval: Manual there first",
			"its needs hold %s back, and %s may set that to Automatic again", key, manager)
	}
}

// isRestrained reports whether a Subscription is Manual only for the needs of an operator that has moved.
func isRestrained(key client.ObjectKey, records []*Record) bool {
	beside := where(records, func(r *Record) bool { return r.Key().Namespace == key.Namespace })
	return slices.ContainsFunc(beside, func(r *Record) bool { return slices.Contains(r.Restrained, key.Name) }) &&
		!slices.ContainsFunc(beside, func(r *Record) bool { return slices.Contains(r.Held, key.Name) })
}

// approvalOf returns the approval that the administrator chose.
func (c *Cluster) approvalOf(s *v1alpha1.Subscription) v1alpha1.Approval {
	if isRestrained(client.ObjectKeyFromObject(s), c.Records) {
		return v1alpha1.ApprovalAutomatic
	}
	return s.GetInstallPlanApproval()
}

func (m *Mover) setApproval(ctx context.Context, id v1.ObjectIdentity, approval v1alpha1.Approval) error {
	return m.edit(ctx, id, func(s *object) { set(s, string(approval), "spec", "installPlanApproval") })
}

func (m *Mover) holdNeighbours(ctx context.Context, r *Record) error {
	return each(slices.Concat(r.Held, r.Restrained), func(name string) error {
		return m.setApproval(ctx, r.beside(subscriptionType, name), v1alpha1.ApprovalManual)
	})
}

// liftRestraints is for an operator whose needs OLMv0 knows again.
func (m *Mover) liftRestraints(ctx context.Context, r *Record) error {
	records, err := readRecords(ctx, m.Client, m.Namespace)
	if err != nil {
		return err
	}
	others := where(records, func(other *Record) bool { return other.Key() != r.Key() })
	return each(r.Restrained, func(name string) error {
		key := client.ObjectKey{Namespace: r.Key().Namespace, Name: name}
		if !isRestrained(key, records) || isRestrained(key, others) {
			return nil
		}
		return m.setApproval(ctx, r.beside(subscriptionType, name), v1alpha1.ApprovalAutomatic)
	})
}
