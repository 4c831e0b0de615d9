package check

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/gobuffalo/flect"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/applier/rollout/guard"
	"github.com/revisor-k8s/revisor/internal/check/rbac"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/revision"
)

// Account names a ServiceAccount.
type Account struct{ Namespace, Name string }

func (a Account) String() string { return "ServiceAccount " + a.Namespace + "/" + a.Name }

// InstallerRBAC returns a ServiceAccount with the least RBAC that can install, repair and remove objects.
//
// The roles are named after their content, so those for an upgrade go beside the ones in use rather than over them:
// the account must still be able to delete what the old version leaves. reads is what a chart looks up as the account.
// One with no name stands for a list.
func InstallerRBAC(
	objects []*unstructured.Unstructured, account Account, bundleName string, reads ...v1.ObjectIdentity,
) ([]*unstructured.Unstructured, error) {
	needs, err := installerNeeds(objects, reads)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(account.String() + strings.Join(needs.Describe(), "\n")))
	name := fmt.Sprintf("%s-installer-%x", bundleName, sum[:4])
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}}
	kind := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
	}

	typed := []runtime.Object{&corev1.ServiceAccount{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: rbacv1.ServiceAccountKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: account.Name},
	}}
	for _, namespace := range needs.Namespaces() {
		roleKind := "Role"
		if namespace == "" {
			roleKind = "ClusterRole"
		}
		// The cluster kinds have the same fields as the namespaced ones.
		metadata := metav1.ObjectMeta{Namespace: namespace, Name: name}
		typed = append(typed,
			&rbacv1.Role{TypeMeta: kind(roleKind), ObjectMeta: metadata, Rules: needs[namespace]},
			&rbacv1.RoleBinding{
				TypeMeta: kind(roleKind + "Binding"), ObjectMeta: metadata, Subjects: subjects,
				RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: roleKind, Name: name},
			})
	}
	result := make([]*unstructured.Unstructured, len(typed))
	for i, object := range typed {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return nil, err
		}
		result[i] = &unstructured.Unstructured{Object: content}
	}
	return result, nil
}

// InstallerEscalations returns the rules of InstallerRBAC that lead to cluster-admin.
func InstallerEscalations(objects []*unstructured.Unstructured, reads ...v1.ObjectIdentity) ([]rbac.Escalation, error) {
	needs, err := installerNeeds(objects, reads)
	return needs.Escalations(), err
}

func installerNeeds(objects []*unstructured.Unstructured, reads []v1.ObjectIdentity) (rbac.Rules, error) {
	policy, err := rbac.PolicyOf(objects)
	if err != nil {
		return nil, err
	}
	var identities []v1.ObjectIdentity
	for _, object := range objects {
		identities = append(identities, revision.IdentityOf(object))
	}
	known := pluralsOf(objects)
	needs := writeNeeds(identities, nil, known)
	for _, id := range reads {
		rule := namedRule(id.GroupKind().Group, known.of(id.GroupKind()), id.Name, "get")
		if id.Name == "" {
			rule.Verbs, rule.ResourceNames = []string{"list"}, nil
		}
		needs.Add(id.Namespace, rule)
	}
	for _, g := range grantsOf(policy, nil) {
		needs.Add(g.namespace, g.least()...)
	}
	for _, object := range objects {
		if repeatsKey(object) { // Only a request that cannot be limited to a name creates it.
			kind := object.GroupVersionKind().GroupKind()
			needs.Add(object.GetNamespace(), rbacv1.PolicyRule{
				Verbs: []string{"create"}, APIGroups: []string{kind.Group}, Resources: []string{known.of(kind)},
			})
		}
		// One bundle does not tell whether a storage migration or a rollback will need these.
		if object.GroupVersionKind().GroupKind() == crdKind {
			needs.Add("", storedVersionsNeed(object.GetName()), rewriteNeed(object.GetName()))
		}
	}
	return needs.Compact(), nil
}

// repeatsKey reports whether a container has a variable or a port twice, which an apply refuses.
func repeatsKey(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(revision.Containers(revision.PodTemplate(object)), func(container map[string]any) bool {
		var keys []string
		for _, variable := range kube.Entries(container, "env") {
			keys = append(keys, fmt.Sprint(variable["name"]))
		}
		for _, port := range kube.Entries(container, "ports") {
			protocol, _ := port["protocol"].(string)
			keys = append(keys, fmt.Sprint(port["containerPort"], "/", cmp.Or(protocol, string(corev1.ProtocolTCP))))
		}
		return sets.New(keys...).Len() < len(keys)
	})
}

// Revisor reads and watches as itself, so an account needs only the verbs that write. Most can be limited to
// names: a server-side apply that creates is authorized with the object's name.

// clusterScopedDespiteNamespace kinds are rendered with a namespace that the API server ignores.
var clusterScopedDespiteNamespace = []string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"}

// plurals has the resource of each kind, where that is known.
type plurals map[schema.GroupKind]string

// pluralsOf reads the CRDs among some objects.
func pluralsOf(objects []*unstructured.Unstructured) plurals {
	known := plurals{}
	for _, object := range objects {
		if object.GroupVersionKind().GroupKind() == crdKind {
			kind, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
			resource := schema.ParseGroupResource(object.GetName())
			known[schema.GroupKind{Group: resource.Group, Kind: kind}] = resource.Resource
		}
	}
	return known
}

// of guesses as the tools that write CRDs do, which is right for Kubernetes' own kinds too, and needs no cluster.
func (p plurals) of(kind schema.GroupKind) string {
	return cmp.Or(p[kind], flect.Pluralize(strings.ToLower(kind.Kind)))
}

// writeNeeds is what it takes to keep some objects, and to remove others.
func writeNeeds(kept, removed []v1.ObjectIdentity, known plurals) rbac.Rules {
	needs := rbac.Rules{}
	need := func(id v1.ObjectIdentity, verbs ...string) {
		if guard.MayRemove(id.GroupKind()) {
			verbs = append(verbs, "delete")
		}
		if slices.Contains(clusterScopedDespiteNamespace, id.Kind) {
			id.Namespace = ""
		}
		needs.Add(id.Namespace, namedRule(id.GroupKind().Group, known.of(id.GroupKind()), id.Name, verbs...))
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
	return rbacv1.PolicyRule{
		Verbs: verbs, APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: []string{name},
	}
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
