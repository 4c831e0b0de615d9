package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/revision"
)

// warnIfMoved is for someone who has pushed a tag or a version again. Revisor keeps the content that it first had.
func (f *registryFlags) warnIfMoved(cmd *cobra.Command, edited *v1.ClusterExtension, history revision.History) {
	image, chart := edited.Spec.Source.Image, edited.Spec.Source.Chart
	var rev *v1.ClusterExtensionRevision
	switch {
	case image != nil && image.PollIntervalMinutes == 0:
		rev = history.Last(func(r *v1.ClusterExtensionRevision) bool { return revision.BundleOf(r).Reference == image.Ref })
	case chart != nil && chart.Digest == "":
		version := strings.TrimPrefix(chart.Version, "v")
		rev = history.Last(func(r *v1.ClusterExtensionRevision) bool { return revision.Version(r) == version })
	}
	if rev == nil {
		return
	}
	reference := revision.BundleOf(rev).Reference
	pinned, err := f.client().Resolve(cmd.Context(), reference)
	_, digest, _ := strings.Cut(pinned, "@")
	if err != nil || digest == rev.Spec.Key.BundleDigest { // Only the controller must be able to reach the registry.
		return
	}
	if chart != nil {
		pinned = fmt.Sprintf("%s:%s@%s --repo %s", chart.Name, chart.Version, digest, chart.Repository)
	}
	printWarnings(cmd, []string{fmt.Sprintf("%s has moved since revision %d took it, and is not pulled again. "+
		"To take what it names now: revisor upgrade %s %s", reference, rev.Spec.Revision, edited.Name, pinned)})
}
