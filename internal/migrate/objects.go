package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

type object = *metav1.PartialObjectMetadata

var replicaSetKind = appsv1.SchemeGroupVersion.WithKind("ReplicaSet")

func identityOf(o object) v1.ObjectIdentity {
	return v1.ObjectIdentity{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
}

// findObjects returns what OLMv1 installed for an extension. Going by labels also finds what
// only an archived revision had, which OLMv1 leaves in place for as long as that revision exists.
func (m Mover) findObjects(
	ctx context.Context, extension *v1.ClusterExtension, former *installation,
) ([]object, error) {
	var objects []object
	for _, kind := range revision.KnownKinds() {
		mapping, err := m.Client.RESTMapper().RESTMapping(kind)
		var labelled []object
		if err == nil {
			labelled, err = kube.ListMetadata(ctx, m.Client, mapping.GroupVersionKind, client.MatchingLabels(v1.OwnerLabels(extension.Name)))
		}
		if err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
		objects = append(objects, slices.DeleteFunc(labelled, func(o object) bool { return !wasInstalled(o) })...)
	}
	if former == nil {
		return objects, nil
	}
	for _, identity := range former.objects {
		o := kube.Metadata(identity.GroupVersionKind())
		err := m.Client.Get(ctx, client.ObjectKey{Namespace: identity.Namespace, Name: identity.Name}, o)
		if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", identity, err)
		}
		o.SetGroupVersionKind(identity.GroupVersionKind())
		owner := o.Labels[v1.OwnerNameLabel]
		if (owner == "" || owner == extension.Name) && !slices.ContainsFunc(objects, func(known object) bool { return known.UID == o.UID }) {
			objects = append(objects, o)
		}
	}
	return objects, nil
}

// wasInstalled tells the objects of OLMv1, and those already taken from it, from ones that an operator made with copied labels.
func wasInstalled(o object) bool {
	return slices.ContainsFunc(o.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.APIVersion == v1.GroupVersion.String() }) ||
		slices.ContainsFunc(o.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == v1.FieldManager || entry.Manager == v1.GroupVersion.Group
		})
}

// inherit makes objects the extension's own, and changes only their metadata.
func (m Mover) inherit(ctx context.Context, extension *v1.ClusterExtension, objects []object) error {
	write := kube.Write{Extension: extension}
	if extension.DeletionTimestamp != nil {
		write.Extension = nil // The installer is often deleted along with the extension.
		if !extension.Spec.Uninstall.Orphan {
			var err error
			if objects, err = m.spareData(ctx, extension.Name, objects); err != nil {
				return err
			}
		}
	}
	for _, o := range objects {
		identity := identityOf(o)
		ours := o.DeepCopy()
		ours.Labels = labels.Merge(ours.Labels, v1.OwnerLabels(extension.Name))
		managed.Adopt(ours, nil)
		err := m.Writer.Do(ctx, write, func(ctx context.Context) error {
			return kube.Edit(ctx, m.Client, o, func() { *o = *ours }, client.FieldOwner(v1.FieldManager))
		})
		o.SetGroupVersionKind(identity.GroupVersionKind())
		if apierrors.IsForbidden(err) && extension.Spec.ServiceAccount != nil {
			return fmt.Errorf("%s: taking it over from OLMv1: %w; grant that, or remove spec.serviceAccount", identity, err)
		} else if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("%s: taking it over from OLMv1: %w", identity, err)
		}
	}
	return nil
}

// spareData is for an extension that is deleted before it has moved in. It is too late for our finalizer,
// so the garbage collector uninstalls, as under OLMv1. This returns the objects that it must not get,
// and deletes those that own data.
func (m Mover) spareData(ctx context.Context, extension string, objects []object) (kept []object, _ error) {
	scope := guard.Scope{Cause: guard.Uninstall, CRDs: v1.CRDPolicyKeep}
	for _, o := range objects {
		scope.Objects = append(scope.Objects, guard.Object{ObjectIdentity: identityOf(o), UID: o.UID})
	}
	removal := m.Guard.Begin(scope)
	for len(objects) > 0 {
		o := objects[0]
		objects = objects[1:]
		target := guard.Object{ObjectIdentity: identityOf(o), UID: o.UID}
		if o.Kind == "Deployment" {
			target.BeforeOrphaning = func(ctx context.Context) error {
				sets, err := m.markReplicaSets(ctx, extension, o)
				objects = append(sets, objects...)
				return err
			}
		}
		verdict, err := removal.Judge(ctx, target)
		if err == nil && (verdict.Action == guard.DeleteAlone || o.Kind == replicaSetKind.Kind) {
			verdict, err = removal.Remove(ctx, nil, target)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", target.ObjectIdentity, err)
		}
		if verdict.Keeps() && o.Kind != replicaSetKind.Kind {
			kept = append(kept, o)
		}
	}
	return kept, nil
}

// markReplicaSets returns a Deployment's ReplicaSets. They are about to lose their owner, so it marks them for
// findObjects, or a crash would leave their pods running.
func (m Mover) markReplicaSets(ctx context.Context, extension string, deployment object) ([]object, error) {
	sets, err := kube.ListMetadata(ctx, m.Client, replicaSetKind, client.InNamespace(deployment.Namespace))
	sets = slices.DeleteFunc(sets, func(set object) bool { return !metav1.IsControlledBy(set, deployment) })
	for _, set := range sets {
		marked := set.DeepCopy()
		err = errors.Join(err, m.Writer.Do(ctx, kube.Write{}, func(ctx context.Context) error {
			return kube.Edit(ctx, m.Client, marked, func() {
				marked.Labels = labels.Merge(marked.Labels, v1.OwnerLabels(extension))
				metav1.SetMetaDataAnnotation(&marked.ObjectMeta, v1.ReplacedDeploymentAnnotation, deployment.Name)
			}, client.FieldOwner(v1.FieldManager))
		}))
	}
	return sets, err
}

// certProviderOf returns who issues the certificates of these objects' webhooks, or "" if there are none.
func certProviderOf(objects []object) render.CertProvider {
	for _, o := range objects {
		if o.GroupVersionKind().GroupKind().String() == "Certificate.cert-manager.io" {
			return render.CertManager
		}
	}
	for _, o := range objects {
		// A bundle may annotate a Service of its own, but it cannot hold a webhook configuration.
		callsWebhook := o.Kind == "CustomResourceDefinition" || o.GroupVersionKind().Group == "admissionregistration.k8s.io"
		if callsWebhook && o.Annotations["service.beta.openshift.io/inject-cabundle"] == "true" {
			return render.OpenShiftServiceCA
		}
	}
	return ""
}
