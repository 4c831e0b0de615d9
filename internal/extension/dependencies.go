package extension

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
	"github.com/revisor-k8s/revisor/revision"
)

// dependencies holds a catalog's bundle until the cluster has what it needs.
func dependencies(facts Facts, _ revision.Content) *Hold {
	next := facts.Next
	if len(next.Missing) == 0 {
		return nil
	}
	command := fmt.Sprintf("install %s --name %s", next.Package, facts.Extension.Name)
	if facts.Installed != nil {
		command = "upgrade " + facts.Extension.Name
	}
	return &Hold{Gate: v1.GateDependencies, Blocks: true, Reason: v1.ReasonRetrying, Message: fmt.Sprintf(
		`waiting for dependencies: %s %s needs %s; install or upgrade them, or run "revisor %s --with-dependencies"`,
		next.Package, next.Version, strings.Join(next.Missing, ", "), command)}
}

// missing returns what a bundle lacks. For one that is yet to run, those that it waits for count as present if they
// wait for it in turn, or if a preview applies them alongside it.
func (g *gatherer) missing(ctx context.Context, member catalog.Member, isUpcoming bool) ([]string, error) {
	if len(member.Bundle.Requires) == 0 {
		return nil, nil
	}
	extensions, err := g.Extensions(ctx)
	if err != nil {
		return nil, fmt.Errorf("checking dependencies: %w", err)
	}
	cluster := ClusterOf(extensions, g.Discovery, &err)
	missing := cluster.Missing(member)
	if len(missing) > 0 && isUpcoming && cluster.Deadlocked(member, g.upcoming(ctx, extensions)) {
		missing = nil
	}
	if len(missing) > 0 && isUpcoming && len(g.Alongside) > 0 {
		later := cluster.With(g.upcoming(ctx, g.Alongside)...).Missing(member)
		if len(later) == 0 {
			g.warn("it waits until the other manifests have brought %s", strings.Join(missing, ", "))
		}
		missing = later
	}
	return missing, err
}

// ClusterOf answers whether a package or an API is there, for the controller and for --with-dependencies alike.
// It sets *unknown if the API server cannot say.
func ClusterOf(extensions []v1.ClusterExtension, apis discovery.ServerResourcesInterface, unknown *error) catalog.Cluster {
	return catalog.Cluster{Installed: InstalledBy(extensions), Serves: func(api catalog.API) bool {
		served, err := kube.Serves(apis, schema.GroupVersionKind(api))
		if err != nil {
			*unknown = fmt.Errorf("checking the dependency on %s: %w", api, err)
		}
		return served
	}}
}

// upcoming returns the bundles that other extensions are on their way to.
func (g *gatherer) upcoming(ctx context.Context, extensions []v1.ClusterExtension) (members []catalog.Member) {
	for i := range extensions {
		other := &extensions[i]
		if other.Name == g.Extension.Name || other.Spec.Source.Catalog == nil || other.DeletionTimestamp != nil {
			continue
		}
		known := knownBy(other, nil)
		next, err := choose(other.Spec.Source.Catalog, g.catalogs, known)
		entry := g.entry(ctx, &next.Bundle)
		if err != nil || entry == nil || known.installed != nil && known.installed.Reference == entry.Image {
			continue
		}
		member := catalog.Member{Package: next.Bundle.Package, Bundle: entry}
		// A catalog written by hand may leave out what a bundle needs. That matters only for one that waits.
		if len(entry.Requires) == 0 && condition.Of(other.Status.Conditions,
			v1.TypeProgressing).Reason == v1.ReasonRetrying {
			if fetched, err := g.Images.Fetch(ctx, entry.Image); err == nil {
				member = fetched.Member.Listed(entry)
			}
		}
		members = append(members, member)
	}
	return members
}

// warnOfMissing names what the running bundle needs and the cluster lacks.
func (g *gatherer) warnOfMissing(ctx context.Context) {
	running := g.History.Running()
	if running == nil {
		return
	}
	own, warnings := memberOf(running)
	missing, err := g.missing(ctx, own.Listed(g.entry(ctx, revision.BundleOf(running))), false)
	g.Warnings = append(g.Warnings, warnings...)
	if err != nil {
		g.warn("%v", err)
		return
	}
	for _, requirement := range missing {
		g.warn("missing dependency: %s needs %s", own.Bundle.Name, requirement)
	}
}

// memberOf reads as much of a bundle as its revision shows.
func memberOf(rev *v1.ClusterExtensionRevision) (catalog.Member, []string) {
	identity := revision.BundleOf(rev)
	content := &bundle.Bundle{Package: identity.Package, Name: identity.Name, Version: identity.Version}
	_ = json.Unmarshal([]byte(rev.Annotations[v1.PropertiesAnnotation]), &content.Properties) // Most bundles have none.
	return catalog.MemberOf(content)
}

// InstalledBy returns the packages that extensions have rolled out, from a catalog or from an image.
func InstalledBy(extensions []v1.ClusterExtension) (members []catalog.Member) {
	for i := range extensions {
		if installed := InstalledOf(&extensions[i]); installed != nil && extensions[i].DeletionTimestamp == nil {
			if entry := entryOf(&installed.Bundle, installed.Package); entry != nil {
				members = append(members, catalog.Member{Package: installed.Package, Bundle: entry})
			}
		}
	}
	return members
}
