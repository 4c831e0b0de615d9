package preview

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/revisor-k8s/revisor/internal/bundle"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/check"
	"github.com/revisor-k8s/revisor/internal/diff"
	"github.com/revisor-k8s/revisor/revision"
)

// A Profile is what someone should know of a bundle before they install it. It is the output of show.
type Profile struct {
	Package            string   `json:"package"`
	Version            string   `json:"version"`
	Description        string   `json:"description,omitempty"`
	InstallModes       []string `json:"installModes,omitempty"`
	SuggestedNamespace string   `json:"suggestedNamespace,omitempty"`
	MinKubeVersion     string   `json:"minKubeVersion,omitempty"`
	// Provides has the kinds of its CRDs.
	Provides []catalog.API `json:"provides,omitempty"`
	// Requires has the packages and APIs that other operators must provide.
	Requires []string `json:"requires,omitempty"`
	// Unshipped has the ConfigMaps and Secrets that its pods need, and that it does not bring.
	Unshipped []check.Reference `json:"unshipped,omitempty"`
	// Samples are the custom resources that its authors suggest.
	Samples  []map[string]any `json:"samples,omitempty"`
	Warnings []string         `json:"warnings,omitempty"`

	diff.Report `json:",inline"`
}

// ProfileOf describes a bundle.
func ProfileOf(b Offline) (profile Profile, err error) {
	annotations := b.CSV.Metadata.Annotations
	profile = Profile{
		Package: b.Package, Version: b.Version, Description: annotations["description"],
		SuggestedNamespace: b.CSV.SuggestedNamespace(), MinKubeVersion: b.CSV.Spec.MinKubeVersion,
		Unshipped: check.Unshipped(b.Manifests),
	}
	for _, mode := range b.CSV.Spec.InstallModes {
		if mode.Supported {
			profile.InstallModes = append(profile.InstallModes, string(mode.Type))
		}
	}
	var member catalog.Member
	member, profile.Warnings = catalog.MemberOf(b.Bundle)
	for _, requirement := range member.Bundle.Requires {
		profile.Requires = append(profile.Requires, requirement.String())
	}
	if samples := annotations["alm-examples"]; samples != "" {
		if err := json.Unmarshal([]byte(samples), &profile.Samples); err != nil {
			profile.Samples = nil
			profile.Warnings = append(profile.Warnings, fmt.Sprintf("its samples in alm-examples cannot be read: %v", err))
		}
	}
	profile.Samples = slices.DeleteFunc(profile.Samples, func(sample map[string]any) bool { return len(sample) == 0 })
	if profile.Provides, err = servedAPIs(b.Manifests); err != nil {
		return Profile{}, err
	}
	profile.Report, err = diff.Compare(nil, b.Manifests)
	return profile, err
}

func servedAPIs(manifests []*unstructured.Unstructured) (apis []catalog.API, _ error) {
	for _, manifest := range manifests {
		if manifest.GetKind() != bundle.KindCRD {
			continue
		}
		crd, err := revision.AsCRD(manifest)
		if err != nil {
			return nil, err
		}
		for _, version := range crd.Spec.Versions {
			if version.Served {
				apis = append(apis, catalog.API{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind})
			}
		}
	}
	return apis, nil
}
