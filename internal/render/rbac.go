package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const defaultAccount = "default"

func accountOf(permission v1alpha1.StrategyDeploymentPermissions) string {
	return cmp.Or(permission.ServiceAccountName, defaultAccount)
}

func podAccount(pod corev1.PodSpec) string {
	return cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, defaultAccount)
}

// addPermissions adds the accounts that the CSV names, and their rights.
func (in *installation) addPermissions() {
	permissions := slices.Concat(in.strategy.Permissions, in.strategy.ClusterPermissions)
	for _, permission := range permissions {
		if name := accountOf(permission); name != defaultAccount {
			in.add(&corev1.ServiceAccount{ObjectMeta: in.named(name)})
		}
	}
	for i, permission := range permissions {
		namespaces := []string{metav1.NamespaceAll}
		if isNamespaced := i < len(in.strategy.Permissions); isNamespaced && len(in.watched) > 0 {
			namespaces = in.roleNamespaces()
		} else if isNamespaced {
			permission.Rules = append(slices.Clip(permission.Rules), allow("get list watch", "", "namespaces"))
		}
		for _, namespace := range namespaces {
			meta := metav1.ObjectMeta{Name: rbacName(in.bundle.Name, permission), Namespace: namespace}
			in.grant(meta, permission.Rules, accountOf(permission))
		}
	}
}

// roleNamespaces are where the CSV's permissions hold. The operator needs them in its own, where it elects its leader.
func (in *installation) roleNamespaces() []string {
	if slices.Contains(in.watched, in.Namespace) {
		return in.watched
	}
	return append([]string{in.Namespace}, in.watched...)
}

// addWebhookRights lets a webhook server read its certificate, and have its callers authenticated and authorized.
// Unlike OLMv0's names, those outside its namespace include that, so that two operators cannot overwrite each other's.
func (in *installation) addWebhookRights() {
	for _, deployment := range in.strategy.DeploymentSpecs {
		if !in.Config.OLMv0.Permissions || len(in.webhooksOf(deployment.Name)) == 0 {
			continue
		}
		service, account := serviceName(deployment.Name), podAccount(deployment.Spec.Template.Spec)
		secret, unique := certificateName(service), in.Namespace+":"+service
		in.grant(in.named(secret+"-reader"), []rbacv1.PolicyRule{allow("get", "", "secrets", secret)}, account)
		in.bind(metav1.ObjectMeta{Name: unique + ":auth-delegator"}, "system:auth-delegator", account)
		in.bind(metav1.ObjectMeta{Name: unique + ":auth-reader", Namespace: metav1.NamespaceSystem},
			"extension-apiserver-authentication-reader", account)
	}
}

// allow takes verbs that are separated by spaces.
func allow(verbs, group, resource string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names,
	}
}

// grant adds a role and its binding, which are cluster-wide if meta has no namespace.
func (in *installation) grant(meta metav1.ObjectMeta, rules []rbacv1.PolicyRule, accounts ...string) {
	if meta.Namespace == "" {
		in.add(&rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules})
	} else {
		in.add(&rbacv1.Role{ObjectMeta: meta, Rules: rules})
	}
	in.bind(meta, meta.Name, accounts...)
}

// bind gives a role to accounts of the install namespace.
func (in *installation) bind(meta metav1.ObjectMeta, role string, accounts ...string) {
	var subjects []rbacv1.Subject
	for _, account := range accounts {
		subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Name: account, Namespace: in.Namespace})
	}
	ref := func(kind string) rbacv1.RoleRef {
		return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: role}
	}
	if meta.Namespace == "" {
		in.add(&rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref("ClusterRole"), Subjects: subjects})
	} else {
		in.add(&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref("Role"), Subjects: subjects})
	}
}
