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
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	ext "github.com/revisor-k8s/revisor/internal/extension"
	"github.com/revisor-k8s/revisor/internal/helm"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

// ErrPaused means that an extension cannot move in without writes to its objects.
var ErrPaused = errors.New("paused before moving in; clear spec.rollout.paused to go on")

// Mover prepares extensions for their first revision.
type Mover struct {
	// Client reads without a cache.
	Client client.Client
	Writer *kube.Writer
	Guard  *guard.Guard
	// Releases are those to leave behind. It is nil while the Helm applier is in use.
	Releases *helm.Releases
	// OLMNamespace is where OLMv1 keeps its releases.
	OLMNamespace string
	// CertProvider is the controller's.
	CertProvider render.CertProvider
}

// Move takes the next step for an extension with these revisions, and makes no request if there is none.
// If it reports a change, the extension or a revision has been written, and must be read again before a revision is made.
func (m Mover) Move(
	ctx context.Context, extension *v1.ClusterExtension, history revision.History,
) (changed bool, err error) {
	if isOLMs(extension, history) {
		return true, m.fromOLM(ctx, extension, history)
	}
	if m.Releases == nil || extension.DeletionTimestamp != nil {
		return false, nil
	}
	if newest := history.Newest(); newest != nil && !revision.HasKey(newest) && newest.Spec.Source.Image != "" {
		// Left in place, the release would let `helm uninstall` take the operator away.
		return false, m.Releases.Remove(ctx, extension)
	}
	if len(history) > 0 || extension.Status.LatestRevision == 0 && extension.Annotations[v1.InstalledBundleAnnotation] == "" {
		return false, nil
	}
	releases, err := m.Releases.Load(ctx, extension)
	if err != nil || len(releases) == 0 {
		return false, err
	}
	// The objects are ours already. An upgrade that is under way is finished, but one that has failed is not what runs.
	release := releases.Newest()
	hasFailed := func(failure ext.Failure) bool {
		return failure.Digest == release.Spec.Key.BundleDigest && failure.ConfigHash == ""
	}
	if installed := releases.Installed(); installed != nil && slices.ContainsFunc(ext.FailuresOf(extension), hasFailed) {
		release = installed
	}
	return true, m.Client.Create(ctx, standIn(extension, release.Annotations, release.Spec.Source, revision.HasSucceeded(release)))
}

// Former returns the history that an extension will have once Move has taken it from OLMv1, and whether that is still to come.
// It writes nothing.
func (m Mover) Former(
	ctx context.Context, extension *v1.ClusterExtension, history revision.History,
) (_ revision.History, toCome bool, _ error) {
	if toCome = !v1.BesideOLMv1() && isOLMs(extension, history); !toCome || len(history) > 0 {
		return history, toCome, nil
	}
	sets, err := m.objectSets(ctx, extension)
	if err != nil {
		return nil, true, err
	}
	former, err := m.findInstallation(ctx, extension, sets)
	if former == nil || err != nil {
		return nil, true, err
	}
	return revision.History{standIn(extension, former.bundle, v1.RevisionSource{}, former.succeeded)}, true, nil
}

// standIn is what ran before as an empty revision. It takes the next number, so that a pass with a stale cache cannot.
func standIn(
	extension *v1.ClusterExtension, from map[string]string, source v1.RevisionSource, succeeded bool,
) *v1.ClusterExtensionRevision {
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
	return &v1.ClusterExtensionRevision{
		ObjectMeta: metav1.ObjectMeta{
			Name: revision.Name(extension.Name, number), Labels: v1.OwnerLabels(extension.Name), Annotations: annotations,
			OwnerReferences: kube.OwnedBy(extension),
		},
		Spec: v1.ClusterExtensionRevisionSpec{LifecycleState: v1.LifecycleStateActive, Revision: number, Source: source, Phases: []v1.Phase{}},
	}
}

// bundleKeys say which bundle a revision or a release runs.
var bundleKeys = []string{v1.PackageNameAnnotation, v1.BundleNameAnnotation, v1.BundleVersionAnnotation, v1.BundleReferenceAnnotation}
