package write

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/revisor-k8s/revisor/applier/rollout/inventory"
	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/revision"
)

// carriedManager holds others' labels and annotations on a successor, so that no later apply of ours removes them.
const carriedManager = "carried-by-revisor"

// carryKey is one extension's object.
type carryKey struct {
	extension types.UID
	object    inventory.ID
}

func (r Request) carryKey() carryKey {
	return carryKey{r.Extension.UID, inventory.IDOf(revision.IdentityOf(r.Manifest))}
}

// additionsTo returns what others have set on an object that is to be replaced.
func (w *Writer) additionsTo(
	ctx context.Context, r Request, current *unstructured.Unstructured,
) (managed.Additions, error) {
	if issuer, _ := webhook.IssuerOf(current); issuer != "" {
		return managed.Additions{}, nil // Its provider marks the next certificate anew.
	}
	if isForeign(r.Existing) {
		managed.Adopt(current, r.Manifest.Object) // A dry run has not done so.
	}
	theirs := managed.AdditionsTo(r.Manifest, r.Manifest, current)
	// A CRD's spec has only what its certificate's provider fills in again.
	if len(theirs.Spec) == 0 || r.Existing.Kind == inventory.CRD {
		theirs.Spec = nil
		return theirs, nil
	}
	// Only under a name that is free does a dry run show the defaults. If it is refused, every field counts.
	probe := withoutAllocations(r.Manifest, specOf(current))
	probe.SetName(fmt.Sprintf("%.50s-%.8s", r.Existing.Name, r.Existing.UID))
	successor, err := w.tryCreate(ctx, r, probe)
	if kube.IsTransient(err) {
		return theirs, err
	}
	return managed.AdditionsTo(r.Manifest, cmp.Or(successor, r.Manifest), current), nil
}

// create gives a new object the labels and annotations that others had set on the one that it replaces.
// They are there from the start, since one may say that a load balancer is to be private.
func (w *Writer) create(ctx context.Context, r Request) (*inventory.Object, error) {
	stored, _ := w.carried.Load(r.carryKey())
	theirs, _ := stored.(managed.Additions)
	if r.DryRun || len(theirs.Labels)+len(theirs.Annotations) == 0 {
		return w.apply(ctx, r)
	}
	r.Manifest = r.Manifest.DeepCopy()
	r.Manifest.SetLabels(labels.Merge(theirs.Labels, r.Manifest.GetLabels()))
	r.Manifest.SetAnnotations(labels.Merge(theirs.Annotations, r.Manifest.GetAnnotations()))
	object, err := w.apply(ctx, r)
	if err != nil {
		return nil, err
	}
	w.carried.Delete(r.carryKey())
	marks := kube.Metadata(r.API.Kind)
	marks.Namespace, marks.Name, marks.UID = object.Namespace, object.Name, object.UID
	marks.Labels, marks.Annotations = theirs.Labels, theirs.Annotations
	write := kube.Write{Extension: r.Extension, Object: object.Identity(), Manager: carriedManager}
	return w.patch(ctx, write, r.API, types.ApplyPatchType, marks)
}
