package olmv0

import (
	"encoding/json"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
)

// OLMv0 installs what its operators need, and does not see Revisor's. So dependents leave first, and come back last.

const propertiesAnnotation = "operatorframework.io/properties"

// installed is an operator, under either installer, with what it provides and needs.
type installed struct {
	key client.ObjectKey
	csv *v1alpha1.ClusterServiceVersion
	catalog.Member
}

func newInstalled(key client.ObjectKey, pkg string, csv *v1alpha1.ClusterServiceVersion) installed {
	member, _ := catalog.MemberOf(&bundle.Bundle{
		Package: pkg, Name: csv.Name, Version: csv.Spec.Version.String(), Properties: propertiesOf(csv),
	})
	apiOf := func(crd v1alpha1.CRDDescription) catalog.API {
		_, group, _ := strings.Cut(crd.Name, ".")
		return catalog.API{Group: group, Version: crd.Version, Kind: crd.Kind}
	}
	for _, crd := range csv.Spec.CustomResourceDefinitions.Owned {
		member.Bundle.Provides = append(member.Bundle.Provides, apiOf(crd))
	}
	for _, crd := range csv.Spec.CustomResourceDefinitions.Required {
		member.Bundle.Requires = append(member.Bundle.Requires, catalog.Requirement{API: new(apiOf(crd))})
	}
	return installed{key, csv, member}
}

// propertiesOf returns those of the bundle and of its entry in the catalog, which OLMv0 copies to the CSV.
func propertiesOf(csv *v1alpha1.ClusterServiceVersion) []bundle.Property {
	var listed struct{ Properties []bundle.Property }
	_ = json.Unmarshal([]byte(csv.Annotations[propertiesAnnotation]), &listed) // Not every CSV has it.
	return listed.Properties
}

// watched returns the namespaces that a CSV's operator watches. None means all.
func watched(csv metav1.Object) []string {
	targets := csv.GetAnnotations()[operatorsv1.OperatorGroupTargetsAnnotationKey]
	return strings.FieldsFunc(targets, func(r rune) bool { return r == ',' })
}

// needs reports whether one operator relies on another, which it can see in its namespace.
func (i installed) needs(other installed) bool {
	targets := watched(other.csv)
	sees := len(targets) == 0 || slices.Contains(append(targets, other.key.Namespace), i.key.Namespace)
	none := catalog.Cluster{Serves: func(catalog.API) bool { return false }}
	return i.key != other.key && sees && len(none.With(other.Member).Missing(i.Member)) < len(none.Missing(i.Member))
}

// operators returns every operator that has a Subscription or a Record.
func (c *Cluster) operators() map[client.ObjectKey]installed {
	all := map[client.ObjectKey]installed{}
	for i := range c.Subscriptions {
		s := &c.Subscriptions[i]
		if csv, key := c.csvOf(s), client.ObjectKeyFromObject(s); csv != nil {
			all[key] = newInstalled(key, s.Spec.Package, csv)
		}
	}
	for _, record := range c.Records {
		all[record.Key()] = newInstalled(record.Key(), record.operator().pkg, record.csv())
	}
	return all
}

// dependents maps each operator to those that need it, in order.
func (c *Cluster) dependents() map[client.ObjectKey][]client.ObjectKey {
	all, dependents := c.operators(), map[client.ObjectKey][]client.ObjectKey{}
	for key, needed := range all {
		for _, other := range all {
			if other.needs(needed) {
				dependents[key] = append(dependents[key], other.key)
			}
		}
		slices.SortFunc(dependents[key], compareKeys)
	}
	return dependents
}

// ringOf returns the operators that need one and that it needs in turn, directly or through others.
func ringOf(dependents map[client.ObjectKey][]client.ObjectKey, key client.ObjectKey) []client.ObjectKey {
	allDependentsOf := func(needed client.ObjectKey) []client.ObjectKey {
		found := slices.Clone(dependents[needed])
		for i := 0; i < len(found); i++ {
			isNew := func(next client.ObjectKey) bool { return !slices.Contains(found, next) }
			found = append(found, where(dependents[found[i]], isNew)...)
		}
		return found
	}
	return where(allDependentsOf(key), func(other client.ObjectKey) bool {
		return other != key && slices.Contains(allDependentsOf(other), key)
	})
}

// DependentsFirst orders Subscriptions for a move. Those that need each other stay next to each other.
func (c *Cluster) DependentsFirst(keys []client.ObjectKey) (ordered []client.ObjectKey) {
	dependents, seen := c.dependents(), map[client.ObjectKey]bool{}
	var visit func(key client.ObjectKey)
	visit = func(key client.ObjectKey) {
		if seen[key] || !slices.Contains(keys, key) {
			return
		}
		seen[key] = true
		for _, dependent := range dependents[key] {
			visit(dependent)
		}
		ordered = append(ordered, key)
	}
	for _, key := range keys {
		visit(key)
	}
	return ordered
}
