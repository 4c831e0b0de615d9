package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

func (in *installation) webhooksOf(deployment string) []v1alpha1.WebhookDescription {
	return slices.DeleteFunc(slices.Clone(in.bundle.CSV.Spec.Webhooks), func(webhook v1alpha1.WebhookDescription) bool {
		return webhook.DeploymentName != deployment
	})
}

// converterOf returns the CSV's conversion webhook for a CRD, or nil.
func (in *installation) converterOf(crd string) *v1alpha1.WebhookDescription {
	for _, webhook := range in.bundle.CSV.Spec.Webhooks {
		if webhook.Type == v1alpha1.ConversionWebhook && slices.Contains(webhook.ConversionCRDs, crd) {
			return &webhook
		}
	}
	return nil
}

func portOf(webhook v1alpha1.WebhookDescription) int32 { return cmp.Or(webhook.ContainerPort, 443) }

func (in *installation) addWebhookServices() error {
	servers := map[string]string{}
	for _, deployment := range in.strategy.DeploymentSpecs {
		webhooks := in.webhooksOf(deployment.Name)
		if len(webhooks) == 0 {
			continue
		}
		name := serviceName(deployment.Name)
		if other, taken := servers[certificateName(name)]; taken {
			return fmt.Errorf("the deployments %q and %q serve webhooks, and their names give the same Service or "+
				"certificate name; rename one in the bundle", other, deployment.Name)
		}
		servers[certificateName(name)] = deployment.Name

		selector := deployment.Spec.Template.Labels
		if s := deployment.Spec.Selector; s != nil && len(s.MatchLabels) > 0 {
			selector = s.MatchLabels
		}
		spec := corev1.ServiceSpec{Selector: selector, Ports: servicePorts(webhooks)}
		in.addWithCertificate(&corev1.Service{ObjectMeta: in.named(name), Spec: spec})
	}
	return nil
}

func servicePorts(webhooks []v1alpha1.WebhookDescription) []corev1.ServicePort {
	var ports []corev1.ServicePort
	for _, webhook := range webhooks {
		number := portOf(webhook)
		port := corev1.ServicePort{Name: strconv.Itoa(int(number)), Port: number, TargetPort: intstr.FromInt32(number)}
		if webhook.TargetPort != nil {
			port.TargetPort = *webhook.TargetPort
		}
		if !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	slices.SortStableFunc(ports, func(a, b corev1.ServicePort) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.TargetPort.IntVal, b.TargetPort.IntVal))
	})
	return ports
}

func (in *installation) addAdmissionWebhooks() {
	var namespaces *metav1.LabelSelector
	if len(in.watched) > 0 {
		namespaces = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: in.watched},
		}}
	}
	for _, description := range in.bundle.CSV.Spec.Webhooks {
		name := bundle.WebhookName(description)
		client := admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{
			Namespace: in.Namespace, Name: serviceName(description.DeploymentName),
			Path: description.WebhookPath, Port: new(portOf(description)),
		}}
		var configuration object
		switch description.Type {
		case v1alpha1.ValidatingAdmissionWebhook:
			webhook := description.GetValidatingWebhook(in.Namespace, namespaces, nil)
			webhook.Name, webhook.ClientConfig = name, client
			configuration = &admissionv1.ValidatingWebhookConfiguration{Webhooks: []admissionv1.ValidatingWebhook{webhook}}
		case v1alpha1.MutatingAdmissionWebhook:
			webhook := description.GetMutatingWebhook(in.Namespace, namespaces, nil)
			webhook.Name, webhook.ClientConfig = name, client
			configuration = &admissionv1.MutatingWebhookConfiguration{Webhooks: []admissionv1.MutatingWebhook{webhook}}
		default: // see configureConversion
			continue
		}
		configuration.SetName(name)
		in.inject(configuration, client.Service.Name)
		in.add(configuration)
	}
}

// configureConversion points the CRDs that the CSV converts at their webhook's Service.
func (in *installation) configureConversion(crds []*unstructured.Unstructured) error {
	undeclared := map[string][]string{}
	for _, crd := range crds {
		webhook := in.converterOf(crd.GetName())
		if webhook == nil {
			if service, found, _ := unstructured.NestedMap(crd.Object, "spec", "conversion", "webhook", "clientConfig", "service"); found {
				target := fmt.Sprintf("%v/%v", service["namespace"], service["name"])
				undeclared[target] = append(undeclared[target], crd.GetName())
			}
			continue
		}
		conversion := unstructuredOf(&apiextensionsv1.CustomResourceConversion{
			Strategy: apiextensionsv1.WebhookConverter,
			Webhook: &apiextensionsv1.WebhookConversion{
				ConversionReviewVersions: webhook.AdmissionReviewVersions,
				ClientConfig: &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{
					Namespace: in.Namespace, Name: serviceName(webhook.DeploymentName),
					Path: cmp.Or(webhook.WebhookPath, new("/")), Port: new(portOf(*webhook)),
				}},
			},
		})
		if err := unstructured.SetNestedMap(crd.Object, conversion, "spec", "conversion"); err != nil {
			return fmt.Errorf("%s: %w", describe(crd), err)
		}
		in.inject(crd, serviceName(webhook.DeploymentName))
	}
	for _, target := range slices.Sorted(maps.Keys(undeclared)) {
		crds := undeclared[target][0]
		if others := len(undeclared[target]) - 1; others > 0 {
			crds += fmt.Sprintf(" and %d more", others)
		}
		in.warn("CustomResourceDefinition %s: the conversion webhook at Service %s is not declared in the CSV "+
			"and is left as written; the operator must provide that Service and its certificate", crds, target)
	}
	return nil
}
