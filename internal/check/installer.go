package check

import (
	"crypto/sha256"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/check/rbac"
	"github.com/revisor-k8s/revisor/revision"
)

// Account names a ServiceAccount.
type Account struct{ Namespace, Name string }

func (a Account) String() string { return "ServiceAccount " + a.Namespace + "/" + a.Name }

// InstallerRBAC returns a ServiceAccount with the least RBAC that can install, repair and remove objects.
//
// The roles are named after their content, so those for an upgrade go beside the ones in use rather than over them:
// the account must still be able to delete what the old version leaves.
func InstallerRBAC(
	objects []*unstructured.Unstructured, account Account, bundleName string,
) ([]*unstructured.Unstructured, error) {
	needs, err := installerNeeds(objects)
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
func InstallerEscalations(objects []*unstructured.Unstructured) ([]rbac.Escalation, error) {
	needs, err := installerNeeds(objects)
	return needs.Escalations(), err
}

func installerNeeds(objects []*unstructured.Unstructured) (rbac.Rules, error) {
	policy, err := rbac.PolicyOf(objects)
	if err != nil {
		return nil, err
	}
	var identities []v1.ObjectIdentity
	for _, object := range objects {
		identities = append(identities, revision.IdentityOf(object))
	}
	needs := writeNeeds(identities, nil)
	for _, g := range grantsOf(policy, nil) {
		needs.Add(g.namespace, g.least()...)
	}
	for _, object := range objects {
		// One bundle does not tell whether a storage migration or a rollback will need these.
		if object.GroupVersionKind().GroupKind() == crdKind {
			needs.Add("", storedVersionsNeed(object.GetName()), rewriteNeed(object.GetName()))
		}
	}
	return needs.Compact(), nil
}
