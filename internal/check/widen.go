package check

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// No manifest has these digests. So no repair undoes a CRD that has one, and any revision judges it before it writes.
const (
	unionDigest = "union"
	// restoringDigest is on a CRD whose storage version has gone back, until the older manifest is written.
	restoringDigest = "restoring"
)

func digestOf(c *crd) string { return c.Annotations[v1.ManifestDigestAnnotation] }

// markAs changes the digest of a CRD that is edited for the sake of another revision's manifest.
// One that is edited in a repair keeps its own, so that the repair can go on.
func markAs(digest string, edited, wanted *crd) {
	if digestOf(edited) != digestOf(wanted) {
		metav1.SetMetaDataAnnotation(&edited.ObjectMeta, v1.ManifestDigestAnnotation, digest)
	}
}

// Widen implements rollout.Preparer. It writes the union of the live CRD and the manifest, if those differ.
func (ch Checker) Widen(
	ctx context.Context, extension *v1.ClusterExtension, manifest *unstructured.Unstructured,
) error {
	if manifest.GroupVersionKind().GroupKind() != crdKind {
		return nil
	}
	wanted, err := AsCRD(manifest)
	if err != nil {
		return err
	}
	live := &crd{}
	if err := ch.client.Get(ctx, client.ObjectKeyFromObject(manifest), live); err != nil {
		return err
	}
	union, err := validUnion(ctx, live, wanted)
	if err != nil {
		return fmt.Errorf("it is kept for its objects, and does not fit this operator, since %w; "+
			"go back to the bundle that it came from", err)
	}
	if equality.Semantic.DeepEqual(union.Spec, live.Spec) {
		return nil
	}
	markAs(unionDigest, union, wanted)
	write := kube.Write{
		Extension: extension, Object: revision.IdentityOf(manifest), Content: digestOf(wanted), Rival: kube.RivalOf(live),
	}
	return ch.writer.Do(ctx, write, func(ctx context.Context) error {
		patch := client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{})
		return ch.client.Patch(ctx, union, patch, client.FieldOwner(v1.FieldManager))
	})
}
