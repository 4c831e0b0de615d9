package guard

import (
	"context"
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

var (
	secrets             = corev1.SchemeGroupVersion.WithResource("secrets")
	certificateKind     = webhook.RequestKinds[webhook.CertManager]
	certificateRequests = certificateKind.GroupVersion().WithResource("certificaterequests")
)

// madeFor is what Kubernetes and the issuers of certificates make for an object of a kind.
// A Deployment's ReplicaSets are not here: the engine marks them as the extension's own, so that no crash leaves pods running.
var madeFor = map[schema.GroupKind][]schema.GroupVersionResource{
	{Kind: "Service"}:           {discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), secrets},
	certificateKind.GroupKind(): {certificateRequests, secrets},
	{Group: "apps", Kind: "StatefulSet"}: {
		corev1.SchemeGroupVersion.WithResource("pods"), appsv1.SchemeGroupVersion.WithResource("controllerrevisions"),
	},
}

// deleteAlone has the garbage collector orphan an object's dependents, since only that knows them all.
// It then deletes those that were made for the object, as the collector would have.
func (g *Guard) deleteAlone(ctx context.Context, as *v1.ClusterExtension, object Object) error {
	made, err := g.madeFor(ctx, object)
	if err == nil && object.BeforeOrphaning != nil {
		if err := object.BeforeOrphaning(ctx); err != nil {
			return err
		}
	}
	if err == nil && object.GroupKind() == crdKind {
		err = g.orphanDependentsOfCRD(ctx, as, &object)
	}
	if err == nil {
		err = g.delete(ctx, as, object, metav1.DeletePropagationOrphan)
	}
	for _, dependent := range made {
		if err == nil {
			err = g.deleteDependent(ctx, as, dependent)
		}
	}
	return client.IgnoreNotFound(err)
}

func (g *Guard) madeFor(ctx context.Context, owner Object) (made []Object, _ error) {
	for _, resource := range madeFor[owner.GroupKind()] {
		err := g.each(ctx, resource, owner.Namespace, func(object metav1.Object) error {
			if owners := object.GetOwnerReferences(); len(owners) != 1 || owners[0].UID != owner.UID {
				return nil
			}
			if resource == secrets {
				live, err := g.dynamic.Resource(secrets).Namespace(owner.Namespace).Get(ctx, object.GetName(), metav1.GetOptions{})
				if err != nil || !isCertificate(live) || len(StoredKeys(live, nil)) > 0 {
					return client.IgnoreNotFound(err)
				}
			}
			identity := v1.ObjectIdentity{Namespace: owner.Namespace, Name: object.GetName()}
			made = append(made, Object{ObjectIdentity: identity, UID: object.GetUID(), Resource: resource})
			return nil
		})
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return made, nil
}

// orphanDependentsOfCRD adds the finalizer by hand, since the API server ignores the propagation policy for a CRD.
func (g *Guard) orphanDependentsOfCRD(ctx context.Context, as *v1.ClusterExtension, object *Object) error {
	crds := g.metadata.Resource(object.Resource)
	crd, err := crds.Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil || crd.UID != object.UID || crd.DeletionTimestamp != nil ||
		slices.Contains(crd.Finalizers, metav1.FinalizerOrphanDependents) {
		return err
	}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {
		ResourceVersion: crd.ResourceVersion, Finalizers: append(crd.Finalizers, metav1.FinalizerOrphanDependents),
	}})
	if err != nil {
		return err
	}
	return PreferAccount(as, func(as *v1.ClusterExtension) error {
		return g.writer.Do(ctx, kube.Write{Extension: as, Object: object.ObjectIdentity}, func(ctx context.Context) error {
			patched, err := crds.Patch(ctx, object.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: v1.FieldManager})
			if err == nil && object.ResourceVersion == crd.ResourceVersion {
				object.ResourceVersion = patched.ResourceVersion
			}
			return err
		})
	})
}

// PreferAccount calls write as the extension's account, and if that is refused, with Revisor's own rights.
// It is for the writes that go with a delete, and do no more than the garbage collector would. An account
// needs only the right to that delete.
func PreferAccount(extension *v1.ClusterExtension, write func(as *v1.ClusterExtension) error) error {
	err := write(extension)
	if apierrors.IsForbidden(err) && extension != nil && extension.Spec.ServiceAccount != nil {
		return write(WithOwnRights(extension))
	}
	return err
}

// WithOwnRights returns an extension whose writes are made as Revisor, and not as its service account. It may be nil.
func WithOwnRights(extension *v1.ClusterExtension) *v1.ClusterExtension {
	if extension == nil {
		return nil
	}
	own := *extension
	own.Spec.ServiceAccount = nil
	return &own
}
