// Package migrate takes over extensions from OLMv1, and from Revisor's Helm applier.
//
// What ran before appears in the history as a revision without a key, which is never enforced: either one of
// OLMv1's own, or an empty one that stands for a release. The first real revision is then made from the same bundle.
// Every step can be repeated, and the sign that work is left goes last, so a crash loses nothing.
package migrate

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/catalog"
	"github.com/revisor-k8s/revisor/internal/helm"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/internal/resolve"
	"github.com/revisor-k8s/revisor/revision"
)

// ErrPaused means that an extension cannot move in without writes to its objects.
var ErrPaused = errors.New("paused before moving in; clear spec.rollout.paused to go on")

// Mover prepares extensions for their first revision.
type Mover struct {
	// Client reads without a cache.
	Client client.Client
	// WriterFor returns the client that writes an extension's objects.
	WriterFor func(*v1.ClusterExtension) (client.Client, error)
	// Releases are those to leave behind. It is nil while the Helm applier is in use.
	Releases *helm.Releases
	// OLMNamespace is where OLMv1 keeps its releases.
	OLMNamespace string
	// CertProvider is the controller's.
	CertProvider render.CertProvider
}

// Move takes the next step for an extension with these revisions, and makes no request if there is none.
// If it reports a change, the extension or a revision has been written, and must be read again before a revision is made.
func (m Mover) Move(ctx context.Context, extension *v1.ClusterExtension, history revision.History) (changed bool, err error) {
	if isOLMs(extension, history) {
		return true, m.fromOLM(ctx, extension, history)
	}
	if m.Releases == nil || extension.DeletionTimestamp != nil {
		return false, nil
	}
	if newest := history.Newest(); newest != nil && !revision.HasKey(newest) && newest.Spec.Source.Image != "" {
		// Left in place, the release would let `helm uninstall` take the operator away.
		return false, m.Releases.Delete(ctx, extension)
	}
	if len(history) > 0 || extension.Status.LatestRevision == 0 && extension.Annotations[v1.InstalledBundleAnnotation] == "" {
		return false, nil
	}
	releases, err := m.Releases.Load(ctx, extension)
	if err != nil || len(releases) == 0 {
		return false, err
	}
	// The objects are ours already.
	release := releases.Newest()
	return true, m.standIn(ctx, extension, release.Annotations, release.Spec.Source, revision.HasSucceeded(release))
}

// standIn records what ran before as an empty revision. It takes the next number, so that a pass with a stale cache cannot.
func (m Mover) standIn(ctx context.Context, extension *v1.ClusterExtension, from map[string]string, source v1.RevisionSource, succeeded bool) error {
	annotations := map[string]string{v1.ChangeCauseAnnotation: "found running at " + from[v1.BundleVersionAnnotation]}
	for _, key := range append(slices.Clone(bundleKeys), v1.CatalogNameAnnotation, v1.ProxyPartsAnnotation) {
		if from[key] != "" {
			annotations[key] = from[key]
		}
	}
	if succeeded {
		annotations[v1.SucceededAnnotation] = "true"
	}
	number := extension.Status.LatestRevision + 1
	return m.Client.Create(ctx, &v1.ClusterExtensionRevision{
		ObjectMeta: metav1.ObjectMeta{
			Name: revision.Name(extension.Name, number), Labels: v1.OwnerLabels(extension.Name), Annotations: annotations,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(extension, v1.GroupVersion.WithKind(v1.ClusterExtensionKind))},
		},
		Spec: v1.ClusterExtensionRevisionSpec{LifecycleState: v1.LifecycleStateActive, Revision: number, Source: source, Phases: []v1.Phase{}},
	})
}

// bundleKeys say which bundle a revision or a release runs.
var bundleKeys = []string{v1.PackageNameAnnotation, v1.BundleNameAnnotation, v1.BundleVersionAnnotation, v1.BundleReferenceAnnotation}

// Kept returns the bundle that an extension must run until it has moved in, whatever its catalogs offer.
// It is nil after that, and when the spec rules that bundle out, which is also the way out if it cannot be run.
func Kept(extension *v1.ClusterExtension, history revision.History) *resolve.Bundle {
	filter := extension.Spec.Source.Catalog
	// An upgrade that was under way has changed objects already, so it is finished and not undone.
	former := resolve.BundleOf(history.Last(func(rev *v1.ClusterExtensionRevision) bool { return !revision.HasKey(rev) }))
	moved := slices.ContainsFunc(history, func(rev *v1.ClusterExtensionRevision) bool { return revision.HasKey(rev) && revision.HasSucceeded(rev) })
	if filter == nil || former == nil || moved || former.Reference == "" || former.Package != filter.PackageName {
		return nil
	}
	version, versionErr := catalog.ParseVersion(former.Version)
	allowed, rangeErr := catalog.ParseRange(filter.Version)
	if versionErr != nil || rangeErr != nil || !allowed.Holds(version) {
		return nil
	}
	return former
}
