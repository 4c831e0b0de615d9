package bundle

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// csvMetadataProperty is where a catalog repeats these fields of a CSV.
const csvMetadataProperty = "olm.csv.metadata"

// Platform is what a bundle asks of the cluster itself.
type Platform struct {
	MinKubeVersion string                    `json:"minKubeVersion,omitempty"`
	NativeAPIs     []metav1.GroupVersionKind `json:"nativeAPIs,omitempty"`
	// MaxOpenShiftVersion is as written, such as 4.16.
	MaxOpenShiftVersion string `json:"-"`
}

// PlatformOf reads a bundle's Properties, which its revisions record.
func PlatformOf(properties []Property) Platform {
	var platform Platform
	for _, property := range properties {
		switch property.Type {
		case csvMetadataProperty:
			_ = json.Unmarshal(property.Value, &platform) // The last is the one that Parse wrote.
		case "olm.maxOpenShiftVersion":
			platform.MaxOpenShiftVersion = strings.Trim(string(property.Value), `"`)
		}
	}
	return platform
}

// MaxOpenShiftVersion returns the bundle's olm.maxOpenShiftVersion as written, such as 4.16, or "".
func (b *Bundle) MaxOpenShiftVersion() string { return PlatformOf(b.Properties).MaxOpenShiftVersion }

// requirements returns what the CSV needs, as the properties that a catalog would list.
func (c *CSV) requirements() []Property {
	var properties []Property
	add := func(kind string, value any) { properties = append(properties, Property{kind, encode(value)}) }
	for _, required := range slices.Concat(c.Spec.CRDs.Required, c.Spec.APIServices.Required) {
		if _, group, _ := strings.Cut(required.Name, "."); !c.Spec.CRDs.Owns(required.Name) {
			add("olm.gvk.required", metav1.GroupVersionKind{
				Group: cmp.Or(required.Group, group), Version: required.Version, Kind: required.Kind,
			})
		}
	}
	if c.Spec.MinKubeVersion != "" || len(c.Spec.NativeAPIs) > 0 {
		add(csvMetadataProperty, Platform{MinKubeVersion: c.Spec.MinKubeVersion, NativeAPIs: c.Spec.NativeAPIs})
	}
	return properties
}
