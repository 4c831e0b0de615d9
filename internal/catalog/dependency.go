package catalog

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// Member is a bundle of a package that is in a cluster, or is about to be.
type Member struct {
	Package string
	Bundle  *Bundle
}

// MemberOf reads what a bundle says that it needs, in dependencies.yaml too, and what it provides.
// It passes over a requirement that cannot be read, with a warning: OLMv1 installs such a bundle.
func MemberOf(content *bundle.Bundle) (member Member, warnings []string) {
	version, _ := ParseVersion(content.Version) // Without one, it counts as 0.0.0.
	own := &Bundle{Name: content.Name, Version: version}
	for _, object := range content.Objects {
		crd := object.CRD()
		for _, served := range crd.Versions {
			own.Provides = append(own.Provides, API{Group: crd.Group, Version: served.Name, Kind: crd.Names.Kind})
		}
	}
	for _, p := range content.Properties {
		value, _ := document.ReadOne(p.Value) // It was read from a file before.
		var err error
		if own.Requires, err = appendRequirement(own.Requires, p.Type, value); err != nil {
			warnings = append(warnings, fmt.Sprintf("ignored the %s of %s: %v", p.Type, content.Name, err))
		}
	}
	return Member{Package: content.Package, Bundle: own}, warnings
}

// Listed returns the member as its catalog's entry, if it has one, with what both say of needs and APIs.
func (m Member) Listed(entry *Bundle) Member {
	if entry == nil {
		return m
	}
	merged := *entry
	merged.Provides = slices.Concat(entry.Provides, m.Bundle.Provides)
	for _, r := range m.Bundle.Requires {
		merged.Requires = withRequirement(merged.Requires, r)
	}
	return Member{Package: m.Package, Bundle: &merged}
}

// Cluster is what can meet a requirement.
type Cluster struct {
	Installed []Member
	// Serves reports whether the API server serves a kind, whoever put it there. Nil serves none.
	Serves func(API) bool
}

// With returns the cluster as it will be once the members have been installed or upgraded.
func (c Cluster) With(members ...Member) Cluster {
	c.Installed = slices.DeleteFunc(slices.Clone(c.Installed), func(old Member) bool {
		return slices.ContainsFunc(members, func(m Member) bool { return m.Package == old.Package })
	})
	c.Installed = append(c.Installed, members...)
	return c
}

// bundleOf returns the installed bundle of a package, or nil.
func (c Cluster) bundleOf(pkg string) *Bundle {
	return cmp.Or(find(c.Installed, func(m Member) bool { return m.Package == pkg }), &Member{}).Bundle
}

func (c Cluster) meets(r Requirement) bool {
	switch {
	case r.Package != nil:
		return slices.ContainsFunc(c.Installed, func(m Member) bool {
			return m.Package == r.Package.Name && r.Package.holds(m.Bundle.Version)
		})
	case r.API != nil:
		return slices.ContainsFunc(c.Installed,
			func(m Member) bool { return slices.Contains(m.Bundle.Provides, *r.API) }) ||
			c.Serves != nil && c.Serves(*r.API)
	case r.All != nil:
		return len(c.unmet(r.All.Of)) == 0
	case r.Any != nil:
		return slices.ContainsFunc(r.Any.Of, c.meets)
	case r.Not != nil:
		return !slices.ContainsFunc(r.Not.Of, c.meets)
	}
	return false
}

func (c Cluster) unmet(requirements []Requirement) []Requirement {
	return slices.DeleteFunc(slices.Clone(requirements), c.meets)
}

// Missing describes each requirement of the member that the cluster does not meet.
func (c Cluster) Missing(member Member) (missing []string) {
	for _, r := range c.With(member).unmet(member.Bundle.Requires) {
		missing = append(missing, c.describe(r))
	}
	return missing
}

// Loses describes each requirement of the member that this cluster meets and the next does not.
func (c Cluster) Loses(member Member, next Cluster) (lost []string) {
	for _, r := range next.unmet(member.Bundle.Requires) {
		if c.meets(r) {
			lost = append(lost, r.String())
		}
	}
	return lost
}

func (c Cluster) describe(r Requirement) string {
	text := r.String()
	if r.Package != nil && c.bundleOf(r.Package.Name) != nil {
		text += fmt.Sprintf(" (%s is installed)", c.bundleOf(r.Package.Name).Version)
	}
	if r.FailureMessage != "" {
		text += fmt.Sprintf(" (%s)", r.FailureMessage)
	}
	return text
}

// Deadlocked reports whether the member waits only for others that are in turn
// waiting for it. Such a ring can only go in together.
func (c Cluster) Deadlocked(member Member, waiting []Member) bool {
	waitsFor := func(a, b Member) bool {
		return len(c.With(a, b).unmet(a.Bundle.Requires)) < len(c.With(a).unmet(a.Bundle.Requires))
	}
	ring := closure(member, waiting, waitsFor)
	waitingForMember := closure(member, waiting, func(a, b Member) bool { return waitsFor(b, a) })
	together := c.With(ring...)
	return len(ring) > 1 && !slices.ContainsFunc(ring, func(m Member) bool {
		return !slices.Contains(waitingForMember, m) || len(together.unmet(m.Bundle.Requires)) > 0
	})
}

// closure returns start and all of others that a chain of links leads to.
func closure(start Member, others []Member, linked func(from, to Member) bool) []Member {
	found := []Member{start}
	for i := 0; i < len(found); i++ {
		for _, other := range others {
			if !slices.Contains(found, other) && linked(found[i], other) {
				found = append(found, other)
			}
		}
	}
	return found
}
