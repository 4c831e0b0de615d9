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
	"github.com/revisor-k8s/revisor/internal/migrate/move"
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
	for _, key := range slices.SortedFunc(maps.Keys(all), compareKeys) {
		other := d.cluster.subscription(key)
		if other == nil || key.Namespace != d.operator.namespace || key == d.plan.Subscription {
			continue // One that has moved stays at its version.
		}
		if broken := needsBroken(all, own, key, d.upgradesOf(ctx, other, all[key].Bundle)); broken != "" {
			d.hold(other, broken)
		}
	}
	return nil
}

// needsBroken lists the needs of a dependent that one of these upgrades of its neighbour would break.
func needsBroken(
	all map[client.ObjectKey]installed, dependent catalog.Member, neighbour client.ObjectKey, upgrades []catalog.Bundle,
) string {
	now, broken := catalog.Cluster{Serves: func(catalog.API) bool { return false }}, sets.New[string]()
	for key, other := range all {
		if key.Namespace == neighbour.Namespace && other.Package != dependent.Package {
			now = now.With(other.Member)
		}
	}
	for _, next := range upgrades {
		broken.Insert(now.Loses(dependent, now.With(catalog.Member{Package: all[neighbour].Package, Bundle: &next}))...)
	}
	return strings.Join(sets.List(broken), ", ")
}

// unknownUpgrades stands for a catalog that is not at hand. For all that is known, the next version drops every API.
var unknownUpgrades = []catalog.Bundle{{Version: beyondEveryRange}}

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
		return unknownUpgrades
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
	plan.Differences.Add("OLMv0 no longer keeps %s to what this one needs, so approve only upgrades that fit: %s",
		key, needs)
	if d.cluster.approvalOf(other) == v1alpha1.ApprovalManual {
		return
	}
	plan.Differences.Add("%s becomes Manual, which holds every upgrade by OLMv0 in its namespace", key)
	if slices.Contains(plan.Record.Restrained, other.Name) {
		return // The run that began the move has judged the rest.
	}
	plan.Record.Restrained, plan.Record.holdsChanged = append(plan.Record.Restrained, other.Name), true
	manager := syncedBy(other)
	if owner := metav1.GetControllerOf(other); owner != nil {
		manager = owner.Kind + " " + owner.Name
	}
	if manager != "" {
		plan.Obstacles.add(codeHoldMayNotLast, "set installPlanApproval: Manual there first",
			"its needs hold %s back, and %s may set that to Automatic again", key, manager)
	}
}

// holdOnReturn has a Subscription come back Manual if OLMv0 would otherwise upgrade it without the approval that its
// extension asks for, or against the needs of an operator that stays with Revisor.
func (c *Cluster) holdOnReturn(r *Record, first []client.ObjectKey) (said move.Notes) {
	key, all := r.Key(), c.operators()
	if r.isManual() && !isRestrained(key, c.Records) {
		return nil
	}
	comeBackManual := func(why string, args ...any) {
		set(r.Subscription, string(v1alpha1.ApprovalManual), "spec", "installPlanApproval")
		said.Add("it comes back Manual, "+why, args...)
	}
	extension := cmp.Or(named(c.Extensions, "", r.Extension.Name), r.Extension)
	needsApproval := extension.Spec.Rollout.Approval == v1.ApprovalManual && !c.isManualAfter(key.Namespace, first)
	if needsApproval {
		comeBackManual("since its upgrades need approval, and no other Subscription in its namespace asks for that")
	}
	for _, other := range c.Records {
		isAway := other.Stage != move.Begun && other.Stage != move.Returned && !slices.Contains(first, other.Key())
		if other == r || other.Key().Namespace != key.Namespace || !isAway {
			continue
		}
		holds := slices.Contains(other.Restrained, key.Name)
		broken := needsBroken(all, all[other.Key()].Member, key, unknownUpgrades)
		switch {
		case needsApproval && holds: // The other's undo must not make it Automatic.
			other.Restrained = where(other.Restrained, func(name string) bool { return name != key.Name })
		case needsApproval || broken == "":
			continue
		default:
			comeBackManual("until %s is back too, which needs %s", other.Key(), broken)
			if holds {
				continue
			}
			other.Restrained = append(other.Restrained, key.Name)
		}
		other.holdsChanged, r.holders = true, append(r.holders, other)
	}
	return said
}

// isManual reports whether the Subscription would come back Manual.
func (r *Record) isManual() bool {
	return text(r.Subscription, "spec", "installPlanApproval") == string(v1alpha1.ApprovalManual)
}

// isManualAfter reports whether a namespace's upgrades need approval, by choice, once some operators have gone back.
func (c *Cluster) isManualAfter(namespace string, returned []client.ObjectKey) bool {
	return c.isManual(namespace) || slices.ContainsFunc(returned, func(key client.ObjectKey) bool {
		return key.Namespace == namespace && c.RecordOf(key).isManual() && !isRestrained(key, c.Records)
	})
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
	return m.Edit(ctx, id, func(s *object) { set(s, string(approval), "spec", "installPlanApproval") })
}

func (m *Mover) saveHolds(ctx context.Context, r *Record) error {
	if !r.holdsChanged {
		return nil
	}
	return m.save(ctx, r, r.Stage, r.secret.OwnerReferences...)
}

func (m *Mover) holdNeighbours(ctx context.Context, r *Record) error {
	if err := m.saveHolds(ctx, r); err != nil {
		return err
	}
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
		id := r.beside(subscriptionType, name)
		s, err := move.Get(ctx, m.Client, id)
		if s == nil {
			return err
		}
		// What OLMv0 has offered meanwhile takes no account of those needs.
		offers, err := m.offersTo(ctx, s, text(s, "status", "installedCSV"))
		if err != nil {
			return err
		}
		if err := each(offers, func(offer string) error { return m.withdraw(ctx, r, offer) }); err != nil {
			return err
		}
		return m.setApproval(ctx, id, v1alpha1.ApprovalAutomatic)
	})
}
