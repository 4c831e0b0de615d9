package catalog

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/bundle/document"
)

// MemberOf reads what a bundle says that it needs, in dependencies.yaml too, and what it provides.
// It passes over a requirement that cannot be read, with a warning: OLMv1 installs such a bundle.
func MemberOf(content *bundle.Bundle) (member Member, warnings []string) {
	version, _ := ParseVersion(content.Version) // Without one, it counts as 0.0.0.
	own := &Bundle{Name: content.Name, Version: version, Provides: providedBy(content)}
	for _, p := range content.Properties {
		value, _ := document.ReadOne(p.Value) // It was read from a file before.
		var err error
		if own.Requires, err = appendRequirement(own.Requires, property{p.Type, value}); err != nil {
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

func providedBy(content *bundle.Bundle) []API {
	var apis []API
	for _, object := range content.Objects {
		var crd struct {
			Spec struct {
				Group    string
				Names    struct{ Kind string }
				Versions []struct{ Name string }
			}
		}
		if object.Kind != bundle.KindCRD || json.Unmarshal(object.JSON, &crd) != nil {
			continue
		}
		for _, version := range crd.Spec.Versions {
			apis = append(apis, API{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind})
		}
	}
	return apis
}
