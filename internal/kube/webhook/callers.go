// Package webhook reads and edits what ties the API server to a webhook: its callers, and the Secret of its
// certificate.
package webhook

import (
	"crypto/x509"
	"encoding/base64"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	v1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
)

// The annotations through which a caller asks another controller for its caBundle.
const (
	CertManagerInjection = "cert-manager.io/inject-ca-from"
	ServiceCAInjection   = "service.beta.openshift.io/inject-cabundle"
)

// Injections are all the annotations that have to do with filling in a caBundle.
var Injections = []string{v1.InjectCAFromAnnotation, v1.InjectedCAAnnotation, CertManagerInjection, ServiceCAInjection}

// ConfigurationKinds are the callers besides CRDs.
var ConfigurationKinds = []schema.GroupVersionKind{
	admissionv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration"),
	admissionv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"),
}

// IsConfiguration reports whether a kind is one of ConfigurationKinds.
func IsConfiguration(kind schema.GroupKind) bool {
	return slices.Contains(ConfigurationKinds, kind.WithVersion(admissionv1.SchemeGroupVersion.Version))
}

// IsCaller reports whether an object of a kind may have the API server call a Service.
func IsCaller(kind schema.GroupKind) bool {
	return IsConfiguration(kind) || kind == kube.CRD || kind == kube.APIService
}

// ForeignInjection names the other controller that writes a caller's caBundle, and its source. It is empty for none.
func ForeignInjection(caller metav1.Object) string {
	return caller.GetAnnotations()[CertManagerInjection] + caller.GetAnnotations()[ServiceCAInjection]
}

// clientConfigs returns those of a caller, to edit. An APIService's spec has the same fields.
func clientConfigs(caller *unstructured.Unstructured) (configs []map[string]any) {
	if spec, ok := caller.Object["spec"].(map[string]any); ok && caller.GetKind() == kube.APIService.Kind {
		return []map[string]any{spec}
	}
	webhooks, _ := caller.Object["webhooks"].([]any)
	conversion, _, _ := unstructured.NestedFieldNoCopy(caller.Object, "spec", "conversion", "webhook")
	for _, webhook := range append(slices.Clip(webhooks), conversion) {
		fields, _ := webhook.(map[string]any)
		if config, ok := fields["clientConfig"].(map[string]any); ok {
			configs = append(configs, config)
		}
	}
	return configs
}

// ServicesOf returns the Services that a caller calls.
func ServicesOf(caller *unstructured.Unstructured) (services []types.NamespacedName) {
	for _, config := range clientConfigs(caller) {
		if service := serviceOf(config); service.Name != "" && !slices.Contains(services, service) {
			services = append(services, service)
		}
	}
	return services
}

func serviceOf(config map[string]any) (service types.NamespacedName) {
	service.Namespace, _, _ = unstructured.NestedString(config, "service", "namespace")
	service.Name, _, _ = unstructured.NestedString(config, "service", "name")
	return service
}

// Calls reports whether an object has the API server call a Service.
func Calls(caller *unstructured.Unstructured, service types.NamespacedName) bool {
	return slices.Contains(ServicesOf(caller), service)
}

// TrustOf returns the authorities in a caller's caBundle.
func TrustOf(caller *unstructured.Unstructured) (authorities []*x509.Certificate) {
	for _, config := range clientConfigs(caller) {
		encoded, _ := config["caBundle"].(string)
		if caBundle, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			authorities = Union(authorities, Parse(caBundle))
		}
	}
	return authorities
}

// SetTrust sets a caller's caBundle.
func SetTrust(caller *unstructured.Unstructured, authorities []*x509.Certificate) {
	for _, config := range clientConfigs(caller) {
		config["caBundle"] = base64.StdEncoding.EncodeToString(Encode(authorities))
	}
}

// InjectAs gives a caller the injection annotations among these, in place of its own.
func InjectAs(caller metav1.Object, annotations map[string]string) {
	result := map[string]string{}
	maps.Copy(result, caller.GetAnnotations())
	for _, key := range Injections {
		delete(result, key)
		if value := annotations[key]; value != "" {
			result[key] = value
		}
	}
	caller.SetAnnotations(result)
}

// Union returns each certificate once, in the order of first mention.
func Union(lists ...[]*x509.Certificate) (all []*x509.Certificate) {
	for _, certificate := range slices.Concat(lists...) {
		if !slices.ContainsFunc(all, certificate.Equal) {
			all = append(all, certificate)
		}
	}
	return all
}

// Parse reads PEM, and stops at a certificate that is damaged.
func Parse(data []byte) []*x509.Certificate {
	certificates, _ := cert.ParseCertsPEM(data)
	return certificates
}

// Encode writes PEM.
func Encode(certificates []*x509.Certificate) []byte {
	data, _ := cert.EncodeCertificates(certificates...) // It writes to memory.
	return data
}
