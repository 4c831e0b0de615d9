package guard

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

const (
	concurrentDeletes = 8
	// namedObjects bounds how many of a CRD's objects an uninstall names as it waits.
	namedObjects = 10
)

// MayHaveObjects is false for a CRD that is not established, or that only reserves its names.
// An earlier Revisor wrote such a placeholder ahead of each large CRD.
func MayHaveObjects(crd *apiextensionsv1.CustomResourceDefinition) bool {
	isPlaceholder := crd.Annotations[v1.ManifestDigestAnnotation] == "placeholder" && apiOf(crd).Kind.Version == ""
	return !isPlaceholder && apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
}

// apiOf returns where to list a CRD's objects, with no version if it serves none.
// It prefers the storage version, which is the least likely to need a conversion webhook.
func apiOf(crd *apiextensionsv1.CustomResourceDefinition) *kube.API {
	kind := schema.GroupVersionKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
	for _, version := range crd.Spec.Versions {
		if version.Served && (version.Storage || kind.Version == "") {
			kind.Version = version.Name
		}
	}
	return kube.NewAPI(kind, crd.Spec.Names.Plural, crd.Spec.Scope == apiextensionsv1.NamespaceScoped)
}

// eachCRD visits every CRD of the cluster, without its schemas.
func (r *Removal) eachCRD(ctx context.Context, visit func(*apiextensionsv1.CustomResourceDefinition)) error {
	_, err := r.cluster.Pager.Each(ctx, kube.CRDs.Resource, func(object *unstructured.Unstructured) error {
		for _, version := range kube.Entries(object.Object, "spec", "versions") {
			delete(version, "schema") // It is nearly all of a CRD, and slow to convert.
		}
		crd, err := revision.AsCRD(object)
		if err == nil {
			visit(crd)
		}
		return err
	})
	return err
}

// CallsService reports whether a CRD is converted by a webhook inside the cluster.
func CallsService(crd *apiextensionsv1.CustomResourceDefinition) bool {
	conversion := crd.Spec.Conversion
	return conversion != nil && conversion.Webhook != nil && conversion.Webhook.ClientConfig != nil &&
		conversion.Webhook.ClientConfig.Service != nil
}

// usage is what is known of a CRD's objects.
type usage struct {
	contents
	// listed is where its objects can be listed. It is nil if there are none, or they cannot be.
	listed *kube.API
	// converted is true if a webhook in the cluster converts them, and gone if the CRD is being deleted or absent.
	converted, gone bool
}

func (r *Removal) usageOf(ctx context.Context, name string) (usage, error) {
	once, _ := r.usages.LoadOrStore(name, sync.OnceValues(func() (usage, error) { return r.readUsage(ctx, name) }))
	return once.(func() (usage, error))() //nolint:forcetypeassert // Nothing else is stored.
}

// firstInUse returns one of the scope's CRDs that has objects, or may have, or else "".
func (r *Removal) firstInUse(ctx context.Context) (string, error) {
	for _, object := range r.scope.Objects {
		if object.GroupKind() == kube.CRD {
			if found, err := r.usageOf(ctx, object.Name); err != nil || found.description != "" && !found.unreadable {
				return object.Name, err
			}
		}
	}
	return "", nil
}

func (r *Removal) readUsage(ctx context.Context, name string) (usage, error) {
	crd, err := r.cluster.CRDs.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsForbidden(err) {
		return usage{contents: unlisted(err)}, nil
	}
	if err != nil || crd.DeletionTimestamp != nil {
		return usage{gone: true}, client.IgnoreNotFound(err)
	}
	found := usage{converted: CallsService(crd)}
	if !MayHaveObjects(crd) {
		return found, nil
	}
	api := apiOf(crd)
	if api.Kind.Version == "" {
		found.description = "its objects cannot be listed, since it serves no version"
		return found, nil
	}
	// A chart's own objects are no users' data. They go first, so only a preview still finds them.
	leaving := sets.New[types.UID]()
	for _, object := range r.scope.Objects {
		if object.GroupKind() == api.Kind.GroupKind() && !object.MarkedKeep {
			leaving.Insert(object.UID)
		}
	}
	list, err := r.cluster.Metadata.Resource(api.Resource).List(ctx, metav1.ListOptions{Limit: int64(len(leaving)) + 1})
	if err == nil {
		list.Items = slices.DeleteFunc(list.Items, func(o metav1.PartialObjectMetadata) bool { return leaving.Has(o.UID) })
	}
	switch {
	case apierrors.IsForbidden(err):
		found.contents = unlisted(err)
	case kube.ConversionFailed(err):
		found.description = unlisted(err).description
	case err != nil:
		return usage{}, err
	case len(list.Items) > 0:
		found.listed = api
		found.description = "it still has " + kube.IdentityOf(api.Kind, &list.Items[0]).String()
		if more := len(list.Items) - 1 + int(ptr.Deref(list.RemainingItemCount, 0)); more > 0 {
			found.description += fmt.Sprintf(" and %d more", more)
		}
	}
	return found, nil
}

func unlisted(cause error) contents {
	return contents{description: "its objects cannot be listed: " + cause.Error(), unreadable: true}
}

// RemoveCustomResources deletes the objects of a CRD that an uninstall with crds: Delete is about to remove.
// It returns those that it must wait for: a finalizer may need the other CRDs, so none may go before that.
//
// An object that is newer than the uninstall goes with its CRD instead, or an operator that
// puts its default object back would keep the uninstall from ending.
func (r *Removal) RemoveCustomResources(
	ctx context.Context, as *v1.ClusterExtension, crd Object,
) (waiting []v1.ObjectStatus, _ error) {
	if !r.scope.givesUpData() {
		return nil, nil
	}
	found, err := r.usageOf(ctx, crd.Name)
	if err != nil || found.listed == nil {
		return nil, err
	}
	// Whoever may delete a CRD deletes its objects with it, so the account needs no other right.
	write := kube.Write{Extension: as, Object: crd.ObjectIdentity, DryRun: true}
	err = r.cluster.Writer.Do(ctx, write, func(ctx context.Context) error {
		return r.cluster.CRDs.Delete(ctx, crd.Name, metav1.DeleteOptions{DryRun: write.DryRunOption()})
	})
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	deletes, groupCtx := errgroup.WithContext(ctx)
	deletes.SetLimit(concurrentDeletes)
	visit := func(object *metav1.PartialObjectMetadata) error {
		if object.GetCreationTimestamp().After(as.DeletionTimestamp.Time) {
			return nil
		}
		identity := kube.IdentityOf(found.listed.Kind, object)
		if finalizers := object.GetFinalizers(); len(finalizers) > 0 && len(waiting) < namedObjects {
			message := fmt.Sprintf("is being deleted, and waits for the finalizers %s; the CRD %s goes after it",
				strings.Join(finalizers, ", "), crd.Name)
			waiting = append(waiting, v1.ObjectStatus{ObjectIdentity: identity, Message: message})
		}
		if object.GetDeletionTimestamp() == nil {
			target := Object{ObjectIdentity: identity, UID: object.GetUID(), Resource: found.listed.Resource}
			deletes.Go(func() error {
				if err := r.deleteDependent(groupCtx, as, target); err != nil {
					return fmt.Errorf("deleting %s: %w", identity, err)
				}
				return nil
			})
		}
		return nil
	}
	_, err = r.cluster.Pager.EachMetadata(groupCtx, found.listed.Resource, visit)
	if failure := deletes.Wait(); failure != nil {
		return nil, failure
	}
	if kube.ConversionFailed(err) {
		return waiting, nil // The rest can go only with the CRD.
	}
	return waiting, client.IgnoreNotFound(err)
}
