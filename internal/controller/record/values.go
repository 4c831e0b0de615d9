package record

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// valuesReader reads the sources of valuesFrom with an extension's own rights, and watches their metadata with ours.
func (r *Reconciler) valuesReader(
	watches *kube.Watches,
) func(context.Context, *v1.ClusterExtension, *unstructured.Unstructured) error {
	return func(ctx context.Context, ext *v1.ClusterExtension, object *unstructured.Unstructured) error {
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		watches.Use(resource, object.GetNamespace(), object.GetName())
		reader, err := kube.ReaderFor(r.Config, ext)
		if err != nil {
			return err
		}
		found, err := reader.Resource(resource).Namespace(object.GetNamespace()).Get(ctx, object.GetName(), metav1.GetOptions{})
		if err == nil {
			*object = *found
		}
		return err
	}
}
