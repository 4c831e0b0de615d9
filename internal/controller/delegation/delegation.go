// Package delegation keeps a ClusterRole for each extension. It names the extension's revisions, which RBAC cannot select by label.
package delegation

import (
	"context"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier"
	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// Label is on each role, with its extension's name. The owner labels would make the role one of the operator's objects.
const Label = "olm.operatorframework.io/role-for"

// ahead is how many revisions one pass can make. A role names them before they exist, so that no reader finds a gap.
const ahead = 3

type reconciler struct {
	cache     client.Reader
	client    client.Client
	revisions applier.Lister
}

// Setup adds the controller to mgr, whose cache must hold the ClusterRoles that have Label. direct goes to the API server.
func Setup(mgr manager.Manager, direct client.Client, revisions applier.Lister) error {
	return builder.ControllerManagedBy(mgr).Named("delegation").WithOptions(queue.Options()).
		For(&v1.ClusterExtension{}, queue.Updates(func(before, after *v1.ClusterExtension) bool {
			return before.Status.LatestRevision != after.Status.LatestRevision
		})).
		Watches(&v1.ClusterExtensionRevision{}, queue.Owner(), queue.Updates(func(_, _ *v1.ClusterExtensionRevision) bool { return false })).
		Owns(&rbacv1.ClusterRole{}).
		Complete(reconciler{mgr.GetCache(), direct, revisions})
}

func (r reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var extension v1.ClusterExtension
	if err := r.cache.Get(ctx, request.NamespacedName, &extension); err != nil || extension.DeletionTimestamp != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err) // The garbage collector takes the role.
	}
	history, err := r.revisions(ctx, extension.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	set := func(role *rbacv1.ClusterRole) {
		metav1.SetMetaDataLabel(&role.ObjectMeta, Label, extension.Name)
		role.OwnerReferences, role.Rules, role.AggregationRule = kube.OwnedBy(&extension), rulesFor(&extension, history), nil
	}
	key, cached := client.ObjectKey{Name: v1.ExtensionRole(extension.Name)}, &rbacv1.ClusterRole{}
	if r.cache.Get(ctx, key, cached) == nil {
		wanted := cached.DeepCopy()
		if set(wanted); equality.Semantic.DeepEqual(cached, wanted) {
			return reconcile.Result{}, nil
		}
	}
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}
	_, err = controllerutil.CreateOrUpdate(ctx, r.client, role, func() error { set(role); return nil })
	return reconcile.Result{}, err
}

func rulesFor(extension *v1.ClusterExtension, history revision.History) []rbacv1.PolicyRule {
	latest, names := extension.Status.LatestRevision, map[string]bool{}
	for _, rev := range history {
		latest, names[rev.Name] = max(latest, rev.Spec.Revision), true
	}
	for next := range int64(ahead) {
		names[revision.Name(extension.Name, latest+1+next)] = true
	}
	group := []string{v1.GroupVersion.Group}
	return []rbacv1.PolicyRule{
		{APIGroups: group, Resources: []string{"clusterextensions"}, ResourceNames: []string{extension.Name}, Verbs: []string{"get", "list", "watch", "patch", "update"}},
		{APIGroups: group, Resources: []string{"clusterextensionrevisions"}, ResourceNames: slices.Sorted(maps.Keys(names)), Verbs: []string{"get", "patch"}},
	}
}
