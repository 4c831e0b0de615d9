// Package guard is the one place that decides what may be done to stored data, and the only one that deletes from a
// cluster.
//
// Data is custom resources, volumes, claims, namespaces, and each value in a Secret or a ConfigMap that did not come
// from a manifest. Each route to its loss has one entry here:
//
//   - KeepValues edits a manifest before it overwrites or adopts a Secret or a ConfigMap.
//   - A Removal judges and deletes objects for a prune, a replacement, an uninstall or a step of a migration.
//   - RemoveRecord deletes what Revisor keeps for its own use.
//
// The fields of custom resources are lost through their CRD's schema, which is checked before each write.
package guard

import (
	"cmp"
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// Guard reads from the API server itself, since a cache may not know of what was just stored.
type Guard struct{ Clients *kube.Clients }

// New returns a Guard that deletes through writer. A command may pass a new kube.Writer.
func New(config *rest.Config, writer *kube.Writer) (*Guard, error) {
	clients, err := kube.NewClients(config, writer)
	return &Guard{clients}, err
}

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
	// MarkedKeep is true if its resource policy asks for it to stay.
	MarkedKeep bool
	// Needed, if set, says why a Secret counts as data, though all its values came from a manifest.
	Needed string
	// BeforeOrphaning, if set, runs before a delete that leaves the object's dependents behind.
	BeforeOrphaning func(context.Context) error
}

// Scope describes a Removal.
type Scope struct {
	Cause Cause
	// CRDs is the extension's spec.uninstall.crds.
	CRDs v1.CRDPolicy
	// Objects is all that a prune or an uninstall has yet to remove, and Owners what an uninstall's passes have found.
	// The other causes judge each object by itself.
	Objects []Object
	Owners  *Owners
}

// givesUpData is true for the only removal that may delete data.
func (s Scope) givesUpData() bool { return s.Cause == Uninstall && s.CRDs == v1.CRDPolicyDelete }

// Removal judges and deletes objects. It remembers which CRDs are in use, so it serves for one pass.
// It is safe for concurrent use.
type Removal struct {
	cluster *kube.Clients
	scope   Scope
	// usages holds a func() (usage, error) for each CRD's name.
	usages sync.Map
}

// Begin returns a Removal. It makes no request.
func (g *Guard) Begin(scope Scope) *Removal {
	scope.Owners = cmp.Or(scope.Owners, &Owners{})
	return &Removal{cluster: g.Clients, scope: scope}
}

// Judge says what Remove would do, and writes nothing.
func (r *Removal) Judge(ctx context.Context, object Object) (Verdict, error) {
	return r.judge(ctx, &object)
}

// judge completes the object with its resource, and with the resource version that the verdict holds for.
func (r *Removal) judge(ctx context.Context, object *Object) (_ Verdict, err error) {
	if object.Resource.Empty() {
		served, err := kube.Discover(r.cluster.Typed.Discovery(), object.GroupVersionKind())
		if err != nil {
			return Verdict{}, err
		}
		object.Resource = served.Resource
	}
	f := facts{kind: object.GroupKind(), cause: r.scope.Cause, policy: r.scope.CRDs, markedKeep: object.MarkedKeep}
	var found usage
	switch {
	case HoldsValues(f.kind):
		f.contents, err = r.valuesIn(ctx, object)
		if f.cause != Replacement {
			f.contents.description = cmp.Or(f.contents.description, object.Needed)
		}
	case f.kind == kube.CRD:
		found, err = r.usageOf(ctx, object.Name)
		f.contents = found.contents
		if err == nil && f.cause == Uninstall && !found.gone {
			f.siblingInUse, err = r.firstInUse(ctx)
		}
	}
	if err == nil && (f.cause == Uninstall || f.isCustom() && !f.markedKeep) {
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
	live, err := r.get(ctx, *object)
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
	case object.GroupKind() == kube.ReplicaSet:
		return r.removeReplicaSet(ctx, as, object)
	}
	cascades := verdict.Action == DeleteWithDependents
	// A custom resource's dependents are its operator's workloads, which would run on for ever as orphans.
	if object.AtOnce || !cascades && revision.TraitsOf(object.GroupKind()).Custom && r.scope.Cause != Migration {
		if cascades, err = r.detachData(ctx, as, object); err != nil {
			return verdict, err
		}
	}
	if cascades {
		return verdict, r.delete(ctx, deletionOf(as, object), object, metav1.DeletePropagationBackground)
	}
	return verdict, r.deleteAlone(ctx, as, object)
}

// RemoveRecord deletes one of Revisor's own objects, such as an extension, a revision or a part of the store.
// An operator's objects go through a Removal instead. One that is already gone is no error.
func RemoveRecord(ctx context.Context, c client.Writer, record client.Object, more ...client.DeleteOption) error {
	var options []client.DeleteOption
	if uid := record.GetUID(); uid != "" {
		options = append(options, client.Preconditions{UID: &uid})
	}
	return client.IgnoreNotFound(c.Delete(ctx, record, append(options, more...)...))
}
