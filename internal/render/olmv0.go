package render

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OLMv0 asks for what OLMv0 gives an operator unasked, and OLMv1 does not.
type OLMv0 struct {
	// Permissions adds the rights of a webhook server, and has the CSV's permissions hold in the operator's own namespace too.
	Permissions bool `json:"permissions,omitempty"`
	// OperatorCondition is for an operator that uses one, though its bundle shows no sign of that.
	OperatorCondition bool `json:"operatorCondition,omitempty"`
}

func podAccount(pod corev1.PodSpec) string {
	return cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, defaultAccount)
}

// generateWebhookRights lets a webhook server read its certificate, and have its callers authenticated and authorized.
// Unlike OLMv0's names, those outside its namespace include that, so that two operators cannot overwrite each other's.
func generateWebhookRights(in *installation) (objects []object, _ error) {
	for _, deployment := range in.bundle.CSV.Spec.Install.StrategySpec.DeploymentSpecs {
		if !in.Config.OLMv0.Permissions || len(in.webhooksOf(deployment.Name)) == 0 {
			continue
		}
		service := serviceName(deployment.Name)
		secret, unique := certificateName(service), in.Namespace+":"+service
		subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: podAccount(deployment.Spec.Template.Spec), Namespace: in.Namespace}}
		objects = append(objects, grant(metav1.ObjectMeta{Name: secret + "-reader", Namespace: in.Namespace}, []rbacv1.PolicyRule{{
			Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{secret},
		}}, subjects...)...)
		objects = append(objects, &rbacv1.ClusterRoleBinding{
			TypeMeta: typeMeta(rbacv1.SchemeGroupVersion, "ClusterRoleBinding"), ObjectMeta: metav1.ObjectMeta{Name: unique + ":auth-delegator"},
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "system:auth-delegator"}, Subjects: subjects,
		}, &rbacv1.RoleBinding{
			TypeMeta: typeMeta(rbacv1.SchemeGroupVersion, "RoleBinding"), ObjectMeta: metav1.ObjectMeta{Name: unique + ":auth-reader", Namespace: metav1.NamespaceSystem},
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: "extension-apiserver-authentication-reader"}, Subjects: subjects,
		})
	}
	return objects, nil
}
