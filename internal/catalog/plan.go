package catalog

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Dependency is a package to install because another needs it.
type Dependency struct {
	Choice
	// Range is for its ClusterExtension. It keeps later upgrades within what the others need.
	Range string
	// Channels is for it too: the default one, if that has a version that fits.
	Channels []string
	NeededBy string
}

// Planner works out what else must be installed for a bundle to run.
type Planner struct {
	Catalogs Selection
	Cluster  Cluster
	// Complete returns the chosen bundle with any requirements that only its image states.
	Complete func(Choice) *Bundle
	// Upgrades lets the plan move an installed package on to a version that is needed.
	Upgrades bool
	// Channels has, by package, those that an extension follows already.
	Channels map[string][]string
}

// Plan returns the packages that root needs, directly or not, each after those that it needs itself.
// Without Upgrades, an installed package at the wrong version is an error.
func (p Planner) Plan(root Member) ([]Dependency, error) {
	// A later bundle may rule out an earlier choice. Its demand is then kept and the choices are made again.
	// Demands only ever grow, so this ends.
	demands := map[string][]demand{}
	for {
		attempt := planAttempt{Planner: p, root: root, demands: demands, future: p.Cluster.With(root)}
		if err := attempt.satisfyAll(root, root.Bundle.Requires); !errors.Is(err, errChooseAgain) {
			return attempt.plan, err
		}
	}
}

var errChooseAgain = errors.New("an earlier choice no longer fits")

// demand is a requirement for a package or an API, and the package that has it.
type demand struct {
	Requirement
	by string
}

type planAttempt struct {
	Planner
	root    Member
	demands map[string][]demand // by the package that is to meet them
	future  Cluster
	plan    []Dependency
}

func (a *planAttempt) satisfyAll(by Member, requirements []Requirement) error {
	for _, r := range requirements {
		if err := a.satisfy(by, r); err != nil {
			return err
		}
	}
	return nil
}

func (a *planAttempt) satisfy(by Member, r Requirement) error {
	switch {
	case r.Package != nil && !a.fixed(r.Package.Name):
		return a.add(r.Package.Name, demand{r, by.Package})
	case r.All != nil:
		return a.satisfyAll(by, r.All.Of)
	case a.future.meets(r):
		return nil
	case r.API != nil:
		provider, err := a.provider(*r.API)
		if err != nil {
			return fmt.Errorf("%s needs %s: %w", by.Package, r, err)
		}
		return a.add(provider, demand{r, by.Package})
	case r.Any != nil:
		return a.satisfyAny(by, r.Any.Of)
	case r.Package != nil && a.Upgrades && r.Package.Name != a.root.Package:
		return a.add(r.Package.Name, demand{r, by.Package})
	case r.Package != nil:
		return fmt.Errorf("%s needs %s; change the version of that extension first", by.Package, a.future.describe(r))
	}
	return fmt.Errorf("%s needs %s", by.Package, a.future.describe(r))
}

func (a *planAttempt) satisfyAny(by Member, options []Requirement) error {
	var failures []error
	for _, option := range options {
		before, demands := *a, maps.Clone(a.demands)
		err := a.satisfy(by, option)
		if err == nil || errors.Is(err, errChooseAgain) {
			return err
		}
		failures = append(failures, err)
		*a = before
		clear(a.demands)
		maps.Copy(a.demands, demands)
	}
	return errors.Join(failures...)
}

// fixed reports whether the plan has no say in the package's version.
func (a *planAttempt) fixed(name string) bool {
	return name == a.root.Package || a.Cluster.bundleOf(name) != nil
}

func (a *planAttempt) add(name string, d demand) error {
	installed := a.Cluster.bundleOf(name)
	chosen := a.future.bundleOf(name) != installed
	if !slices.ContainsFunc(a.demands[name], func(old demand) bool { return old.String() == d.String() }) {
		a.demands[name] = append(slices.Clip(a.demands[name]), d)
		if chosen {
			return errChooseAgain
		}
	}
	if chosen {
		return nil
	}
	demands := a.demands[name]
	channels, followed := a.Channels[name]
	query := Query{Package: name, Channels: channels, accept: func(b *Bundle) bool {
		alone := Cluster{Installed: []Member{{name, b}}}
		unmet := slices.ContainsFunc(demands, func(d demand) bool { return !alone.meets(d.Requirement) })
		return !unmet && (installed == nil || b.Version.compare(installed.Version) > 0)
	}}
	choice, err := a.Catalogs.Resolve(query)
	if err != nil {
		var needs []string
		for _, d := range demands {
			needs = append(needs, fmt.Sprintf("%s needs %s", d.by, d.Requirement))
		}
		return fmt.Errorf("%s: %w", strings.Join(needs, " and "), err)
	}
	query.Channels, _ = choice.Package.Default()
	if !followed { // Without a default, all count again.
		if usual, err := a.Catalogs.Resolve(query); err == nil {
			choice, channels = usual, query.Channels
		}
	}
	choice.Bundle = a.Complete(choice)
	member := Member{name, choice.Bundle}
	a.future = a.future.With(member)
	if err := a.satisfyAll(member, choice.Bundle.Requires); err != nil {
		return err
	}
	a.plan = append(a.plan, Dependency{
		Choice: choice, Range: rangeFor(choice, channels, demands), Channels: channels, NeededBy: d.by,
	})
	return nil
}

// provider returns the one package that provides an API, among the catalogs of the highest priority that have any.
func (a *planAttempt) provider(api API) (string, error) {
	byPriority := map[int32][]string{}
	for _, catalog := range a.Catalogs.Loaded {
		for name, pkg := range catalog.Index.Packages {
			if slices.ContainsFunc(pkg.Bundles, func(b Bundle) bool { return slices.Contains(b.Provides, api) }) {
				byPriority[catalog.Priority] = append(byPriority[catalog.Priority], name)
			}
		}
	}
	if len(byPriority) == 0 {
		return "", errors.New("no package in the catalogs provides it")
	}
	names := slices.Compact(slices.Sorted(slices.Values(byPriority[slices.Max(slices.Collect(maps.Keys(byPriority)))])))
	if len(names) > 1 {
		return "", fmt.Errorf("%s provide it; install the one that you want first", quoted(names, " and "))
	}
	if a.fixed(names[0]) && (!a.Upgrades || names[0] == a.root.Package) {
		return "", fmt.Errorf("another version of %s provides it; change the version of that extension first", names[0])
	}
	return names[0], nil
}

// maxRangeLength is the API's limit on spec.source.catalog.version.
const maxRangeLength = 64

// rangeFor returns the demanded ranges as an extension's version range. The two
// syntaxes differ at the edges, so where the result would pick another bundle, it is the exact version.
func rangeFor(choice Choice, channels []string, demands []demand) string {
	var terms []string
	for _, d := range demands {
		if d.Package != nil && d.Package.Range != "" {
			terms = append(terms, d.Package.Range)
		}
	}
	text := strings.Join(terms, " ")
	parsed, err := ParseRange(text)
	if err == nil && len(text) <= maxRangeLength && (len(terms) < 2 || !strings.Contains(text, "||")) {
		picked := Query{Range: parsed}.route(newGraph(choice.Package, channels))
		if len(picked) > 0 && picked[0].Name == choice.Bundle.Name {
			return text
		}
	}
	return choice.Bundle.Version.String()
}
