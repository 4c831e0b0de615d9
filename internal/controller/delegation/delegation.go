// Package delegation keeps a ClusterRole for each extension. It names the extension's revisions, which RBAC cannot
// select by label. Such a role is safe only under the admission policies, so it is removed when they are weakened or
// gone, or --delegation is.
package delegation

import (
	"context"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/deploy"
	"github.com/revisor-k8s/revisor/internal/settings"
	"github.com/revisor-k8s/revisor/revision"
)

// Label is on each role, with its extension's name. The owner labels would make the role one of the operator's objects.
const Label = "olm.operatorframework.io/role-for"

// namedAhead is how many revisions one pass can make. A role names them before they exist, so that no reader finds a
// gap.
const namedAhead = 3

// reconciler is keyed by extension.
type reconciler struct {
	cache     client.Reader
	client    client.Client
	revisions applier.Lister
	policies  policies
	// enabled is false when delegation is off, and the roles are only removed.
	enabled bool
}

// Setup adds the controller to mgr, whose cache must hold the ClusterRoles that have Label.
// direct goes to the API server.
func Setup(mgr manager.Manager, direct client.Client, revisions applier.Lister, enabled bool) error {
	shipped, err := deploy.DelegationPolicies()
	if err != nil {
		return err
	}
	r := reconciler{cache: mgr.GetCache(), client: direct, revisions: revisions, policies: shipped, enabled: enabled}
	controller := builder.ControllerManagedBy(mgr).Named("delegation").WithOptions(queue.Options()).
		Watches(&rbacv1.ClusterRole{}, handler.EnqueueRequestsFromMapFunc(extensionOf))
	if enabled {
		_, err := mgr.GetRESTMapper().RESTMapping(bindingKind.GroupKind(), bindingKind.Version)
		r.enabled = err == nil
		if meta.IsNoMatchError(err) {
			mgr.GetLogger().Error(err, "--delegation makes no roles, since it needs Kubernetes 1.30 for its policies")
		} else if err != nil {
			return err
		}
	}
	if !r.enabled {
		return controller.Complete(r)
	}
	return controller.
		For(&v1.ClusterExtension{}, queue.Updates(func(before, after *v1.ClusterExtension) bool {
			return before.Status.LatestRevision != after.Status.LatestRevision
		})).
		Watches(&v1.ClusterExtensionRevision{}, queue.Owner(),
			queue.Updates(func(_, _ *v1.ClusterExtensionRevision) bool { return false })).
		Watches(&admissionv1.ValidatingAdmissionPolicy{}, handler.EnqueueRequestsFromMapFunc(r.extensionsUnder)).
		Watches(&admissionv1.ValidatingAdmissionPolicyBinding{}, handler.EnqueueRequestsFromMapFunc(r.extensionsUnder)).
		Complete(r)
}

func extensionOf(_ context.Context, role client.Object) []reconcile.Request {
	return []reconcile.Request{queue.Request(role.GetLabels()[Label])}
}

// extensionsUnder returns every extension for one of Revisor's policies or bindings, and none for any other.
func (r reconciler) extensionsUnder(ctx context.Context, policy client.Object) (requests []reconcile.Request) {
	if !r.policies.has(policy.GetName()) {
		return nil
	}
	var list v1.ClusterExtensionList
	// This fails only before the controller has started, which queues them all anyway.
	_ = r.cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		requests = append(requests, queue.Request(list.Items[i].Name))
	}
	return requests
}

func (r reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if !r.enabled {
		return reconcile.Result{}, r.removeRole(ctx, request.Name)
	}
	owner, gap, err := r.policies.roleOwner(ctx, r.cache)
	if err != nil {
		return reconcile.Result{}, err
	}
	var extension v1.ClusterExtension
	switch err := r.cache.Get(ctx, request.NamespacedName, &extension); {
	case apierrors.IsNotFound(err):
		return reconcile.Result{}, r.removeRole(ctx, request.Name)
	case err != nil:
		return reconcile.Result{}, err
	case gap != "":
		log.FromContext(ctx).Info("The extension gets no ClusterRole while an admission policy of delegation is not "+
			"in force as this version ships it. Unless Revisor is being upgraded, delete that object, "+
			"and apply the output of revisor manifests --delegation", "cause", gap)
		return reconcile.Result{}, r.removeRole(ctx, request.Name)
	}
	return reconcile.Result{}, r.writeRole(ctx, &extension, owner)
}

func (r reconciler) removeRole(ctx context.Context, extension string) error {
	var role rbacv1.ClusterRole
	err := r.cache.Get(ctx, client.ObjectKey{Name: v1.ExtensionRole(extension)}, &role)
	if err == nil {
		err = guard.RemoveRecord(ctx, r.client, &role)
	}
	return client.IgnoreNotFound(err)
}

func (r reconciler) writeRole(ctx context.Context, extension *v1.ClusterExtension, owner metav1.OwnerReference) error {
	history, err := r.revisions(ctx, extension.Name)
	if err != nil {
		return err
	}
	set := func(role *rbacv1.ClusterRole) {
		metav1.SetMetaDataLabel(&role.ObjectMeta, Label, extension.Name)
		role.OwnerReferences = []metav1.OwnerReference{owner}
		role.Rules, role.AggregationRule = rulesFor(extension, history), nil
	}
	key, cached := client.ObjectKey{Name: v1.ExtensionRole(extension.Name)}, &rbacv1.ClusterRole{}
	if r.cache.Get(ctx, key, cached) == nil {
		wanted := cached.DeepCopy()
		set(wanted)
		if equality.Semantic.DeepEqual(cached, wanted) {
			return nil
		}
	}
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}
	_, err = controllerutil.CreateOrUpdate(ctx, r.client, role, func() error { set(role); return nil })
	return err
}

func rulesFor(extension *v1.ClusterExtension, history revision.History) []rbacv1.PolicyRule {
	latest, names := extension.Status.LatestRevision, map[string]bool{}
	for _, rev := range history {
		latest, names[rev.Name] = max(latest, rev.Spec.Revision), true
	}
	for next := range int64(namedAhead) {
		names[revision.Name(extension.Name, latest+1+next)] = true
	}
	allow := func(group, resource string, names []string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{
			APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names, Verbs: verbs,
		}
	}
	ours := v1.GroupVersion.Group
	return []rbacv1.PolicyRule{
		allow(ours, "clusterextensions", []string{extension.Name}, "get", "list", "watch", "patch", "update"),
		allow(ours, "clusterextensionrevisions", slices.Sorted(maps.Keys(names)), "get", "patch"),
		allow("", "configmaps", []string{settings.ConfigMap}, "get"),
		allow("apiextensions.k8s.io", "customresourcedefinitions", []string{settings.CRD()}, "get"),
		allow("coordination.k8s.io", "leases", []string{settings.Lease}, "get"),
	}
}
