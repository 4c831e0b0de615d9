package deps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/revision"
)

// optionalPullTimeout bounds a pull that can be done without: a workstation may have no way to the cluster's registry.
const optionalPullTimeout = 20 * time.Second

// hopsOf returns the bundles that an extension goes through, or else the one at which it stays.
// A rollback has none, since the controller holds none for its dependencies.
func (x *Executor) hopsOf(ctx context.Context, wanted *v1.ClusterExtension, history revision.History) ([]catalog.Member, error) {
	image := wanted.Spec.Source.Image
	switch {
	case wanted.Spec.Source.Chart != nil:
		return nil, errors.New("a chart does not say which operators it needs; leave out --with-dependencies, " +
			"and name them in spec.dependsOn")
	case wanted.Spec.Rollout.PinnedRevision != 0, image != nil && isEarlier(image.Ref, history):
		return nil, nil
	case image != nil:
		member, err := x.pull(ctx, image.Ref, nil)
		return []catalog.Member{member}, err
	}
	listed, err := x.Catalogs()
	if err != nil {
		return nil, err
	}
	return extension.Hops(wanted, history, listed)
}

// isEarlier reports whether an image has rolled out once, and is not the installed one.
func isEarlier(reference string, history revision.History) bool {
	last := history.Last(func(rev *v1.ClusterExtensionRevision) bool {
		return revision.HasSucceeded(rev) && rev.Annotations[v1.BundleReferenceAnnotation] == reference
	})
	return last != nil && last != history.Installed()
}

// stepsFor returns what one hop of an extension needs. Without upgrades, a package at the wrong version is an error.
func (x *Executor) stepsFor(ctx context.Context, wanted *v1.ClusterExtension, hop catalog.Member, upgrades bool) ([]Step, error) {
	existing, _, err := x.Cluster.Extensions(ctx)
	if err != nil {
		return nil, err
	}
	if wanted.Spec.Source.Image == nil {
		hop.Bundle = x.complete(ctx, hop.Bundle)
	}
	needed, err := x.plan(ctx, wanted, hop, existing, upgrades)
	if err != nil {
		return nil, err
	}
	listed, _ := x.Catalogs() // The plan has read them.
	var steps []Step
	for _, dependency := range needed {
		step, err := stepFor(dependency, wanted, existing, listed)
		if err == nil {
			err = x.Verify(step.Extension)
		}
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	return steps, nil
}

// plan looks first in the catalogs that the extension is limited to, and then in all.
func (x *Executor) plan(
	ctx context.Context, wanted *v1.ClusterExtension, hop catalog.Member, existing []v1.ClusterExtension, upgrades bool,
) (needed []catalog.Dependency, err error) {
	listed, listErr := x.Catalogs()
	apis, err := discovery.NewDiscoveryClientForConfig(x.Cluster.Config)
	if err := errors.Join(listErr, err); err != nil {
		return nil, err
	}
	var unknown error
	planner := catalog.Planner{
		Cluster: extension.ClusterOf(existing, apis, &unknown), Upgrades: upgrades, Channels: map[string][]string{},
		Complete: func(choice catalog.Choice) *catalog.Bundle { return x.complete(ctx, choice.Bundle) },
	}
	for _, other := range existing {
		if filter := other.Spec.Source.Catalog; filter != nil {
			planner.Channels[filter.PackageName] = filter.Channels
		}
	}
	if filter := wanted.Spec.Source.Catalog; filter != nil && filter.Selector != nil {
		selector, _ := catalog.NewSelector(filter.Selector) // The hop was resolved by it.
		planner.Catalogs = selector.Select(listed)
		if needed, err := planner.Plan(hop); err == nil {
			return needed, unknown
		}
	}
	planner.Catalogs = catalog.Everything().Select(listed)
	needed, err = planner.Plan(hop)
	return needed, errors.Join(unknown, err)
}

// complete looks into the image of a bundle for which the catalog lists no requirements,
// since a catalog that was written by hand may leave them out.
func (x *Executor) complete(ctx context.Context, entry *catalog.Bundle) *catalog.Bundle {
	if len(entry.Requires) > 0 || x.unreachable {
		return entry
	}
	ctx, cancel := context.WithTimeout(ctx, optionalPullTimeout)
	defer cancel()
	member, err := x.pull(ctx, entry.Image, entry)
	if err != nil {
		x.unreachable = true
		x.Warn("going by the dependencies that the catalog lists, since bundles cannot be read from here: " + err.Error())
		return entry
	}
	return member.Bundle
}

func (x *Executor) pull(ctx context.Context, image string, entry *catalog.Bundle) (catalog.Member, error) {
	fetched, err := x.Registry.Fetch(ctx, image)
	if err != nil {
		return catalog.Member{}, err
	}
	x.Warn(fetched.Warnings...)
	return fetched.Member.Listed(entry), nil
}

// stepFor upgrades the extension that runs a dependency's package, or waits for one that asks for it, or makes a new one.
func stepFor(
	dependency catalog.Dependency, dependent *v1.ClusterExtension, existing []v1.ClusterExtension, listed []catalog.Listed,
) (Step, error) {
	name, version := dependency.Package.Name, dependency.Bundle.Version
	for i := range existing {
		other, filter := &existing[i], existing[i].Spec.Source.Catalog
		var err error
		step := Step{Dependency: dependency, Extension: other}
		if runs := extension.InstalledBy(existing[i : i+1]); len(runs) > 0 && runs[0].Package == name {
			step.live = other
			step.Extension, err = upgraded(other, version.String(), listed)
		} else if filter == nil || filter.PackageName != name {
			continue
		} else if versions, invalid := catalog.ParseRange(filter.Version); invalid != nil || !versions.Holds(version) {
			err = fmt.Errorf("asks for %q; change its version first", filter.Version)
		}
		if err != nil {
			return step, fmt.Errorf("%s needs %s %s, but the extension %q %w", dependency.NeededBy, name, version,
				other.Name, err)
		}
		return step, nil
	}
	if name == dependent.Name || slices.ContainsFunc(existing, func(e v1.ClusterExtension) bool { return e.Name == name }) {
		return Step{}, fmt.Errorf("%s needs %s, but another extension has that name; install it yourself with --name first",
			dependency.NeededBy, name)
	}
	return Step{Dependency: dependency, Extension: newExtension(dependency, dependent)}, nil
}

// upgraded returns an extension with the narrowest range that takes it to a version, or with its own if that does.
// Its error is a predicate of the extension.
func upgraded(live *v1.ClusterExtension, target string, listed []catalog.Listed) (*v1.ClusterExtension, error) {
	switch {
	case live.Spec.Source.Chart != nil:
		return nil, errors.New("runs a chart; upgrade it first")
	case live.Spec.Source.Catalog == nil:
		return nil, errors.New("runs an image; upgrade it first")
	case live.Spec.Rollout.PinnedRevision != 0:
		return nil, errors.New("is pinned; unpin it first")
	case live.Spec.Rollout.Paused:
		return nil, errors.New("is paused; resume it first")
	}
	trial, refusal := live.DeepCopy(), errors.New("cannot get there; upgrade it first")
	upTo := fmt.Sprintf(">=%s <=%s", InstalledVersion(live), target)
	ranges := []string{live.Spec.Source.Catalog.Version, target, upTo}
	// The only way may lead through a prerelease or a lower version, which none of those holds.
	trial.Spec.Source.Catalog.Version = ">=0.0.0-0 <=" + target
	if hops, err := extension.Hops(trial, nil, listed); err == nil && len(hops) > 0 {
		var way []*catalog.Bundle
		for _, member := range append(hops, extension.InstalledBy([]v1.ClusterExtension{*live})...) {
			way = append(way, member.Bundle)
		}
		ranges = append(ranges, catalog.RangeOver(way))
	}
	for _, versions := range ranges {
		trial.Spec.Source.Catalog.Version = versions
		if reached, _, err := extension.Destination(trial, nil, listed); err != nil {
			refusal = fmt.Errorf("cannot get there: %w", err)
		} else if reached == target {
			return trial, nil
		}
	}
	return nil, refusal
}

// newExtension puts a dependency beside its dependent.
func newExtension(dependency catalog.Dependency, dependent *v1.ClusterExtension) *v1.ClusterExtension {
	filter := &v1.CatalogFilter{
		PackageName: dependency.Package.Name, Version: dependency.Range, Channels: dependency.Channels,
	}
	if theirs := dependent.Spec.Source.Catalog; theirs != nil && theirs.Selector != nil {
		filter.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{v1.CatalogNameLabel: dependency.Catalog}}
	}
	created := &v1.ClusterExtension{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.ClusterExtensionKind},
		ObjectMeta: metav1.ObjectMeta{Name: filter.PackageName},
	}
	spec := &created.Spec
	spec.Namespace, spec.ServiceAccount = dependent.Spec.Namespace, dependent.Spec.ServiceAccount
	spec.Install.CreateNamespace = dependent.Spec.Install.CreateNamespace
	spec.Rollout.Approval = dependent.Spec.Rollout.Approval
	spec.Source = v1.SourceConfig{SourceType: v1.SourceTypeCatalog, Catalog: filter}
	return created
}
