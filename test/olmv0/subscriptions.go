package olmv0

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/kube"
)

const propertiesAnnotation = "operatorframework.io/properties"

type property struct {
	Type  string `json:"type"`
	Value struct {
		PackageName  string `json:"packageName"`
		Version      string `json:"version,omitempty"`
		VersionRange string `json:"versionRange,omitempty"`
	} `json:"value"`
}

type properties struct {
	Properties []property `json:"properties"`
}

// propertiesOf returns a CSV's properties of one type.
func propertiesOf(owner *csv, kind string) []property {
	var all properties
	_ = json.Unmarshal([]byte(owner.Annotations[propertiesAnnotation]), &all) // A CSV made by hand has none.
	return slices.DeleteFunc(all.Properties, func(p property) bool { return p.Type != kind })
}

// packagesOf returns the packages that those name.
func packagesOf(owner *csv, kind string) (names []string) {
	for _, p := range propertiesOf(owner, kind) {
		names = append(names, p.Value.PackageName)
	}
	return names
}

func (o *OLM) syncSubscriptions(ctx context.Context) error {
	var subscriptions v1alpha1.SubscriptionList
	if err := o.catalog.List(ctx, &subscriptions); err != nil || len(subscriptions.Items) == 0 {
		return err
	}
	originals, _, err := o.listCSVs(ctx)
	if err != nil {
		return err
	}
	stuck := map[string]bool{}
	for i := range subscriptions.Items {
		if failure := o.adoptPlan(ctx, &subscriptions.Items[i]); failure != nil {
			stuck[subscriptions.Items[i].Namespace], err = true, errors.Join(err, failure)
		}
	}
	for _, s := range subscriptions.Items {
		if stuck[s.Namespace] {
			continue
		}
		here := slices.DeleteFunc(slices.Clone(originals), func(c *csv) bool { return c.Namespace != s.Namespace })
		neighbours := slices.DeleteFunc(slices.Clone(subscriptions.Items), func(other v1alpha1.Subscription) bool { return other.Namespace != s.Namespace })
		err = errors.Join(err, o.syncSubscription(ctx, &s, neighbours, here))
	}
	return err
}

func (o *OLM) syncSubscription(ctx context.Context, s *v1alpha1.Subscription, neighbours []v1alpha1.Subscription, installed []*csv) error {
	component := labels.Set{componentLabel(s.Spec.Package, s.Namespace): ""}
	if err := kube.Edit(ctx, o.catalog, s, func() { label(s, component) }); err != nil {
		return err
	}
	pkg, err := o.packageOf(ctx, s)
	if err != nil {
		return err
	}
	status, wanted := *s.Status.DeepCopy(), s.Status.CurrentCSV
	switch at := slices.IndexFunc(installed, func(c *csv) bool { return c.Name == wanted }); {
	case at >= 0:
		current := installed[at]
		status.InstalledCSV, status.State = wanted, v1alpha1.SubscriptionStateAtLatest
		if err := errors.Join(kube.Edit(ctx, o.olm, current, func() { label(current, component) }), o.subscribeToNeeds(ctx, s, current, neighbours, installed)); err != nil {
			return err
		}
		if wanted = ""; current.Status.Phase == v1alpha1.CSVPhaseSucceeded {
			wanted = successor(candidates(pkg, s, installed), current)
		}
	case wanted != "":
	case slices.ContainsFunc(installed, func(c *csv) bool { return slices.Contains(packagesOf(c, "olm.package"), s.Spec.Package) }):
		return nil // A CSV without a Subscription fails the resolution.
	default:
		wanted = cmp.Or(s.Spec.StartingCSV, append(candidates(pkg, s, installed), catalog.Entry{})[0].Name)
	}
	if at := slices.IndexFunc(pkg.Bundles, func(b catalog.Bundle) bool { return b.Name == wanted }); at >= 0 {
		status.CurrentCSV, status.State = wanted, v1alpha1.SubscriptionStateUpgradePending
		if status.InstallPlanRef, err = o.planFor(ctx, s, pkg.Bundles[at], neighbours); err != nil {
			return err
		}
	}
	if equality.Semantic.DeepEqual(status, s.Status) {
		return nil
	}
	s.Status, s.Status.LastUpdated = status, metav1.Now()
	return o.catalog.Status().Update(ctx, s)
}

// packageOf returns an empty package if the catalog lacks it, and goes on with what it has while the registry is down.
func (o *OLM) packageOf(ctx context.Context, s *v1alpha1.Subscription) (*catalog.Package, error) {
	var source v1alpha1.CatalogSource
	if err := o.catalog.Get(ctx, client.ObjectKey{Namespace: s.Spec.CatalogSourceNamespace, Name: s.Spec.CatalogSource}, &source); err != nil || source.Spec.Image == "" {
		return &catalog.Package{}, client.IgnoreNotFound(err)
	}
	// It reads an image again only when its CatalogSource changes.
	key := string(source.UID) + source.ResourceVersion
	if o.indexes[key] == nil {
		index, err := o.registry.PullCatalog(ctx, source.Spec.Image)
		if err != nil {
			return nil, err
		}
		o.indexes[key] = index
	}
	return cmp.Or(o.indexes[key].Packages[s.Spec.Package], &catalog.Package{}), nil
}

func (o *OLM) subscribeToNeeds(ctx context.Context, s *v1alpha1.Subscription, dependent *csv, neighbours []v1alpha1.Subscription, installed []*csv) error {
	for _, pkg := range packagesOf(dependent, "olm.package.required") {
		if slices.ContainsFunc(neighbours, func(other v1alpha1.Subscription) bool { return other.Spec.Package == pkg }) ||
			slices.ContainsFunc(installed, func(c *csv) bool { return slices.Contains(packagesOf(c, "olm.package"), pkg) }) {
			continue
		}
		generated := &v1alpha1.Subscription{
			ObjectMeta: named(s.Namespace, fmt.Sprintf("%s-stable-%s-%s", pkg, s.Spec.CatalogSource, s.Spec.CatalogSourceNamespace)),
			Spec:       &v1alpha1.SubscriptionSpec{Package: pkg, CatalogSource: s.Spec.CatalogSource, CatalogSourceNamespace: s.Spec.CatalogSourceNamespace},
		}
		if plan := s.Status.InstallPlanRef; plan != nil {
			generated.Annotations = map[string]string{generatedByAnnotation: plan.Name}
		}
		if err := o.catalog.Create(ctx, generated); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}

// planFor returns the InstallPlan that is yet to install a bundle, and makes one if there is none.
func (o *OLM) planFor(ctx context.Context, s *v1alpha1.Subscription, bundle catalog.Bundle, neighbours []v1alpha1.Subscription) (*corev1.ObjectReference, error) {
	var plans v1alpha1.InstallPlanList
	if err := o.catalog.List(ctx, &plans, client.InNamespace(s.Namespace)); err != nil {
		return nil, err
	}
	for _, plan := range plans.Items {
		if plan.Status.Phase != v1alpha1.InstallPlanPhaseComplete && slices.Contains(plan.Spec.ClusterServiceVersionNames, bundle.Name) {
			return &corev1.ObjectReference{Namespace: plan.Namespace, Name: plan.Name}, nil
		}
	}
	plan := &v1alpha1.InstallPlan{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, GenerateName: "install-", Labels: labels.Set{componentLabel(s.Spec.Package, s.Namespace): ""}},
		Spec:       v1alpha1.InstallPlanSpec{ClusterServiceVersionNames: []string{bundle.Name}, Approval: v1alpha1.ApprovalAutomatic, Approved: true},
	}
	for _, owner := range neighbours {
		plan.OwnerReferences = append(plan.OwnerReferences, metav1.OwnerReference{APIVersion: v1alpha1.SubscriptionCRDAPIVersion, Kind: v1alpha1.SubscriptionKind, Name: owner.Name, UID: owner.UID})
		if owner.Spec.InstallPlanApproval == v1alpha1.ApprovalManual {
			plan.Spec.Approval, plan.Spec.Approved = v1alpha1.ApprovalManual, false
		}
	}
	listed := properties{[]property{{Type: "olm.package"}}}
	listed.Properties[0].Value.PackageName, listed.Properties[0].Value.Version = s.Spec.Package, bundle.Version.String()
	for _, need := range bundle.Requires {
		if p := (property{Type: "olm.package.required"}); need.Package != nil {
			p.Value.PackageName, p.Value.VersionRange = need.Package.Name, need.Package.Range
			listed.Properties = append(listed.Properties, p)
		}
	}
	encoded, err := json.Marshal(listed)
	if err := errors.Join(err, o.catalog.Create(ctx, plan)); err != nil {
		return nil, err
	}
	lookup := v1alpha1.BundleLookup{Path: bundle.Image, Identifier: bundle.Name, Properties: string(encoded), CatalogSourceRef: &corev1.ObjectReference{Name: s.Spec.CatalogSource}}
	if s.Status.InstalledCSV != bundle.Name {
		lookup.Replaces = s.Status.InstalledCSV
	}
	before := plan.DeepCopy()
	plan.Status = v1alpha1.InstallPlanStatus{Phase: v1alpha1.InstallPlanPhaseRequiresApproval, CatalogSources: []string{}, BundleLookups: []v1alpha1.BundleLookup{lookup}}
	return &corev1.ObjectReference{Namespace: plan.Namespace, Name: plan.Name}, o.catalog.Status().Patch(ctx, plan, client.MergeFrom(before))
}
