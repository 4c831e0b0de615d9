package platform

import (
	"context"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/kube"
)

// PullSecrets is OpenShift's controller, for one namespace. Whenever a ServiceAccount changes, it force-applies the whole
// of imagePullSecrets, with the entry <name>-dockercfg added.
func PullSecrets(namespace string) Controller {
	const manager = "openshift.io/image-registry-pull-secrets_service-account-controller"
	seen := map[string]string{}
	return func(ctx context.Context, c client.Client) error {
		var accounts corev1.ServiceAccountList
		errs := []error{c.List(ctx, &accounts, client.InNamespace(namespace))}
		for _, account := range accounts.Items {
			if seen[account.Name] == account.ResourceVersion || account.Name == "default" { // That one outlasts the scenario.
				continue
			}
			own := corev1.LocalObjectReference{Name: account.Name + "-dockercfg"}
			if !slices.Contains(account.ImagePullSecrets, own) {
				account.ImagePullSecrets = append(account.ImagePullSecrets, own)
			}
			patch := applycorev1.ServiceAccount(account.Name, namespace).WithUID(account.UID).WithSecrets(applycorev1.ObjectReference().WithName(own.Name)).
				WithAnnotations(map[string]string{"openshift.io/internal-registry-pull-secret-ref": own.Name})
			for _, entry := range account.ImagePullSecrets {
				patch.WithImagePullSecrets(applycorev1.LocalObjectReference().WithName(entry.Name))
			}
			err := c.Apply(ctx, patch, client.FieldOwner(manager), client.ForceOwnership)
			if errs = append(errs, err); err == nil {
				seen[account.Name] = account.ResourceVersion
			}
		}
		return errors.Join(errs...)
	}
}

// AdmissionsEnforcer acts as that of AKS is reported to. It keeps each validating webhook out of the platform's namespaces.
func AdmissionsEnforcer(ctx context.Context, c client.Client) error {
	own := metav1.LabelSelectorRequirement{Key: "kubernetes.azure.com/managedby", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"aks"}}
	var configurations admissionv1.ValidatingWebhookConfigurationList
	errs := []error{c.List(ctx, &configurations)}
	for _, configuration := range configurations.Items {
		errs = append(errs, kube.Edit(ctx, c, &configuration, func() {
			for _, webhook := range configuration.Webhooks {
				if selector := webhook.NamespaceSelector; !slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return r.Key == own.Key }) {
					selector.MatchExpressions = append(selector.MatchExpressions, own)
				}
			}
		}, client.FieldOwner("admissionsenforcer")))
	}
	return errors.Join(errs...)
}
