package extension

import (
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/registry/names"
	"github.com/revisor-k8s/revisor/revision"
)

// HasRun reports whether an extension runs the bundle of an image, given by digest, or has once rolled it out in full.
// Only such a bundle is exempt from the signature policy, so that repairs and rollbacks need no registry.
func HasRun(extension *v1.ClusterExtension, history revision.History, image string) bool {
	known := KnownOf(extension, history)
	bundles := known.Ran
	for _, current := range []*Bundle{known.Installed, BundleOf(history.Running())} {
		if current != nil {
			bundles = append(bundles, *current)
		}
	}
	return slices.ContainsFunc(bundles, func(ran Bundle) bool {
		return ran.Image != "" && applier.DigestOf(ran.Image) == applier.DigestOf(image)
	})
}

// ImageToVerify returns the image that the signature policy must accept before a revision's first write, or "" if its
// bundle has run. The name is the one that the revision was last asked for by, since a bundle may move to where it is
// signed, and keep its revision.
func ImageToVerify(extension *v1.ClusterExtension, history revision.History, rev *v1.ClusterExtensionRevision) string {
	image := rev.Spec.Source.Image
	if HasRun(extension, history, image) {
		return ""
	}
	if asked, err := names.ParseImage(rev.Annotations[v1.BundleReferenceAnnotation]); err == nil && image != "" {
		return asked.Context().Digest(applier.DigestOf(image)).Name()
	}
	return image
}

// mayReuse reports whether a revision's copy of a bundle may stand for a pull of the chosen one. A bundle that has not
// run must be found under the name that the policy will judge it by, or any name could borrow a laxer scope.
func (g *gatherer) mayReuse(rev *v1.ClusterExtensionRevision, chosen Bundle) bool {
	return rev.Spec.Source.Image == chosen.Image || rev.Annotations[v1.BundleReferenceAnnotation] == chosen.Reference ||
		HasRun(g.Extension, g.History, chosen.Image)
}
