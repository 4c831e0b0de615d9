package migrate

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// olmFinalizers are OLMv1's on an extension. On a revision it has one with the name of ours.
var olmFinalizers = []string{"olm.operatorframework.io/cleanup-unpack-cache", "olm.operatorframework.io/cleanup-contentmanager-cache"}

func isOLMFinalizer(finalizer string) bool { return slices.Contains(olmFinalizers, finalizer) }

func isOLMs(extension *v1.ClusterExtension, history revision.History) bool {
	return slices.ContainsFunc(extension.Finalizers, isOLMFinalizer) || slices.ContainsFunc(history, func(rev *v1.ClusterExtensionRevision) bool {
		return !revision.HasKey(rev) && slices.Contains(rev.Finalizers, v1.TeardownFinalizer)
	})
}

// fromOLM frees the objects from OLMv1's owners, so that no deletion of those takes them along. Only then does it release the finalizers.
func (m Mover) fromOLM(ctx context.Context, extension *v1.ClusterExtension, history revision.History) error {
	if v1.BesideOLMv1() { // The finalizers came with a copied manifest, and the original is still OLMv1's.
		return m.dropFinalizers(ctx, extension, isOLMFinalizer)
	}
	deleted := extension.DeletionTimestamp != nil
	if extension.Spec.Rollout.Paused && !deleted {
		return ErrPaused
	}
	sets, err := m.objectSets(ctx, extension)
	if err != nil {
		return err
	}
	var former *installation
	if len(history) == 0 {
		if former, err = m.findInstallation(ctx, extension, sets); err != nil && !deleted {
			return err
		}
	}
	objects, err := m.findObjects(ctx, extension, former)
	if err != nil {
		return err
	}
	if err := m.inherit(ctx, extension, objects); err != nil {
		return err
	}
	// Another provider would find the certificate's Secret taken, and would leave the running pods untrusted.
	if provider := certProviderOf(objects); provider != "" && provider != m.CertProvider && !deleted && extension.Annotations[v1.CertProviderAnnotation] == "" {
		err := kube.Edit(ctx, m.Client, extension, func() {
			metav1.SetMetaDataAnnotation(&extension.ObjectMeta, v1.CertProviderAnnotation, string(provider))
		})
		if err != nil {
			return err
		}
	}
	if former != nil && !deleted {
		return m.Client.Create(ctx, standIn(extension, former.bundle, v1.RevisionSource{}, former.succeeded))
	}

	for _, rev := range history {
		sets = append(sets, kube.Metadata(v1.GroupVersion.WithKind(v1.ClusterExtensionRevisionKind)))
		sets[len(sets)-1].ObjectMeta = rev.ObjectMeta
	}
	for _, record := range sets {
		if err := m.dropFinalizers(ctx, record, func(finalizer string) bool { return finalizer == v1.TeardownFinalizer }); err != nil {
			return err
		}
	}
	return m.dropFinalizers(ctx, extension, isOLMFinalizer)
}

func (m Mover) dropFinalizers(ctx context.Context, object client.Object, drop func(string) bool) error {
	return client.IgnoreNotFound(kube.Edit(ctx, m.Client, object, func() { object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), drop)) }))
}
