// Package olmv0 moves an operator from OLMv0 to Revisor, and back, while both run.
//
// Read takes one look at the cluster. A Planner decides from that, and writes nothing. A Mover saves the plan as a
// Record, and then takes steps that can each be repeated, so a run that was cut off can go on or go back.
package olmv0

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
)

// Cluster is OLMv0's records and Revisor's, at one moment.
type Cluster struct {
	Subscriptions []v1alpha1.Subscription
	// CSVs lacks the copies.
	CSVs       []v1alpha1.ClusterServiceVersion
	Groups     []operatorsv1.OperatorGroup
	Plans      []v1alpha1.InstallPlan
	Sources    []v1alpha1.CatalogSource
	Extensions []v1.ClusterExtension
	Records    []*Record
}

// Read also adds OLMv0's kinds to the client's scheme. The records are in Revisor's namespace.
func Read(ctx context.Context, c client.Client, namespace string) (*Cluster, error) {
	if err := errors.Join(v1alpha1.AddToScheme(c.Scheme()), operatorsv1.AddToScheme(c.Scheme())); err != nil {
		return nil, err
	}
	var (
		subscriptions v1alpha1.SubscriptionList
		csvs          v1alpha1.ClusterServiceVersionList
		groups        operatorsv1.OperatorGroupList
		plans         v1alpha1.InstallPlanList
		sources       v1alpha1.CatalogSourceList
		extensions    v1.ClusterExtensionList
	)
	originals, _ := labels.Parse("!" + copiedFromLabel) // It is a constant.
	for _, list := range []client.ObjectList{&subscriptions, &csvs, &groups, &plans, &sources, &extensions} {
		if err := c.List(ctx, list, client.MatchingLabelsSelector{Selector: originals}); meta.IsNoMatchError(err) {
			return nil, errors.New("the cluster does not have OLMv0: it serves no Subscriptions")
		} else if err != nil {
			return nil, fmt.Errorf("reading OLMv0's records: %w", err)
		}
	}
	records, err := readRecords(ctx, c, namespace)
	return &Cluster{
		subscriptions.Items, csvs.Items, groups.Items, plans.Items, sources.Items, extensions.Items, records,
	}, err
}

func compareKeys(a, b client.ObjectKey) int { return cmp.Compare(a.String(), b.String()) }

// Find returns the Subscriptions of a name in a namespace, with those that have moved. Either may be empty, for any.
func (c *Cluster) Find(namespace, name string) (found []client.ObjectKey) {
	for i := range c.Subscriptions {
		found = append(found, client.ObjectKeyFromObject(&c.Subscriptions[i]))
	}
	for _, record := range c.Records {
		found = append(found, record.Key())
	}
	slices.SortFunc(found, compareKeys)
	return slices.DeleteFunc(slices.Compact(found), func(key client.ObjectKey) bool {
		return key.Namespace != cmp.Or(namespace, key.Namespace) || key.Name != cmp.Or(name, key.Name)
	})
}

// RecordOf returns nil for a Subscription that has not begun to move.
func (c *Cluster) RecordOf(key client.ObjectKey) *Record {
	if at := slices.IndexFunc(c.Records, func(r *Record) bool { return r.Key() == key }); at >= 0 {
		return c.Records[at]
	}
	return nil
}

// where returns the items that match.
func where[T any](items []T, matches func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !matches(item) })
}

// named returns nil if there is no such item.
func named[T any, P interface {
	*T
	client.Object
}](items []T, namespace, name string) *T {
	for i := range items {
		if item := P(&items[i]); item.GetNamespace() == namespace && item.GetName() == name {
			return &items[i]
		}
	}
	return nil
}

func (c *Cluster) subscription(key client.ObjectKey) *v1alpha1.Subscription {
	return named(c.Subscriptions, key.Namespace, key.Name)
}

// csvOf returns nil if a Subscription has no CSV, or if it is not clear which.
func (c *Cluster) csvOf(s *v1alpha1.Subscription) *v1alpha1.ClusterServiceVersion {
	if csv := named(c.CSVs, s.Namespace, s.Status.InstalledCSV); csv != nil && s.Spec != nil {
		return csv
	} else if candidates := c.candidatesFor(s); len(candidates) == 1 {
		return &candidates[0]
	}
	return nil
}

// candidatesFor returns the CSVs of a Subscription's package. OLMv0 may install one and fail to note that.
func (c *Cluster) candidatesFor(s *v1alpha1.Subscription) []v1alpha1.ClusterServiceVersion {
	if s.Spec == nil {
		return nil
	}
	namesPackage := func(property bundle.Property) bool {
		var value struct{ PackageName string }
		_ = json.Unmarshal(property.Value, &value) // Other properties have other shapes.
		return property.Type == "olm.package" && value.PackageName == s.Spec.Package
	}
	return where(c.CSVs, func(csv v1alpha1.ClusterServiceVersion) bool {
		_, isComponent := csv.Labels[operator{namespace: s.Namespace, pkg: s.Spec.Package}.componentLabel()]
		isNamed := csv.Name == s.Status.CurrentCSV || csv.Name == s.Spec.StartingCSV
		return csv.Namespace == s.Namespace &&
			(isNamed || isComponent || slices.ContainsFunc(propertiesOf(&csv), namesPackage))
	})
}

func (c *Cluster) groupsIn(namespace string) []operatorsv1.OperatorGroup {
	return where(c.Groups, func(g operatorsv1.OperatorGroup) bool { return g.Namespace == namespace })
}

// neighbours returns the Subscriptions in a namespace that have this approval.
func (c *Cluster) neighbours(namespace string, approval v1alpha1.Approval) (found []client.ObjectKey) {
	for i := range c.Subscriptions {
		if s := &c.Subscriptions[i]; s.Namespace == namespace && s.Spec != nil && c.approvalOf(s) == approval {
			found = append(found, client.ObjectKeyFromObject(s))
		}
	}
	return found
}

func (c *Cluster) isManual(namespace string) bool {
	return c.neighbours(namespace, v1alpha1.ApprovalManual) != nil
}

// offers returns the InstallPlans that would upgrade a Subscription once they are approved.
func (c *Cluster) offers(s *v1alpha1.Subscription, csv *v1alpha1.ClusterServiceVersion) []v1alpha1.InstallPlan {
	return where(c.Plans, func(plan v1alpha1.InstallPlan) bool {
		return plan.Namespace == s.Namespace && !plan.Spec.Approved && s.Status.CurrentCSV != csv.Name &&
			slices.Contains(plan.Spec.ClusterServiceVersionNames, s.Status.CurrentCSV)
	})
}

// installedFrom returns the bundle image that OLMv0 installed, or "" once its InstallPlan is gone.
func (c *Cluster) installedFrom(csv *v1alpha1.ClusterServiceVersion) (image string) {
	var newest time.Time
	for _, plan := range c.Plans {
		for _, lookup := range plan.Status.BundleLookups {
			if plan.Namespace == csv.Namespace && lookup.Identifier == csv.Name && plan.CreationTimestamp.After(newest) {
				newest, image = plan.CreationTimestamp.Time, lookup.Path
			}
		}
	}
	return image
}
