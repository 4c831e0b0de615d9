package delegation

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var bindingKind = admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding")

// policies are the admission policies that Revisor ships. Each has a binding of the same name.
// Without any one of them, an extension's role amounts to cluster-admin.
type policies []admissionv1.ValidatingAdmissionPolicy

func (p policies) has(name string) bool {
	return slices.ContainsFunc(p, func(one admissionv1.ValidatingAdmissionPolicy) bool { return one.Name == name })
}

// roleOwner returns the owner for the roles, or else the gap that makes them unsafe. The owner is the first policy's
// binding, so that the garbage collector takes the roles if the policies are deleted while no controller runs.
func (p policies) roleOwner(
	ctx context.Context, cache client.Reader,
) (owner metav1.OwnerReference, gap string, _ error) {
	for i, shipped := range p {
		var policy admissionv1.ValidatingAdmissionPolicy
		var binding admissionv1.ValidatingAdmissionPolicyBinding
		for _, part := range []struct {
			kind   string
			object client.Object
			gap    func() string
		}{
			{"ValidatingAdmissionPolicy", &policy, func() string { return policyGap(shipped.Spec, policy.Spec) }},
			{bindingKind.Kind, &binding, func() string { return bindingGap(&shipped, binding.Spec) }},
		} {
			switch err := cache.Get(ctx, client.ObjectKey{Name: shipped.Name}, part.object); {
			case apierrors.IsNotFound(err):
				gap = "it is missing"
			case err != nil:
				return metav1.OwnerReference{}, "", err
			case part.object.GetDeletionTimestamp() != nil:
				gap = "it is being deleted"
			default:
				gap = part.gap()
			}
			if gap != "" {
				return metav1.OwnerReference{}, fmt.Sprintf("%s %s: %s", part.kind, shipped.Name, gap), nil
			}
		}
		if i == 0 {
			owner = metav1.OwnerReference{
				APIVersion: bindingKind.GroupVersion().String(), Kind: bindingKind.Kind,
				Name: binding.Name, UID: binding.UID,
			}
		}
	}
	return owner, "", nil
}
