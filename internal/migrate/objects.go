package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/applier/rollout/write/managed"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/internal/render"
	"github.com/revisor-k8s/revisor/revision"
)

type object = *metav1.PartialObjectMetadata

var replicaSetKind = appsv1.SchemeGroupVersion.WithKind("ReplicaSet")

func identityOf(o object) v1.ObjectIdentity { return kube.IdentityOf(o.GroupVersionKind(), o) }

// ListKinds lists the metadata of each kind that the cluster serves. A namespace does not limit a kind that has none.
func ListKinds(
	ctx context.Context, c client.Client, kinds []schema.GroupKind, options ...client.ListOption,
) (found []*metav1.PartialObjectMetadata, _ error) {
	for _, kind := range kinds {
		var objects []object
		mapping, err := c.RESTMapper().RESTMapping(kind)
		if err == nil {
			objects, err = kube.ListMetadata(ctx, c, mapping.GroupVersionKind, options...)
		}
		if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
		found = append(found, objects...)
	}
	return found, nil
}

// findObjects returns what OLMv1 installed for an extension. Going by labels also finds what
// only an archived revision had, which OLMv1 leaves in place for as long as that revision exists.
func (m Mover) findObjects(ctx context.Context, extension string, former *installation) ([]object, error) {
	objects, err := ListKinds(ctx, m.Client, revision.KnownKinds(), client.MatchingLabels(v1.OwnerLabels(extension)))
	objects = slices.DeleteFunc(objects, func(o object) bool { return !wasInstalled(o) })
	if former == nil || err != nil {
		return objects, err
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
		isKnown := slices.ContainsFunc(objects, func(known object) bool { return known.UID == o.UID })
		if cmp.Or(o.Labels[v1.OwnerNameLabel], extension) == extension && !isKnown {
			objects = append(objects, o)
		}
	}
	return objects, nil
}

// wasInstalled tells OLMv1's objects, and those already taken from it, from ones that only have a copy of the labels.
func wasInstalled(o object) bool {
	isOLMs := func(owner metav1.OwnerReference) bool { return owner.APIVersion == v1.GroupVersion.String() }
	isByOLM := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == v1.GroupVersion.Group }
	return kube.IsWrittenByUs(o) ||
		slices.ContainsFunc(o.OwnerReferences, isOLMs) || slices.ContainsFunc(o.ManagedFields, isByOLM)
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
		err := m.claim(ctx, write, extension.Name, o, func(ours object) { managed.Adopt(ours, nil) })
		if apierrors.IsForbidden(err) && extension.Spec.ServiceAccount != nil {
			return fmt.Errorf("%s: taking it over from OLMv1: %w; grant that, or remove spec.serviceAccount", identity, err)
		} else if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("%s: taking it over from OLMv1: %w", identity, err)
		}
	}
	return nil
}

// claim gives an object the extension's labels, along with another change.
func (m Mover) claim(ctx context.Context, write kube.Write, extension string, o object, change func(object)) error {
	return m.Writer.Do(ctx, write, func(ctx context.Context) error {
		ours := o.DeepCopy()
		return kube.Edit(ctx, m.Client, ours, func() {
			ours.Labels = labels.Merge(ours.Labels, v1.OwnerLabels(extension))
			change(ours)
		}, client.FieldOwner(v1.FieldManager))
	})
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
		err = errors.Join(err, m.claim(ctx, kube.Write{}, extension, set, func(ours object) {
			metav1.SetMetaDataAnnotation(&ours.ObjectMeta, v1.ReplacedDeploymentAnnotation, deployment.Name)
		}))
	}
	return sets, err
}

// certProviderOf returns who issues the certificates of these objects' webhooks, or "" if there are none.
func certProviderOf(objects []object) (provider render.CertProvider) {
	for _, o := range objects {
		kind := o.GroupVersionKind().GroupKind()
		if kind.String() == "Certificate.cert-manager.io" {
			return render.CertManager
		}
		// A bundle may annotate a Service of its own, but it cannot hold a webhook configuration.
		callsWebhook := o.Kind == "CustomResourceDefinition" || webhook.IsConfiguration(kind)
		if callsWebhook && o.Annotations[webhook.ServiceCAInjection] == "true" {
			provider = render.OpenShiftServiceCA
		}
	}
	return provider
}
