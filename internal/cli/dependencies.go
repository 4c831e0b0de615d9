package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/cli/terminal"
	ext "github.com/revisor-k8s/revisor/internal/extension"
)

// optionalPullTimeout bounds a pull that the command can do without: a workstation may have no way to the cluster's registry.
const optionalPullTimeout = 20 * time.Second

// installWithDependencies creates the extensions that are missing, and then follows each in turn.
// It leaves existing ones as they are, so that it can be run again for an extension that waits.
func (o *installOptions) installWithDependencies(cmd *cobra.Command, c *cluster, extension *v1.ClusterExtension) error {
	existing, _, err := c.extensions(cmd.Context())
	if err != nil {
		return err
	}
	if at := slices.IndexFunc(existing, func(e v1.ClusterExtension) bool { return e.Name == extension.Name }); at >= 0 {
		if !sameRequest(cmd, &existing[at], extension) {
			return fmt.Errorf("the extension %q exists already, with another spec; change it with \"revisor upgrade\", or choose another --name", extension.Name)
		}
		*extension = existing[at]
	}
	planner := newDependencyPlanner(cmd, c, o.registry)
	root, err := planner.root(extension)
	var plan []catalog.Dependency
	if err == nil {
		plan, err = planner.plan(root, extension, existing, false)
	}
	if err != nil {
		return fmt.Errorf("nothing was installed: %w", err)
	}
	var wanted []*v1.ClusterExtension
	for _, dependency := range plan {
		next, err := extensionFor(dependency, extension, existing)
		if err != nil {
			return fmt.Errorf("nothing was installed: %w", err)
		}
		wanted = append(wanted, next)
	}
	wanted = append(wanted, extension)
	for _, next := range wanted {
		if err := o.registry.verifySpec(cmd, c, next); err != nil {
			return fmt.Errorf("nothing was installed: %w", err)
		}
	}
	isNew := func(e *v1.ClusterExtension) bool { return e.UID == "" }
	if o.dryRun {
		return cmp.Or(*o.format, asYAML).printToApply(cmd, listOf(slices.DeleteFunc(wanted, func(e *v1.ClusterExtension) bool { return !isNew(e) })))
	}
	return withResult(cmd, c, *o.format, extension, func() error {
		for _, dependency := range plan {
			say(cmd, "%s needs %s %s", dependency.NeededBy, dependency.Package.Name, dependency.Bundle.Version)
		}
		// The last is tried first, since only its spec is the user's and can be refused.
		if isNew(extension) {
			if err := c.Create(cmd.Context(), extension.DeepCopy(), client.DryRunAll); err != nil {
				return err
			}
		}
		for _, next := range wanted {
			if isNew(next) {
				if err := c.Create(cmd.Context(), next, client.FieldOwner(commandLineManager)); err != nil {
					return err
				}
			}
		}
		for _, next := range wanted {
			say(cmd, "Installing %s in namespace %s, from %s", next.Name, next.Spec.Namespace, sourceOf(next))
			if err := o.wait.follow(cmd, c, next); err != nil {
				return err
			}
		}
		return nil
	})
}

// sameRequest reports whether the command line asks for nothing that the existing extension lacks.
func sameRequest(cmd *cobra.Command, existing, asked *v1.ClusterExtension) bool {
	have, want := existing.Spec.Source, asked.Spec.Source
	given := cmd.Flags().Changed
	switch {
	case given("namespace") && existing.Spec.Namespace != asked.Spec.Namespace, have.SourceType != want.SourceType:
		return false
	case slices.ContainsFunc([]string{"config", "approval", "on-failure", "crd-safety", "collision-protection", "progress-deadline", "upgrade-constraint", "service-account"}, given):
		return false
	case want.Image != nil:
		return have.Image.Ref == want.Image.Ref
	}
	return have.Catalog.PackageName == want.Catalog.PackageName &&
		(!given("catalog") || equality.Semantic.DeepEqual(have.Catalog.Selector, want.Catalog.Selector)) &&
		(!given("version") || have.Catalog.Version == want.Catalog.Version) &&
		(!given("channel") || slices.Equal(have.Catalog.Channels, want.Catalog.Channels))
}

// extensionFor returns the extension that is already asking for a dependency, or a new one beside the dependent.
func extensionFor(dependency catalog.Dependency, dependent *v1.ClusterExtension, existing []v1.ClusterExtension) (*v1.ClusterExtension, error) {
	name := dependency.Package.Name
	for i := range existing {
		if filter := existing[i].Spec.Source.Catalog; filter != nil && filter.PackageName == name {
			if versions, err := catalog.ParseRange(filter.Version); err != nil || !versions.Holds(dependency.Bundle.Version) {
				return nil, fmt.Errorf("%s needs %s %s, but the extension %q asks for %q; change its version first", dependency.NeededBy, name, dependency.Bundle.Version, existing[i].Name, filter.Version)
			}
			return &existing[i], nil
		}
	}
	if name == dependent.Name || slices.ContainsFunc(existing, func(e v1.ClusterExtension) bool { return e.Name == name }) {
		return nil, fmt.Errorf("%s needs %s, but another extension has that name; install it yourself with --name first", dependency.NeededBy, name)
	}
	extension := &v1.ClusterExtension{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.ClusterExtensionKind},
		ObjectMeta: metav1.ObjectMeta{Name: name},
	}
	spec := &extension.Spec
	spec.Namespace, spec.ServiceAccount = dependent.Spec.Namespace, dependent.Spec.ServiceAccount
	spec.Install.CreateNamespace = dependent.Spec.Install.CreateNamespace
	spec.Rollout.Approval = dependent.Spec.Rollout.Approval
	spec.Source = v1.SourceConfig{SourceType: v1.SourceTypeCatalog, Catalog: &v1.CatalogFilter{PackageName: name, Version: dependency.Range, Channels: dependency.Channels}}
	if filter := dependent.Spec.Source.Catalog; filter != nil && filter.Selector != nil {
		spec.Source.Catalog.Selector = catalogSelector([]string{dependency.Catalog})
	}
	return extension, nil
}

// dependencyPlanner gathers what a catalog.Planner needs.
type dependencyPlanner struct {
	cmd      *cobra.Command
	cluster  *cluster
	registry *registryFlags
	catalogs func() ([]catalog.Listed, error)
	// unreachable is set once an optional pull has failed, so that the others do not each wait in turn.
	unreachable bool
}

func newDependencyPlanner(cmd *cobra.Command, c *cluster, registries *registryFlags) *dependencyPlanner {
	return &dependencyPlanner{
		cmd: cmd, cluster: c, registry: registries.follow(cmd, c),
		catalogs: sync.OnceValues(func() ([]catalog.Listed, error) { return c.catalogs(cmd.Context()) }),
	}
}

// plan looks first in the catalogs that the dependent is limited to, and then in all.
func (p *dependencyPlanner) plan(root catalog.Member, dependent *v1.ClusterExtension, existing []v1.ClusterExtension, upgrades bool) ([]catalog.Dependency, error) {
	listed, err := p.catalogs()
	if err != nil {
		return nil, err
	}
	planner := catalog.Planner{Complete: p.complete, Upgrades: upgrades, Channels: map[string][]string{}}
	planner.Cluster = catalog.Cluster{Installed: ext.InstalledBy(existing), Serves: func(api catalog.API) bool {
		_, err := p.cluster.RESTMapper().RESTMapping(schema.GroupKind{Group: api.Group, Kind: api.Kind}, api.Version)
		return err == nil
	}}
	for _, other := range existing {
		if filter := other.Spec.Source.Catalog; filter != nil {
			planner.Channels[filter.PackageName] = filter.Channels
		}
	}
	if filter := dependent.Spec.Source.Catalog; filter != nil && filter.Selector != nil {
		selector, _ := catalog.NewSelector(filter.Selector) // The root was resolved by it.
		planner.Catalogs = selector.Select(listed)
		if plan, err := planner.Plan(root); err == nil {
			return plan, nil
		}
	}
	planner.Catalogs = catalog.Everything().Select(listed)
	return planner.Plan(root)
}

// root returns the bundle that an extension goes to next.
func (p *dependencyPlanner) root(extension *v1.ClusterExtension) (catalog.Member, error) {
	if image := extension.Spec.Source.Image; image != nil {
		return p.pull(p.cmd.Context(), image.Ref, nil)
	}
	path, err := p.path(extension)
	if err != nil {
		return catalog.Member{}, err
	}
	return catalog.Member{Package: path[0].Package.Name, Bundle: p.complete(path[0])}, nil
}

// path returns the bundles that an extension with a catalog source goes through, or else the one at which it stays.
func (p *dependencyPlanner) path(extension *v1.ClusterExtension) ([]catalog.Choice, error) {
	var installed *catalog.Bundle
	if members := ext.InstalledBy([]v1.ClusterExtension{*extension}); len(members) > 0 {
		installed = members[0].Bundle
	}
	listed, listErr := p.catalogs()
	query, selector, err := catalog.QueryFor(extension.Spec.Source.Catalog, installed)
	if err := cmp.Or(listErr, err); err != nil {
		return nil, err
	}
	choice, err := selector.Select(listed).Resolve(query)
	if err != nil {
		return nil, err
	}
	path := []catalog.Choice{choice}
	for _, choice.Bundle = range choice.Package.Path(choice.Bundle, query) {
		path = append(path, choice)
	}
	return path, nil
}

// complete looks into the image of a bundle for which the catalog lists no requirements, since a catalog written by hand may leave them out.
func (p *dependencyPlanner) complete(choice catalog.Choice) *catalog.Bundle {
	if len(choice.Bundle.Requires) > 0 || p.unreachable {
		return choice.Bundle
	}
	ctx, cancel := context.WithTimeout(p.cmd.Context(), optionalPullTimeout)
	defer cancel()
	member, err := p.pull(ctx, choice.Bundle.Image, choice.Bundle)
	if err != nil {
		p.unreachable = true
		p.cmd.PrintErrln("warning: going by the dependencies that the catalog lists, since bundles cannot be read from here:", terminal.Line(err.Error()))
		return choice.Bundle
	}
	return member.Bundle
}

func (p *dependencyPlanner) pull(ctx context.Context, image string, entry *catalog.Bundle) (catalog.Member, error) {
	fetched, err := p.registry.client().Fetch(ctx, image)
	if err != nil {
		return catalog.Member{}, err
	}
	printWarnings(p.cmd, fetched.Warnings)
	return fetched.Member.Listed(entry), nil
}
