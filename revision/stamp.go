package revision

import (
	"cmp"
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// Stamp says which bundle and config a revision has, in a form that outlasts it.
// Each object carries the stamp of the revision that last wrote it, and the extension that of the installed one.
type Stamp struct {
	Format int `json:"format"`
	Bundle
	ConfigHash string `json:"configHash,omitempty"`
	// Config is where the store has the inline config, for as long as the extension exists.
	Config v1.ContentRef `json:"config,omitzero"`
	// Values and Output are a chart's, so that a lost history has nothing generated anew.
	Values v1.ContentRef `json:"values,omitzero"`
	Output v1.ContentRef `json:"output,omitzero"`
	// RolledBackFrom is the content that an automatic rollback has left, as Content.String gives it.
	RolledBackFrom string `json:"rolledBackFrom,omitempty"`
	// Created and Revision order stamps. Numbers alone would not, since they begin again with a new extension.
	Created  int64 `json:"created,omitempty"`
	Revision int64 `json:"revision,omitempty"`
	// NotedFor is only in an extension's own stamp. If it is another extension's UID, the stamp came with a restore.
	NotedFor types.UID `json:"notedFor,omitempty"`
}

const stampFormat = 1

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

// Digest returns the digest of the bundle's image, or "" while that is not known.
func (b Bundle) Digest() string { return DigestOf(b.Image) }

// AreOtherPackages reports whether two bundles are known to be of different operators.
func AreOtherPackages(a, b Bundle) bool {
	return a.Package != "" && b.Package != "" && a.Package != b.Package
}

// BundleOf returns a revision's bundle, or nil for no revision.
func BundleOf(rev *v1.ClusterExtensionRevision) *Bundle {
	if rev == nil {
		return nil
	}
	return &Bundle{
		Reference: rev.Annotations[v1.BundleReferenceAnnotation],
		Image:     rev.Spec.Source.Image,
		Package:   rev.Annotations[v1.PackageNameAnnotation],
		Name:      rev.Annotations[v1.BundleNameAnnotation],
		Version:   Version(rev),
		Catalog:   rev.Annotations[v1.CatalogNameAnnotation],
		Signer:    rev.Annotations[v1.SignerAnnotation],
	}
}

// StampOf returns a revision's stamp.
func StampOf(rev *v1.ClusterExtensionRevision) Stamp {
	return Stamp{
		Bundle: *BundleOf(rev), ConfigHash: rev.Spec.Key.ConfigHash, Config: rev.Spec.Source.Config,
		Values: rev.Spec.Source.Values, Output: rev.Spec.Source.Output,
		RolledBackFrom: rev.Annotations[v1.RolledBackFromAnnotation],
		Created:        max(0, rev.CreationTimestamp.Unix()), Revision: rev.Spec.Revision,
	}
}

// IsManifests reports whether the stamp is that of a chart or of plain manifests.
func (s *Stamp) IsManifests() bool { return s != nil && s.Output.Digest != "" }

// CameWithRestore reports whether an extension's own stamp was made for an earlier one. A migration's names no revision.
func (s Stamp) CameWithRestore(extension *v1.ClusterExtension) bool {
	return s.Created != 0 && s.NotedFor != extension.UID
}

// Content returns the stamp's bundle and config.
func (s Stamp) Content() Content { return Content{BundleDigest: s.Digest(), ConfigHash: s.ConfigHash} }

// CompareStamps orders stamps by age, the oldest first.
func CompareStamps(a, b Stamp) int {
	return cmp.Or(cmp.Compare(a.Created, b.Created), cmp.Compare(a.Revision, b.Revision))
}

// ParseStamp reads the value of an annotation. It returns nil for one that is absent or cannot be read.
func ParseStamp(annotation string) *Stamp {
	var stamp Stamp
	if annotation == "" || json.Unmarshal([]byte(annotation), &stamp) != nil || stamp.Format != stampFormat {
		return nil
	}
	return &stamp
}

// String is the form that an annotation stores.
func (s Stamp) String() string {
	s.Format = stampFormat
	encoded, _ := json.Marshal(s) //nolint:errchkjson // Strings and numbers always encode.
	return string(encoded)
}
