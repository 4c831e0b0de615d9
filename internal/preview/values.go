package preview

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// mayHoldValues reports whether valuesFrom could name a manifest.
func mayHoldValues(manifest *unstructured.Unstructured) bool {
	return manifest.GetAPIVersion() == "v1" && (manifest.GetKind() == "Secret" || manifest.GetKind() == "ConfigMap")
}

// GetValues reads a source of valuesFrom as it will be once the manifests are applied.
func (e Env) GetValues(ctx context.Context, _ *v1.ClusterExtension, object *unstructured.Unstructured) error {
	for _, manifest := range slices.Backward(e.ValuesSources) {
		// SOPS leaves a manifest whose values only the cluster has in the clear.
		if manifest.GetKind() == object.GetKind() && manifest.GetName() == object.GetName() &&
			cmp.Or(manifest.GetNamespace(), object.GetNamespace()) == object.GetNamespace() && manifest.Object["sops"] == nil {
			manifest.DeepCopyInto(object)
			return nil
		}
	}
	return kube.Getter(e.Cluster)(ctx, object)
}
