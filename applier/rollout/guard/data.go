package guard

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// sampleSize bounds how many of a CRD's objects are looked at for their namespaces.
const sampleSize = 500

// DataIn returns the objects whose deletion would lose the data that one of an extension's objects holds: that object,
// and for a CRD a custom resource in each namespace. Those that the extension itself ships are no data, and neither
// is a namespace by itself.
func (r *Removal) DataIn(ctx context.Context, object Object, extension string) ([]Object, error) {
	kind := object.GroupKind()
	if kind == kube.Namespace || !HoldsValues(kind) && !revision.TraitsOf(kind).HoldsData {
		return nil, nil
	}
	if kind != kube.CRD {
		if verdict, err := r.Judge(ctx, object); err != nil || !verdict.Keeps() {
			return nil, err
		}
		return []Object{object}, nil
	}
	found, err := r.usageOf(ctx, object.Name)
	if err != nil {
		return nil, err
	}
	var data []Object
	if found.listed != nil {
		options := metav1.ListOptions{LabelSelector: v1.OwnerNameLabel + "!=" + extension, Limit: sampleSize}
		list, err := r.cluster.Metadata.Resource(found.listed.Resource).List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i, item := range list.Items {
			if i == 0 || item.Namespace != list.Items[i-1].Namespace {
				identity := kube.IdentityOf(found.listed.Kind, &list.Items[i])
				data = append(data, Object{ObjectIdentity: identity, Resource: found.listed.Resource})
			}
		}
	}
	isUnlisted := found.listed == nil && found.description != ""
	if len(data) > 0 || isUnlisted || r.scope.CRDs == v1.CRDPolicyKeep {
		data = append(data, object)
	}
	return data, nil
}
