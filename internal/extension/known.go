package extension

import (
	"encoding/json"
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// Bundle identifies a bundle without its content.
type Bundle struct {
	// Reference is the image as the spec or the catalog gives it.
	Reference string `json:"reference"`
	// Image is Reference by digest. It is empty until that is known.
	Image string `json:"image,omitempty"`
	// Package, Name and Version are empty for an image that has not been read.
	Package string `json:"package,omitempty"`
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
	// Catalog is where the bundle was found, if in a catalog.
	Catalog string `json:"catalog,omitempty"`
	// Signer is who signed it, if that was verified.
	Signer string `json:"signer,omitempty"`
}

// Known is what an extension's history says about its bundles.
type Known struct {
	// Installed is the bundle that last rolled out completely. It is nil before the first install.
	Installed *Bundle
	// Latest is the bundle of the newest revision that is not archived. It differs from Installed
	// while an upgrade is rolling out, is blocked or awaits approval.
	Latest *Bundle
	// Ran is the bundles of retained revisions that once succeeded, newest first.
	Ran []Bundle

	// retained is the bundles of all revisions, newest first.
	retained []Bundle
}

// KnownOf reads an extension's history.
func KnownOf(extension *v1.ClusterExtension, history revision.History) Known {
	known := Known{Installed: BundleOf(history.Installed()), Latest: BundleOf(history.Live().Newest())}
	if known.Installed == nil {
		known.Installed = decodeNote(extension.Annotations[v1.InstalledBundleAnnotation])
	}
	for _, rev := range slices.Backward(history) {
		known.retained = append(known.retained, *BundleOf(rev))
		if revision.HasSucceeded(rev) {
			known.Ran = append(known.Ran, *BundleOf(rev))
		}
	}
	return known
}

// BundleOf returns a revision's bundle, or nil for no revision.
func BundleOf(rev *v1.ClusterExtensionRevision) *Bundle {
	if rev == nil {
		return nil
	}
	return &Bundle{
		Reference: rev.Annotations[v1.BundleReferenceAnnotation], Image: rev.Spec.Source.Image,
		Package: rev.Annotations[v1.PackageNameAnnotation], Name: rev.Annotations[v1.BundleNameAnnotation],
		Version: revision.Version(rev), Catalog: rev.Annotations[v1.CatalogNameAnnotation], Signer: rev.Annotations[v1.SignerAnnotation],
	}
}

// imageOf returns the digest that a reference last resolved to, or "".
func (k Known) imageOf(reference string) string {
	bundles := k.retained
	if k.Installed != nil {
		bundles = append(slices.Clip(bundles), *k.Installed)
	}
	for _, bundle := range bundles {
		if bundle.Reference == reference && bundle.Image != "" {
			return bundle.Image
		}
	}
	return ""
}

const noteFormat = 1

// note is the stored format of the installed-bundle annotation.
type note struct {
	Format int `json:"format"`
	Bundle
}

// Note returns the value of the installed-bundle annotation for this bundle.
func (b Bundle) Note() string {
	encoded, _ := json.Marshal(note{Format: noteFormat, Bundle: b}) //nolint:errchkjson // Strings and a number always encode.
	return string(encoded)
}

func decodeNote(annotation string) *Bundle {
	var decoded note
	if json.Unmarshal([]byte(annotation), &decoded) != nil || decoded.Format != noteFormat {
		return nil
	}
	return &decoded.Bundle
}
