package render

import (
	"cmp"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const defaultAccount = "default"

func accountOf(permission v1alpha1.StrategyDeploymentPermissions) string {
	return cmp.Or(permission.ServiceAccountName, defaultAccount)
}

func generateServiceAccounts(in *installation) ([]object, error) {
	strategy := in.bundle.CSV.Spec.Install.StrategySpec
	var accounts []object
	for _, permission := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
		if name := accountOf(permission); name != defaultAccount {
			accounts = append(accounts, &corev1.ServiceAccount{
				TypeMeta:   typeMeta(corev1.SchemeGroupVersion, "ServiceAccount"),
				ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: in.Namespace},
			})
		}
	}
	return accounts, nil
}

func generateRBAC(in *installation) ([]object, error) {
	strategy := in.bundle.CSV.Spec.Install.StrategySpec
	var objects []object
	for i, permission := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
		namespaces := []string{metav1.NamespaceAll}
		if i < len(strategy.Permissions) {
			if len(in.watched) > 0 {
				namespaces = in.roleNamespaces()
			} else {
				permission.Rules = append(slices.Clip(permission.Rules), rbacv1.PolicyRule{
					Verbs: []string{"get", "list", "watch"}, APIGroups: []string{""}, Resources: []string{"namespaces"},
				})
			}
		}
		name := rbacName(in.bundle.Name, permission)
		subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Name: accountOf(permission), Namespace: in.Namespace}
		for _, namespace := range namespaces {
			objects = append(objects, grant(metav1.ObjectMeta{Name: name, Namespace: namespace}, permission.Rules, subject)...)
		}
	}
	return objects, nil
}

// roleNamespaces are where the CSV's permissions hold. For one watched namespace that is OLMv1's choice. For several,
// or if asked for, it is OLMv0's, which adds the operator's own, where it elects its leader.
func (in *installation) roleNamespaces() []string {
	if len(in.watched) == 1 && !in.Config.OLMv0.Permissions || slices.Contains(in.watched, in.Namespace) {
		return in.watched
	}
	return append([]string{in.Namespace}, in.watched...)
}

// grant returns a role and its binding, which are cluster-wide if meta has no namespace.
func grant(meta metav1.ObjectMeta, rules []rbacv1.PolicyRule, subjects ...rbacv1.Subject) []object {
	kind := func(kind string) metav1.TypeMeta { return typeMeta(rbacv1.SchemeGroupVersion, kind) }
	ref := func(kind string) rbacv1.RoleRef {
		return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: meta.Name}
	}
	if meta.Namespace == "" {
		return []object{
			&rbacv1.ClusterRole{TypeMeta: kind("ClusterRole"), ObjectMeta: meta, Rules: rules},
			&rbacv1.ClusterRoleBinding{TypeMeta: kind("ClusterRoleBinding"), ObjectMeta: meta, RoleRef: ref("ClusterRole"), Subjects: subjects},
		}
	}
	return []object{
		&rbacv1.Role{TypeMeta: kind("Role"), ObjectMeta: meta, Rules: rules},
		&rbacv1.RoleBinding{TypeMeta: kind("RoleBinding"), ObjectMeta: meta, RoleRef: ref("Role"), Subjects: subjects},
	}
}
