package delegation

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// policyNames are those of the admission policies in config/delegation, and of their bindings.
// Without any one of them, an extension's role amounts to cluster-admin.
var policyNames = []string{"revisor-extensions", "revisor-approvals", "revisor-reserved"}

var bindingKind = admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding")

// roleOwner returns the owner for the roles, or nil unless every policy is in force. It is the first policy's
// binding, so that the garbage collector takes the roles if the policies are deleted while no controller runs.
func roleOwner(ctx context.Context, cache client.Reader) (owner *metav1.OwnerReference, _ error) {
	for _, name := range policyNames {
		var policy admissionv1.ValidatingAdmissionPolicy
		var binding admissionv1.ValidatingAdmissionPolicyBinding
		for _, object := range []client.Object{&policy, &binding} {
			err := cache.Get(ctx, client.ObjectKey{Name: name}, object)
			if err != nil || object.GetDeletionTimestamp() != nil {
				return nil, client.IgnoreNotFound(err)
			}
		}
		if binding.Spec.PolicyName != name || !slices.Contains(binding.Spec.ValidationActions, admissionv1.Deny) {
			return nil, nil
		}
		if owner == nil {
			owner = &metav1.OwnerReference{
				APIVersion: bindingKind.GroupVersion().String(), Kind: bindingKind.Kind, Name: name, UID: binding.UID,
			}
		}
	}
	return owner, nil
}
