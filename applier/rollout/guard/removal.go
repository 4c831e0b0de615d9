package guard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// Object is one object in the cluster that is to go.
type Object struct {
	v1.ObjectIdentity
	UID types.UID
	// ResourceVersion, if set, is the only state in which the object may be deleted.
	ResourceVersion string
	// Resource saves a request to discovery. It may be empty.
	Resource schema.GroupVersionResource
	// Manifest, if set, has values of a Secret or a ConfigMap that are no loss, whoever has written them.
	Manifest *unstructured.Unstructured
	// AtOnce is for an object that should not linger for the garbage collector. If a search finds all the data that it
	// owns, that is spared and the rest goes by cascade.
	AtOnce bool
	// BeforeOrphaning, if set, runs before a delete that leaves the object's dependents behind.
	BeforeOrphaning func(context.Context) error
}

// Scope describes a Removal.
type Scope struct {
	Cause Cause
	// CRDs is the extension's spec.uninstall.crds.
	CRDs v1.CRDPolicy
	// Objects is all that an uninstall has yet to remove, and Owners what its earlier passes have found.
	// The other causes judge each object by itself.
	Objects []Object
	Owners  *Owners
}

// givesUpData is true for the only removal that may delete data.
func (s Scope) givesUpData() bool { return s.Cause == Uninstall && s.CRDs == v1.CRDPolicyDelete }

// Removal judges and deletes objects. It remembers which CRDs are in use, so it serves for one pass.
// It is safe for concurrent use.
type Removal struct {
	guard *Guard
	scope Scope
	// usages holds a func() (usage, error) for each CRD's name.
	usages sync.Map
}

// Begin returns a Removal. It makes no request.
func (g *Guard) Begin(scope Scope) *Removal {
	scope.Owners = cmp.Or(scope.Owners, &Owners{})
	return &Removal{guard: g, scope: scope}
}

// Judge says what Remove would do, and writes nothing.
func (r *Removal) Judge(ctx context.Context, object Object) (Verdict, error) {
	return r.judge(ctx, &object)
}

// judge completes the object with its resource, and with the resource version that the verdict holds for.
func (r *Removal) judge(ctx context.Context, object *Object) (_ Verdict, err error) {
	if object.Resource.Empty() {
		served, err := r.guard.apiOf(object.GroupVersionKind())
		if err != nil {
			return Verdict{}, err
		}
		object.Resource = served.resource
	}
	f := facts{kind: object.GroupKind(), cause: r.scope.Cause, policy: r.scope.CRDs}
	var found usage
	switch {
	case HoldsValues(f.kind):
		f.contents, err = r.valuesIn(ctx, object)
	case f.kind == crdKind:
		found, err = r.usageOf(ctx, object.Name)
		f.contents = found.contents
		if err == nil && f.cause == Uninstall && !found.gone {
			f.siblingInUse, err = r.firstInUse(ctx)
		}
	}
	if err == nil && f.cause == Uninstall {
		f.ownsData, err = r.ownsData(ctx, object.UID)
	}
	if err != nil {
		return Verdict{}, err
	}
	verdict := decide(f)
	if verdict.Keeps() && found.converted {
		verdict.Why += "; without its operator's conversion webhook, " +
			"it serves only what is stored, until a bundle has it again"
	}
	return verdict, nil
}

func (r *Removal) valuesIn(ctx context.Context, object *Object) (contents, error) {
	live, err := r.guard.get(ctx, *object)
	if apierrors.IsForbidden(err) {
		return contents{description: "its values cannot be read: " + err.Error(), unreadable: true}, nil
	}
	if err != nil {
		return contents{}, client.IgnoreNotFound(err)
	}
	object.ResourceVersion = cmp.Or(object.ResourceVersion, live.GetResourceVersion())
	if keys := StoredKeys(live, object.Manifest); len(keys) > 0 {
		return contents{description: "others have stored " + ListKeys(keys) + " in it"}, nil
	}
	return contents{}, nil
}

// Remove deletes an object unless its verdict keeps it. The request is made as the extension's service account,
// if there is an extension and it has one. An object that is already gone is no error.
func (r *Removal) Remove(ctx context.Context, as *v1.ClusterExtension, object Object) (Verdict, error) {
	verdict, err := r.judge(ctx, &object)
	switch {
	case apierrors.IsNotFound(err) && object.Resource.Empty():
		return Verdict{Action: DeleteAlone}, nil // Its whole API is gone.
	case err != nil || verdict.Keeps():
		return verdict, err
	case object.GroupKind() == replicaSetKind:
		return r.removeReplicaSet(ctx, as, object)
	}
	cascades := verdict.Action == DeleteWithDependents
	if object.AtOnce {
		if cascades, err = r.detachData(ctx, as, object); err != nil {
			return verdict, err
		}
	}
	if cascades {
		return verdict, r.guard.delete(ctx, as, object, metav1.DeletePropagationBackground)
	}
	return verdict, r.deleteAlone(ctx, as, object)
}

func (g *Guard) delete(
	ctx context.Context, as *v1.ClusterExtension, object Object, propagation metav1.DeletionPropagation,
) error {
	write := kube.Write{Extension: as, Object: object.ObjectIdentity}
	if as != nil {
		write.Content = "the end of " + string(object.UID)
	}
	return g.sendDelete(ctx, write, object, propagation)
}

// deleteDependent is for what goes along with an object. There may be thousands, so the writer keeps no record.
func (g *Guard) deleteDependent(ctx context.Context, as *v1.ClusterExtension, object Object) error {
	return PreferAccount(as, func(as *v1.ClusterExtension) error {
		write := kube.Write{Extension: as, Object: object.ObjectIdentity}
		return g.sendDelete(ctx, write, object, metav1.DeletePropagationBackground)
	})
}

func (g *Guard) sendDelete(
	ctx context.Context, write kube.Write, object Object, propagation metav1.DeletionPropagation,
) error {
	options := metav1.NewPreconditionDeleteOptions(string(object.UID))
	options.PropagationPolicy = &propagation
	if object.ResourceVersion != "" {
		options.Preconditions.ResourceVersion = &object.ResourceVersion
	}
	return client.IgnoreNotFound(g.writer.Do(ctx, write, func(ctx context.Context) error {
		return g.metadata.Resource(object.Resource).Namespace(object.Namespace).Delete(ctx, object.Name, *options)
	}))
}

// ListKeys words the keys of a Secret or a ConfigMap, of which there may be thousands.
func ListKeys(keys []string) string {
	const shown = 5
	keys = slices.Sorted(slices.Values(keys))
	if len(keys) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(keys[:shown], ", "), len(keys)-shown)
	}
	return strings.Join(keys, ", ")
}
