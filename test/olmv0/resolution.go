package olmv0

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/kube"
)

const generatedByAnnotation = "olm.generated-by"

// adoptPlan gives a generated Subscription that has no InstallPlan the one that made it. If that is gone, the error
// ends the resolution of the whole namespace.
func (o *OLM) adoptPlan(ctx context.Context, s *v1alpha1.Subscription) error {
	name := s.Annotations[generatedByAnnotation]
	if name == "" || s.Status.InstallPlanRef != nil {
		return nil
	}
	key := client.ObjectKey{Namespace: s.Namespace, Name: name}
	if err := o.catalog.Get(ctx, key, &v1alpha1.InstallPlan{}); err != nil {
		return fmt.Errorf("the namespace %s cannot be resolved: %w", s.Namespace, err)
	}
	s.Status.InstallPlanRef, s.Status.LastUpdated = &corev1.ObjectReference{Namespace: s.Namespace, Name: name}, metav1.Now()
	return o.catalog.Status().Update(ctx, s)
}

// candidates returns the entries of a Subscription's channel, from its head down, whose versions every CSV in the
// namespace can work with. The channel's name counts with its case, and version numbers give no order.
func candidates(pkg *catalog.Package, s *v1alpha1.Subscription, installed []*csv) []catalog.Entry {
	at := slices.IndexFunc(pkg.Channels, func(c catalog.Channel) bool { return c.Name == cmp.Or(s.Spec.Channel, pkg.DefaultChannel) })
	if at < 0 {
		return nil
	}
	var ordered []catalog.Entry
	for rest := slices.Clone(pkg.Channels[at].Entries); len(rest) > 0; {
		head := max(0, slices.IndexFunc(rest, func(e catalog.Entry) bool {
			return !slices.ContainsFunc(rest, func(other catalog.Entry) bool { return names(other, e.Name) })
		}))
		ordered = append(ordered, rest[head])
		rest = slices.Delete(rest, head, head+1)
	}
	return slices.DeleteFunc(ordered, func(e catalog.Entry) bool {
		listed := slices.IndexFunc(pkg.Bundles, func(b catalog.Bundle) bool { return b.Name == e.Name })
		return listed < 0 || slices.ContainsFunc(installed, func(c *csv) bool {
			return rulesOut(c, pkg.Name, pkg.Bundles[listed].Version.Version)
		})
	})
}

// successor returns the entry nearest to the head that has an edge from a CSV, or "". None below the CSV's own counts.
func successor(entries []catalog.Entry, current *csv) string {
	for _, entry := range entries {
		skipped, err := semver.ParseRange(entry.SkipRange)
		if entry.Name == current.Name {
			break
		} else if names(entry, current.Name) || err == nil && skipped(current.Spec.Version.Version) {
			return entry.Name
		}
	}
	return ""
}

func names(entry catalog.Entry, former string) bool {
	return entry.Replaces == former || slices.Contains(entry.Skips, former)
}

// rulesOut reports whether a CSV needs a package at other versions than this one.
func rulesOut(dependent *csv, pkg string, version semver.Version) bool {
	return slices.ContainsFunc(propertiesOf(dependent, "olm.package.required"), func(p property) bool {
		holds, err := semver.ParseRange(p.Value.VersionRange)
		return p.Value.PackageName == pkg && err == nil && !holds(version)
	})
}

// HoldingOpenShift returns the CSVs for which OLMv0 keeps OpenShift from going on to a version.
func (o *OLM) HoldingOpenShift(ctx context.Context, next semver.Version) (holding []string, _ error) {
	originals, _, err := o.listCSVs(ctx)
	for _, c := range originals {
		var declared []struct {
			Type  string
			Value json.RawMessage
		}
		_ = json.Unmarshal([]byte(c.Annotations["olm.properties"]), &declared) // Most have none.
		for _, p := range declared {
			limit, _ := semver.ParseTolerant(strings.Trim(string(p.Value), `"`)) // One that is invalid holds too.
			if p.Type == "olm.maxOpenShiftVersion" && limit.LT(next) {
				holding = append(holding, c.Name)
			}
		}
	}
	return holding, err
}

// syncSources keeps the image of each CatalogSource that has a template at the cluster's version.
func (o *OLM) syncSources(ctx context.Context) error {
	var sources v1alpha1.CatalogSourceList
	err := o.catalog.List(ctx, &sources)
	for _, source := range sources.Items {
		template := source.Annotations["olm.catalogImageTemplate"]
		if template == "" {
			continue
		}
		server, err := o.discovery.ServerVersion()
		if err != nil {
			return err
		}
		version, _ := semver.ParseTolerant(server.GitVersion) // The API server has a valid one.
		image := strings.NewReplacer("{kube_major_version}", fmt.Sprint(version.Major),
			"{kube_minor_version}", fmt.Sprint(version.Minor), "{kube_patch_version}", fmt.Sprint(version.Patch)).Replace(template)
		if err := kube.Edit(ctx, o.catalog, &source, func() { source.Spec.Image = image }); err != nil {
			return err
		}
	}
	return err
}
