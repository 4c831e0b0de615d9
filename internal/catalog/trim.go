package catalog

import (
	"fmt"
	"slices"
	"strings"
)

// Want picks some versions of a package. Without a range, it picks the newest of its channel, or of the default one.
type Want struct {
	Package, Channel string
	Range            Range
}

// ParseWant reads PACKAGE[/CHANNEL][@RANGE].
func ParseWant(text string) (Want, error) {
	name, versions, ranged := strings.Cut(text, "@")
	pkg, channel, _ := strings.Cut(strings.TrimSpace(name), "/")
	parsed, err := ParseRange(versions)
	if pkg == "" || strings.ContainsAny(pkg, " ,:=<>") || ranged && strings.TrimSpace(versions) == "" {
		err = fmt.Errorf(`%q is not of the form PACKAGE[/CHANNEL][@RANGE], such as "widgets" or "widgets/stable@>=1.2 <2"`, text)
	}
	return Want{Package: pkg, Channel: channel, Range: parsed}, err
}

// Trim returns the part of a catalog that holds the wanted bundles, all that they depend on, and the steps between
// them: where upgrades led from one kept bundle to another, they still do. No edge is made up, so none is untested.
// complete adds the requirements that only a bundle's image states. Those that the catalog cannot meet become Warnings.
func Trim(whole Catalog, wants []Want, complete func(Choice) *Bundle) (*Index, error) {
	t := trimmer{whole: whole, kept: map[string]map[string]bool{}}
	for _, want := range wants {
		if err := t.want(want); err != nil {
			return nil, err
		}
	}
	planner := Planner{Catalogs: Selection{Loaded: []Catalog{whole}}, Complete: complete}
	for len(t.unplanned) > 0 {
		for len(t.unplanned) > 0 {
			next := t.unplanned[0]
			t.unplanned = t.unplanned[1:]
			t.keepDependencies(planner, Member{Package: next.Package.Name, Bundle: complete(next)})
		}
		for _, name := range whole.Index.PackageNames() {
			if t.kept[name] != nil {
				t.keepSteps(whole.Index.Packages[name])
			}
		}
	}
	trimmed := &Index{Packages: map[string]*Package{}, Warnings: t.warnings}
	for name, kept := range t.kept {
		trimmed.Packages[name] = whole.Index.Packages[name].only(kept)
	}
	return trimmed, nil
}

type trimmer struct {
	whole     Catalog
	kept      map[string]map[string]bool // by the names of the package and the bundle
	unplanned []Choice
	warnings  []string
}

func (t *trimmer) keep(pkg *Package, bundle *Bundle) {
	if t.kept[pkg.Name] == nil {
		t.kept[pkg.Name] = map[string]bool{}
	}
	if !t.kept[pkg.Name][bundle.Name] {
		t.kept[pkg.Name][bundle.Name] = true
		t.unplanned = append(t.unplanned, Choice{Catalog: t.whole.Name, Package: pkg, Bundle: bundle})
	}
}

func (t *trimmer) want(want Want) error {
	query := Query{Package: want.Package, Range: want.Range}
	newestOnly := want.Range.String() == ""
	if pkg := t.whole.Index.Packages[want.Package]; want.Channel != "" {
		query.Channels = []string{want.Channel}
	} else if newestOnly && pkg != nil && pkg.channel(pkg.DefaultChannel) != nil {
		query.Channels = []string{pkg.DefaultChannel}
	}
	choice, err := Resolve([]Catalog{t.whole}, query)
	if err != nil {
		return err
	}
	for _, bundle := range newGraph(choice.Package, query.Channels).bundles {
		if bundle.Name == choice.Bundle.Name || !newestOnly && want.Range.Holds(bundle.Version) {
			t.keep(choice.Package, bundle)
		}
	}
	return nil
}

// keepDependencies keeps what an install with dependencies would choose from the whole catalog, and so from the trimmed
// one.
func (t *trimmer) keepDependencies(planner Planner, member Member) {
	plan, err := planner.Plan(member)
	if err != nil {
		// The cluster or another catalog may meet a requirement that this one cannot. The others are still needed,
		// so each is planned alone, and one level deep: what is kept gets its own turn.
		plan = nil
		planner.Complete = func(c Choice) *Bundle { return needing(*c.Bundle) }
		for _, r := range member.Bundle.Requires {
			part, err := planner.Plan(Member{Package: member.Package, Bundle: needing(*member.Bundle, r)})
			if warning := fmt.Sprintf("a dependency is left out: %v", err); err != nil && !slices.Contains(t.warnings, warning) {
				t.warnings = append(t.warnings, warning)
			}
			plan = append(plan, part...)
		}
	}
	for _, d := range plan {
		t.keep(d.Package, d.Package.Bundle(d.Bundle.Name))
	}
}

func needing(b Bundle, requirements ...Requirement) *Bundle {
	b.Requires = requirements
	return &b
}

// keepSteps joins the kept bundles again in each channel, and in all together, since an extension may follow either.
func (t *trimmer) keepSteps(pkg *Package) {
	graphs := make([]graph, 0, len(pkg.Channels)+1)
	for _, channel := range pkg.Channels {
		graphs = append(graphs, newGraph(pkg, []string{channel.Name}))
	}
	isKept := func(b *Bundle) bool { return t.kept[pkg.Name][b.Name] }
	for _, g := range append(graphs, newGraph(pkg, nil)) {
		for _, from := range matching(g.bundles, isKept) {
			targets, shortest := g.reachable(from)
			var joined ways[*Bundle]
			// Oldest first, so that the way to a near one also serves those behind it.
			for _, to := range slices.Backward(matching(targets, isKept)) {
				if joined == nil {
					joined = walk(from, func(b *Bundle) []*Bundle { return matching(g.successors(b), isKept) })
				}
				if !joined.has(to) {
					for _, step := range shortest.to(to) {
						t.keep(pkg, step)
					}
					joined = nil
				}
			}
		}
	}
}

// only leaves each entry its edges from bundles that are gone: one of those may be installed.
func (p *Package) only(kept map[string]bool) *Package {
	trimmed := *p
	trimmed.Bundles = slices.DeleteFunc(slices.Clone(p.Bundles), func(b Bundle) bool { return !kept[b.Name] })
	trimmed.Channels = nil
	for _, channel := range p.Channels {
		channel.Entries = slices.DeleteFunc(slices.Clone(channel.Entries), func(e Entry) bool { return !kept[e.Name] })
		if len(channel.Entries) > 0 {
			trimmed.Channels = append(trimmed.Channels, channel)
		}
	}
	if newest := trimmed.ChannelsOf(trimmed.Bundles[0].Name); len(newest) > 0 && trimmed.channel(p.DefaultChannel) == nil {
		trimmed.DefaultChannel = newest[0]
	}
	return &trimmed
}
