package extension

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/condition"
)

// Links reads the extensions that spec.dependsOn joins.
type Links interface {
	// Extension returns nil if there is none of that name.
	Extension(ctx context.Context, name string) (*v1.ClusterExtension, error)
	// Dependents returns those whose spec.dependsOn has the name.
	Dependents(ctx context.Context, name string) ([]v1.ClusterExtension, error)
}

// findLinks reads both ends of spec.dependsOn. The dependents matter only to an upgrade.
func (g *gatherer) findLinks(ctx context.Context) error {
	for _, on := range g.Extension.Spec.DependsOn {
		other, err := g.Links.Extension(ctx, on.Name)
		if g.Preview && apierrors.IsForbidden(err) {
			g.warn("it may wait for the extension %s, which you may not read", on.Name)
			continue
		} else if err != nil {
			return fmt.Errorf("spec.dependsOn: %w", err)
		}
		link := Link{Name: on.Name, Range: on.Version, State: LinkStateOf(other)}
		if other != nil && InstalledOf(other) != nil {
			link.Version = InstalledOf(other).Version
		}
		if !link.isMet() && link.State != LinkChanging && g.Installed != nil {
			g.warn("missing dependency: it needs the extension %s", link.lack())
		}
		g.Dependencies = append(g.Dependencies, link)
	}
	if g.Next.Image == "" || g.Next.Digest() == g.running().BundleDigest {
		return nil
	}
	var err error
	g.Cycle, err = pathTo(ctx, g.Links, g.Extension, g.Extension.Name, map[string]bool{})
	if err == nil && g.Installed != nil {
		g.Dependents, err = DependentsOf(ctx, g.Links, g.Extension)
	}
	if g.Preview && apierrors.IsForbidden(err) {
		return nil // The controller sees them, and says in status what they hold.
	}
	return err
}

// LinkStateOf says how a dependency, which may be nil, is doing.
func LinkStateOf(other *v1.ClusterExtension) LinkState {
	if other == nil {
		return LinkAbsent
	}
	ready := condition.Of(other.Status.Conditions, v1.TypeReady)
	progress := condition.Of(other.Status.Conditions, v1.TypeProgressing)
	isStalled := condition.Of(other.Status.Conditions, v1.TypeStalled).Status == metav1.ConditionTrue
	switch {
	case other.DeletionTimestamp != nil:
		return LinkDeleted
	case ready.Type == "" || other.Status.ObservedGeneration != other.Generation:
		return LinkChanging
	case !isStalled && (progress.Reason == v1.ReasonRollingOut || ready.Reason == v1.ReasonVerifying):
		return LinkChanging
	case ready.Status != metav1.ConditionTrue:
		return LinkUnready
	case InstalledOf(other) == nil || other.Status.Install != nil && other.Status.Install.Bundle.Version != InstalledOf(other).Version:
		return LinkChanging // The note of what is installed follows status.
	}
	return LinkReady
}

// DependentsOf returns the extensions that have begun to run, and depend on one. It leaves out those that this one
// depends on in turn, since neither could ever go first.
func DependentsOf(ctx context.Context, links Links, extension *v1.ClusterExtension) (dependents []Link, _ error) {
	others, err := links.Dependents(ctx, extension.Name)
	for _, other := range others {
		circle, err := pathTo(ctx, links, extension, other.Name, map[string]bool{})
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(other.Spec.DependsOn, func(on v1.Dependency) bool { return on.Name == extension.Name })
		if circle == nil && (other.Status.LatestRevision > 0 || InstalledOf(&other) != nil) {
			dependents = append(dependents, Link{Name: other.Name, Range: other.Spec.DependsOn[at].Version})
		}
	}
	return dependents, err
}

// UninstallWaits returns the extensions that must go before one may be uninstalled.
func UninstallWaits(ctx context.Context, links Links, extension *v1.ClusterExtension) (waits []v1.ObjectStatus, _ error) {
	dependents, err := DependentsOf(ctx, links, extension)
	for _, dependent := range dependents {
		waits = append(waits, v1.ObjectStatus{
			ObjectIdentity: v1.ObjectIdentity{Kind: v1.ClusterExtensionKind, Name: dependent.Name},
			Message: fmt.Sprintf("it depends on %s; uninstall it first, or take that out of its spec.dependsOn",
				extension.Name),
		})
	}
	return waits, err
}

// pathTo returns the names by which an extension depends on another, with both ends, or nil if it does not.
func pathTo(ctx context.Context, links Links, from *v1.ClusterExtension, to string, seen map[string]bool) ([]string, error) {
	for _, on := range from.Spec.DependsOn {
		if on.Name == to {
			return []string{from.Name, to}, nil
		}
		if seen[on.Name] {
			continue
		}
		seen[on.Name] = true
		next, err := links.Extension(ctx, on.Name)
		var rest []string
		if next != nil && err == nil {
			rest, err = pathTo(ctx, links, next, to, seen)
		}
		if err != nil {
			return nil, err
		} else if rest != nil {
			return append([]string{from.Name}, rest...), nil
		}
	}
	return nil, nil
}
