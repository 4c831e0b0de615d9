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
	"k8s.io/apimachinery/pkg/util/sets"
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
// If it reports a change, the extension or a revision must be read again before a revision is made.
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
	isNew := extension.Status.LatestRevision == 0 && extension.Annotations[v1.InstalledBundleAnnotation] == ""
	if len(history) > 0 || isNew {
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
	former := installation{bundle: release.Annotations, source: release.Spec.Source}
	former.succeeded = revision.HasSucceeded(release)
	return true, m.Client.Create(ctx, former.standIn(extension))
}

// Former returns the history that an extension will have once Move has taken it from OLMv1, and whether that is
// still to come. It writes nothing.
func (m Mover) Former(
	ctx context.Context, extension *v1.ClusterExtension, history revision.History,
) (_ revision.History, toCome bool, _ error) {
	toCome = !v1.BesideOLMv1() && isOLMs(extension, history)
	if !toCome || len(history) > 0 {
		return history, toCome, nil
	}
	records, err := m.objectSets(ctx, extension)
	if err != nil {
		return nil, true, err
	}
	former, err := m.findInstallation(ctx, extension, records)
	if former == nil || err != nil {
		return nil, true, err
	}
	return revision.History{former.standIn(extension)}, true, nil
}

// standIn is what ran before as an empty revision. It takes the next number, so that a pass with a stale cache cannot.
func (i installation) standIn(extension *v1.ClusterExtension) *v1.ClusterExtensionRevision {
	annotations := map[string]string{v1.ChangeCauseAnnotation: "found running at " + i.bundle[v1.BundleVersionAnnotation]}
	for _, key := range append(slices.Clone(bundleKeys), v1.CatalogNameAnnotation, v1.ProxyPartsAnnotation) {
		if i.bundle[key] != "" {
			annotations[key] = i.bundle[key]
		}
	}
	if i.succeeded {
		annotations[v1.SucceededAnnotation] = "true"
	}
	number := extension.Status.LatestRevision + 1
	return &v1.ClusterExtensionRevision{
		ObjectMeta: metav1.ObjectMeta{
			Name: revision.Name(extension.Name, number), Labels: v1.OwnerLabels(extension.Name), Annotations: annotations,
			OwnerReferences: kube.OwnedBy(extension),
		},
		Spec: v1.ClusterExtensionRevisionSpec{
			LifecycleState: v1.LifecycleStateActive, Revision: number, Source: i.source, Phases: []v1.Phase{},
		},
	}
}

// bundleKeys say which bundle a revision or a release runs.
var bundleKeys = []string{
	v1.PackageNameAnnotation, v1.BundleNameAnnotation, v1.BundleVersionAnnotation, v1.BundleReferenceAnnotation,
}

// olmFinalizers are OLMv1's on an extension. On a revision it has one with the name of ours.
var olmFinalizers = []string{v1.OLMGroup + "/cleanup-unpack-cache", v1.OLMGroup + "/cleanup-contentmanager-cache"}

func isOLMs(extension *v1.ClusterExtension, history revision.History) bool {
	isOLMsRevision := func(rev *v1.ClusterExtensionRevision) bool {
		return !revision.HasKey(rev) && slices.Contains(rev.Finalizers, v1.TeardownFinalizer)
	}
	return sets.New(extension.Finalizers...).HasAny(olmFinalizers...) || slices.ContainsFunc(history, isOLMsRevision)
}

// fromOLM frees the objects from OLMv1's owners, so that no deletion of those takes them along.
// Only then does it release the finalizers.
func (m Mover) fromOLM(ctx context.Context, extension *v1.ClusterExtension, history revision.History) error {
	if v1.BesideOLMv1() { // The finalizers came with a copied manifest, and the original is still OLMv1's.
		return m.dropFinalizers(ctx, extension, olmFinalizers...)
	}
	deleted := extension.DeletionTimestamp != nil
	if extension.Spec.Rollout.Paused && !deleted {
		return ErrPaused
	}
	records, err := m.objectSets(ctx, extension)
	if err != nil {
		return err
	}
	var former *installation
	if len(history) == 0 {
		former, err = m.findInstallation(ctx, extension, records)
		if err != nil && !deleted {
			return err
		}
	}
	objects, err := m.findObjects(ctx, extension.Name, former)
	if err != nil {
		return err
	}
	if err := m.inherit(ctx, extension, objects); err != nil {
		return err
	}
	// Another provider would find the certificate's Secret taken, and would leave the running pods untrusted.
	provider, chosen := certProviderOf(objects), extension.Annotations[v1.CertProviderAnnotation]
	if provider != "" && provider != m.CertProvider && !deleted && chosen == "" {
		err := kube.Edit(ctx, m.Client, extension, func() {
			metav1.SetMetaDataAnnotation(&extension.ObjectMeta, v1.CertProviderAnnotation, string(provider))
		})
		if err != nil {
			return err
		}
	}
	if former != nil && !deleted {
		return m.Client.Create(ctx, former.standIn(extension))
	}

	for _, rev := range history {
		record := kube.Metadata(v1.GroupVersion.WithKind(v1.ClusterExtensionRevisionKind))
		record.ObjectMeta = rev.ObjectMeta
		records = append(records, record)
	}
	for _, record := range records {
		if err := m.dropFinalizers(ctx, record, v1.TeardownFinalizer); err != nil {
			return err
		}
	}
	return m.dropFinalizers(ctx, extension, olmFinalizers...)
}

func (m Mover) dropFinalizers(ctx context.Context, of client.Object, dropped ...string) error {
	drop := func() { of.SetFinalizers(slices.DeleteFunc(of.GetFinalizers(), sets.New(dropped...).Has)) }
	return client.IgnoreNotFound(kube.Edit(ctx, m.Client, of, drop))
}
