package guard

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

var (
	secrets             = kube.Secrets.Resource
	pods                = corev1.SchemeGroupVersion.WithResource("pods")
	controllerRevisions = appsv1.SchemeGroupVersion.WithResource("controllerrevisions")
	certificateRequests = kube.Certificate.WithVersion("v1").GroupVersion().WithResource("certificaterequests")
)

// madeFor is what Kubernetes and the issuers of certificates make for an object of a kind.
// A Deployment's ReplicaSets are not here: BeforeOrphaning marks them, so that no crash leaves pods running.
var madeFor = map[schema.GroupKind][]schema.GroupVersionResource{
	kube.Service:     {discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), secrets},
	kube.Certificate: {certificateRequests, secrets},
	kube.ReplicaSet:  {pods},
	kube.StatefulSet: {pods, controllerRevisions},
	kube.DaemonSet:   {pods, controllerRevisions},
	kube.Job:         {pods},

	{Kind: "ReplicationController"}:   {pods},
	{Group: "batch", Kind: "CronJob"}: {batchv1.SchemeGroupVersion.WithResource("jobs")},
}

// deleteAlone has the garbage collector orphan an object's dependents, since only that knows them all.
// It then deletes those that were made for the object, as the collector would have.
func (r *Removal) deleteAlone(ctx context.Context, as *v1.ClusterExtension, object Object) error {
	made, err := r.madeFor(ctx, object)
	if err == nil && object.BeforeOrphaning != nil {
		if err := object.BeforeOrphaning(ctx); err != nil {
			return err
		}
	}
	// The collector may not know a custom resource yet. It would leave the reference, and later find that dangling.
	if err == nil && r.scope.Owners.leadsToData(object.UID) {
		_, err = r.detachData(ctx, as, object)
	}
	if err == nil && object.GroupKind() == kube.CRD {
		err = r.orphanDependentsOfCRD(ctx, as, &object)
	}
	deleteMade := func() {
		for ; err == nil && len(made) > 0; made = made[1:] {
			err = r.deleteDependent(ctx, as, made[0])
		}
	}
	if object.GroupKind() == kube.Job {
		deleteMade() // A Job does not replace them at once, and a crash then leaves none behind.
	}
	if err == nil {
		err = r.delete(ctx, deletionOf(as, object), object, metav1.DeletePropagationOrphan)
	}
	deleteMade()
	return client.IgnoreNotFound(err)
}

// madeFor returns the objects that were made for an owner, and for no other.
func (r *Removal) madeFor(ctx context.Context, owner Object) (made []Object, _ error) {
	pager := r.cluster.Pager.In(owner.Namespace)
	for _, resource := range madeFor[owner.GroupKind()] {
		_, err := pager.EachMetadata(ctx, resource, func(object *metav1.PartialObjectMetadata) error {
			if len(object.OwnerReferences) != 1 || object.OwnerReferences[0].UID != owner.UID {
				return nil
			}
			identity := v1.ObjectIdentity{Namespace: owner.Namespace, Name: object.Name}
			candidate := Object{ObjectIdentity: identity, UID: object.UID, Resource: resource}
			if resource == secrets {
				live, err := r.get(ctx, candidate)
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
func (r *Removal) orphanDependentsOfCRD(ctx context.Context, as *v1.ClusterExtension, object *Object) error {
	crd, err := r.cluster.Metadata.Resource(object.Resource).Get(ctx, object.Name, metav1.GetOptions{})
	if err != nil || crd.UID != object.UID || crd.DeletionTimestamp != nil ||
		slices.Contains(crd.Finalizers, metav1.FinalizerOrphanDependents) {
		return err
	}
	read := *object
	read.ResourceVersion = crd.ResourceVersion
	change := fields{"metadata": {"finalizers": append(crd.Finalizers, metav1.FinalizerOrphanDependents)}}
	patched, err := r.patch(ctx, as, read, change)
	if err == nil && object.ResourceVersion == read.ResourceVersion {
		object.ResourceVersion = patched.ResourceVersion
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
		write := deletionOf(as, set)
		write.OrOwnRights = true
		return Verdict{Action: DeleteWithDependents}, r.delete(ctx, write, set, propagation)
	}
	if _, err := r.patch(ctx, as, set, fields{"metadata": {}, "spec": {"replicas": 0}}); err != nil {
		return Verdict{Action: DeleteAlone}, client.IgnoreNotFound(err)
	}
	running, err := r.madeFor(ctx, set)
	if len(running) > 0 {
		err = errors.New("waiting for its pods to end")
	}
	return Verdict{Keep, "it has no pods any more, but may own data that cannot be listed now"}, err
}

// deletionOf describes a delete that the writer keeps a record of, so that it slows down in a fight.
func deletionOf(as *v1.ClusterExtension, object Object) kube.Write {
	write := kube.Write{Extension: as, Object: object.ObjectIdentity}
	if as != nil {
		write.Content = "the end of " + string(object.UID)
	}
	return write
}

// deleteDependent is for what goes along with an object. There may be thousands, so the writer keeps no record.
func (r *Removal) deleteDependent(ctx context.Context, as *v1.ClusterExtension, object Object) error {
	write := kube.Write{Extension: as, Object: object.ObjectIdentity, OrOwnRights: true}
	return r.delete(ctx, write, object, metav1.DeletePropagationBackground)
}

func (r *Removal) delete(
	ctx context.Context, write kube.Write, object Object, propagation metav1.DeletionPropagation,
) error {
	options := metav1.NewPreconditionDeleteOptions(string(object.UID))
	options.PropagationPolicy = &propagation
	if object.ResourceVersion != "" {
		options.Preconditions.ResourceVersion = &object.ResourceVersion
	}
	return client.IgnoreNotFound(r.cluster.Writer.Do(ctx, write, func(ctx context.Context) error {
		return r.cluster.Metadata.Resource(object.Resource).Namespace(object.Namespace).Delete(ctx, object.Name, *options)
	}))
}

func (r *Removal) get(ctx context.Context, object Object) (*unstructured.Unstructured, error) {
	objects := r.cluster.Dynamic.Resource(object.Resource).Namespace(object.Namespace)
	return objects.Get(ctx, object.Name, metav1.GetOptions{})
}

// fields is a merge patch, by the object's top-level fields. It must have metadata.
type fields map[string]map[string]any

// patch edits an object that is still at its resource version.
func (r *Removal) patch(
	ctx context.Context, as *v1.ClusterExtension, object Object, change fields,
) (*metav1.PartialObjectMetadata, error) {
	if object.ResourceVersion != "" {
		change["metadata"]["resourceVersion"] = object.ResourceVersion
	}
	write := kube.Write{Extension: as, Object: object.ObjectIdentity, OrOwnRights: true}
	objects := r.cluster.Metadata.Resource(object.Resource).Namespace(object.Namespace)
	return kube.Patch(ctx, r.cluster.Writer, write, objects, types.MergePatchType, change)
}
