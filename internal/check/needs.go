package check

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/check/rbac"
)

// Revisor reads and watches as itself, so an account needs only the verbs that write. Most can be limited to
// names: a server-side apply that creates is authorized with the object's name.

// clusterScopedDespiteNamespace kinds are rendered with a namespace that the API server ignores.
var clusterScopedDespiteNamespace = []string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"}

// writeNeeds is what it takes to keep some objects, and to remove others.
func writeNeeds(kept, removed []v1.ObjectIdentity) rbac.Rules {
	needs := rbac.Rules{}
	need := func(id v1.ObjectIdentity, verbs ...string) {
		if guard.MayRemove(id.GroupKind()) {
			verbs = append(verbs, "delete")
		}
		if slices.Contains(clusterScopedDespiteNamespace, id.Kind) {
			id.Namespace = ""
		}
		// The guess is right for every kind that a bundle may hold, and needs no cluster.
		resource, _ := meta.UnsafeGuessKindToResource(id.GroupVersionKind())
		needs.Add(id.Namespace, namedRule(resource.Group, resource.Resource, id.Name, verbs...))
	}
	for _, id := range kept {
		need(id, "create", "patch")
	}
	for _, id := range removed {
		need(id)
	}
	return needs
}

// rewriteNeed cannot be limited to names, since the objects are the users'.
func rewriteNeed(crdName string) rbacv1.PolicyRule {
	plural, group, _ := strings.Cut(crdName, ".")
	return rbacv1.PolicyRule{Verbs: []string{"patch"}, APIGroups: []string{group}, Resources: []string{plural}}
}

func storedVersionsNeed(crdName string) rbacv1.PolicyRule {
	return namedRule(crdKind.Group, "customresourcedefinitions/status", crdName, "patch")
}

func namedRule(group, resource, name string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: []string{name}}
}

// grant is Kubernetes' rule against escalation for one role or binding: hold what it grants, or have the bypass.
type grant struct {
	namespace string
	rules     []rbacv1.PolicyRule
	bypass    rbacv1.PolicyRule
	// needsBypass is set where the rules are not the bundle's to tell.
	needsBypass bool
}

var everything = []rbacv1.PolicyRule{
	{Verbs: []string{"*"}, APIGroups: []string{"*"}, Resources: []string{"*"}},
	{Verbs: []string{"*"}, NonResourceURLs: []string{"*"}},
}

// grantsOf lists the grants of a policy. others holds the roles that it binds but does not write, where they are known.
func grantsOf(policy rbac.Policy, others map[rbac.RoleID]rbac.Role) []grant {
	var grants []grant
	for id, role := range policy.Roles {
		escalate := namedRule(rbacv1.GroupName, id.Resource(), id.Name, "escalate")
		g := grant{namespace: id.Namespace, rules: role.Rules, bypass: escalate}
		if role.IsAggregated() {
			g.rules, g.needsBypass = everything, true
		}
		grants = append(grants, g)
	}
	for _, binding := range policy.Bindings {
		role, written := policy.Roles[binding.Role]
		bind := namedRule(rbacv1.GroupName, binding.Role.Resource(), binding.Role.Name, "bind")
		g := grant{namespace: binding.Namespace, rules: role.Rules, bypass: bind}
		if other, known := others[binding.Role]; !written && known {
			g.rules, g.needsBypass = other.Rules, true
		} else if !written || role.IsAggregated() {
			g.rules, g.needsBypass = everything, true
		}
		grants = append(grants, g)
	}
	return grants
}

// least returns the weaker of the two ways to satisfy a grant. To escalate a role is to be able to grant anything.
func (g grant) least() []rbacv1.PolicyRule {
	if g.needsBypass {
		return []rbacv1.PolicyRule{g.bypass}
	}
	return g.rules
}
