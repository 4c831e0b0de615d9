package catalog

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

// Completed returns the entry with the requirements that the bundle's own properties add, dependencies.yaml among them.
// It passes over a requirement that cannot be read, with a warning: OLMv1 installs such a bundle.
func (b Bundle) Completed(properties []bundle.Property) (completed *Bundle, warnings []string) {
	for _, p := range properties {
		var err error
		if b.Requires, err = appendRequirement(b.Requires, property{Type: p.Type, Value: lazyValue{json: p.Value}}); err != nil {
			warnings = append(warnings, fmt.Sprintf("ignored the %s of %s: %v", p.Type, b.Name, err))
		}
	}
	return &b, warnings
}

// MemberOf describes a pulled bundle, adding to its catalog entry if it has one.
func MemberOf(content *bundle.Bundle, entry *Bundle) (Member, []string) {
	if entry == nil {
		version, _ := ParseVersion(content.Version) // A bundle without a version meets no range.
		entry = &Bundle{Name: content.Name, Version: version}
	}
	completed, warnings := entry.Completed(content.Properties)
	completed.Provides = slices.Concat(completed.Provides, providedBy(content))
	return Member{Package: content.Package, Bundle: completed}, warnings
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
		if object.Kind != "CustomResourceDefinition" || json.Unmarshal(object.JSON, &crd) != nil {
			continue
		}
		for _, version := range crd.Spec.Versions {
			apis = append(apis, API{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind})
		}
	}
	return apis
}
