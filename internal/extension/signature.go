package extension

import (
	"slices"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/registry/names"
	"github.com/revisor-k8s/revisor/revision"
)

// HasRun reports whether an extension runs the bundle of an image, given by digest, or has once rolled it out in full.
// Only such a bundle is exempt from the signature policy, so that repairs and rollbacks need no registry.
func HasRun(extension *v1.ClusterExtension, history revision.History, image string) bool {
	known := knownBy(extension, history)
	bundles := known.ran
	for _, current := range []*revision.Bundle{known.installed, revision.BundleOf(history.Running())} {
		if current != nil {
			bundles = append(bundles, *current)
		}
	}
	return slices.ContainsFunc(bundles, func(ran revision.Bundle) bool { return ran.Image != "" && ran.Digest() == revision.DigestOf(image) })
}

// ImageToVerify returns the image that the signature policy must accept before a revision's first write, or "" if its
// bundle has run. The name is the one that the revision was last asked for by, since a bundle may move to where it is
// signed, and keep its revision.
func ImageToVerify(extension *v1.ClusterExtension, history revision.History, rev *v1.ClusterExtensionRevision) string {
	image := rev.Spec.Source.Image
	others := history.Except(func(other *v1.ClusterExtensionRevision) bool {
		return other.Name == rev.Name && !revision.HasSucceeded(other) // That it has passed its checks is no proof.
	})
	if HasRun(extension, others, image) {
		return ""
	}
	if asked, err := names.ParseImage(rev.Annotations[v1.BundleReferenceAnnotation]); err == nil && image != "" {
		return asked.Context().Digest(revision.DigestOf(image)).Name()
	}
	return image
}

// mayReuse reports whether a revision's copy of a bundle may stand for a pull of the chosen one. A bundle that has not
// run must be found under the name that the policy will judge it by, or any name could borrow a laxer scope.
func (g *gatherer) mayReuse(rev *v1.ClusterExtensionRevision, chosen revision.Bundle) bool {
	return rev.Spec.Source.Image == chosen.Image || rev.Annotations[v1.BundleReferenceAnnotation] == chosen.Reference ||
		HasRun(g.Extension, g.History, chosen.Image)
}
