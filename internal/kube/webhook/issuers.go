package webhook

import (
	"crypto/x509"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Issuer is software other than Revisor that fills a webhook server's Secret.
type Issuer string

// The issuers.
const (
	CertManager Issuer = "cert-manager"
	ServiceCA   Issuer = "openshift-service-ca"
	OLMv0       Issuer = "OLMv0"
)

// The keys under which a Secret has the authorities of its certificate.
const (
	AuthoritiesKey  = "ca.crt"
	OLMAuthorityKey = "olmCAKey"
)

// The keys under which a Secret has the certificate that is to follow its own. Pods mount neither.
const (
	NextCertKey       = "next.crt"
	NextPrivateKeyKey = "next.key"
)

// ServiceCARequest is the annotation in which a Service names the Secret that it wants.
const ServiceCARequest = "service.beta.openshift.io/serving-cert-secret-name"

// ServiceCAFailures is the annotation in which the service CA counts its failures for a Service.
const ServiceCAFailures = serviceCAError + "-num"

const serviceCAError = "service.beta.openshift.io/serving-cert-generation-error"

// RequestKinds are the kinds of the objects that ask each issuer for a certificate.
var RequestKinds = map[Issuer]schema.GroupVersionKind{
	CertManager: {Group: "cert-manager.io", Version: "v1", Kind: "Certificate"},
	ServiceCA:   corev1.SchemeGroupVersion.WithKind("Service"),
}

var requestFields = map[Issuer][]string{
	CertManager: {"spec", "secretName"},
	ServiceCA:   {"metadata", "annotations", ServiceCARequest},
}

// Request is what a Service or a Certificate asks of an issuer.
type Request struct {
	Issuer Issuer
	// Secret is in the Service's namespace.
	Secret  string
	Service types.NamespacedName
}

// RequestOf returns the zero Request for an object that asks for no certificate.
func RequestOf(object *unstructured.Unstructured) Request {
	for issuer, kind := range RequestKinds {
		secret, _, _ := unstructured.NestedString(object.Object, requestFields[issuer]...)
		if secret == "" || object.GroupVersionKind() != kind {
			continue
		}
		service := object.GetName()
		if hosts, _, _ := unstructured.NestedStringSlice(object.Object, "spec", "dnsNames"); len(hosts) > 0 {
			service, _, _ = strings.Cut(hosts[0], ".")
		}
		return Request{issuer, secret, types.NamespacedName{Namespace: object.GetNamespace(), Name: service}}
	}
	return Request{}
}

// Ask has an object make this request.
func (r Request) Ask(object *unstructured.Unstructured) error {
	return unstructured.SetNestedField(object.Object, r.Secret, requestFields[r.Issuer]...)
}

// IssuerOf returns who has issued a Secret, or "", and the name of the Service or Certificate that asked for it.
func IssuerOf(secret metav1.Object) (issuer Issuer, requester string) {
	annotations := secret.GetAnnotations()
	if name := annotations["cert-manager.io/certificate-name"]; name != "" {
		return CertManager, name
	}
	if name := annotations["service.beta.openshift.io/originating-service-name"]; name != "" {
		return ServiceCA, name
	}
	if annotations["olmcahash"] != "" {
		return OLMv0, ""
	}
	return "", ""
}

// Disown takes the marks of cert-manager and the service CA off a Secret.
func Disown(secret *corev1.Secret) {
	isMark := func(key, _ string) bool {
		domain, _, _ := strings.Cut(key, "/")
		return strings.HasSuffix(domain, "cert-manager.io") ||
			domain == "service.beta.openshift.io" || domain == "service.alpha.openshift.io"
	}
	maps.DeleteFunc(secret.Annotations, isMark)
	maps.DeleteFunc(secret.Labels, isMark)
	secret.OwnerReferences = slices.DeleteFunc(secret.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == RequestKinds[CertManager].Kind || owner.Kind == RequestKinds[ServiceCA].Kind
	})
}

// AuthoritiesOf returns what a caller must trust to accept a Secret's certificate. The service CA names no authority,
// so there it is the chain itself.
func AuthoritiesOf(secret *corev1.Secret) []*x509.Certificate {
	for _, key := range []string{AuthoritiesKey, OLMAuthorityKey, corev1.TLSCertKey} {
		if authorities := Parse(secret.Data[key]); len(authorities) > 0 {
			return authorities
		}
	}
	return nil
}

// ServiceCAFailure returns the last error of a service CA that has given up on a Service, or "".
func ServiceCAFailure(service metav1.Object) string {
	annotations := service.GetAnnotations()
	const tries = 10
	failures, _ := strconv.Atoi(annotations[ServiceCAFailures])
	if failures < tries || annotations[ServiceCARequest] == "" {
		return ""
	}
	return annotations[serviceCAError]
}
