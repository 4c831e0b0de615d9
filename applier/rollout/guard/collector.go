package guard

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

var (
	secrets             = corev1.SchemeGroupVersion.WithResource("secrets")
	pods                = corev1.SchemeGroupVersion.WithResource("pods")
	certificateKind     = webhook.RequestKinds[webhook.CertManager]
	certificateRequests = certificateKind.GroupVersion().WithResource("certificaterequests")
)

// madeFor is what Kubernetes and the issuers of certificates make for an object of a kind.
// A Deployment's ReplicaSets are not here: BeforeOrphaning marks them, so that no crash leaves pods running.
var madeFor = map[schema.GroupKind][]schema.GroupVersionResource{
	{Kind: "Service"}:                    {discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), secrets},
	certificateKind.GroupKind():          {certificateRequests, secrets},
	replicaSetKind:                       {pods},
	{Group: "apps", Kind: "StatefulSet"}: {pods, appsv1.SchemeGroupVersion.WithResource("controllerrevisions")},
}

// deleteAlone has the garbage collector orphan an object's dependents, since only that knows them all.
// It then deletes those that were made for the object, as the collector would have.
func (r *Removal) deleteAlone(ctx context.Context, as *v1.ClusterExtension, object Object) error {
	made, err := r.guard.madeFor(ctx, object)
	if err == nil && object.BeforeOrphaning != nil {
		if err := object.BeforeOrphaning(ctx); err != nil {
			return err
		}
	}
	// The collector may not know a custom resource yet. It would leave the reference, and later find that dangling.
	if err == nil && r.scope.Owners.leadsToData(object.UID) {
		_, err = r.detachData(ctx, as, object)
	}
	if err == nil && object.GroupKind() == crdKind {
		err = r.guard.orphanDependentsOfCRD(ctx, as, &object)
	}
	if err == nil {
		err = r.guard.delete(ctx, as, object, metav1.DeletePropagationOrphan)
	}
	for _, dependent := range made {
		if err == nil {
			err = r.guard.deleteDependent(ctx, as, dependent)
		}
	}
	return client.IgnoreNotFound(err)
}

// madeFor returns the objects that were made for an owner, and for no other.
func (g *Guard) madeFor(ctx context.Context, owner Object) (made []Object, _ error) {
	for _, resource := range madeFor[owner.GroupKind()] {
		_, err := g.pager.In(owner.Namespace).EachMetadata(ctx, resource, func(object *metav1.PartialObjectMetadata) error {
			if len(object.OwnerReferences) != 1 || object.OwnerReferences[0].UID != owner.UID {
				return nil
			}
			identity := v1.ObjectIdentity{Namespace: owner.Namespace, Name: object.Name}
			candidate := Object{ObjectIdentity: identity, UID: object.UID, Resource: resource}
			if resource == secrets {
				live, err := g.get(ctx, candidate)
				if err != nil || !isCertificate(live) || len(StoredKeys(live, nil)) > 0 {
					return client.IgnoreNotFound(err)
				}
			}
			made = append(made, candidate)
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
	crd, err := g.metadata.Resource(object.Resource).Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil || crd.UID != object.UID || crd.DeletionTimestamp != nil ||
		slices.Contains(crd.Finalizers, metav1.FinalizerOrphanDependents) {
		return err
	}
	read := *object
	read.ResourceVersion = crd.ResourceVersion
	change := fields{"metadata": {"finalizers": append(crd.Finalizers, metav1.FinalizerOrphanDependents)}}
	patched, err := g.patch(ctx, as, read, change)
	if object.ResourceVersion == read.ResourceVersion {
		object.ResourceVersion = patched
	}
	return err
}

// removeReplicaSet ends a ReplicaSet's pods in any case. It keeps the empty ReplicaSet if that may own data.
// To wait instead would be for ever where the webhook that is in the way needs these pods replaced.
func (r *Removal) removeReplicaSet(ctx context.Context, as *v1.ClusterExtension, set Object) (Verdict, error) {
	isReplaced := r.scope.Cause == Replacement
	foundAll, err := r.detachData(ctx, as, set)
	if err != nil && !isReplaced { // A replacement leaves the next attempt to the prune that follows it.
		return Verdict{}, err
	}
	if foundAll {
		propagation := metav1.DeletePropagationBackground
		if isReplaced {
			propagation = metav1.DeletePropagationForeground // Its successor waits for the end of its pods.
		}
		remove := func(as *v1.ClusterExtension) error { return r.guard.delete(ctx, as, set, propagation) }
		return Verdict{Action: DeleteWithDependents}, PreferAccount(as, remove)
	}
	if _, err := r.guard.patch(ctx, as, set, fields{"metadata": {}, "spec": {"replicas": 0}}); err != nil {
		return Verdict{Action: DeleteAlone}, client.IgnoreNotFound(err)
	}
	running, err := r.guard.madeFor(ctx, set)
	if len(running) > 0 {
		err = errors.New("waiting for its pods to end")
	}
	return Verdict{Keep, "it has no pods any more, but may own data that cannot be listed now"}, err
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
