package webhook

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/revisor-k8s/revisor/internal/kube"
)

// This file is for callers that others have written, which may have many webhooks, each with a caBundle of its own.

// TrustPaths are JSON pointers to each caBundle of a webhook configuration, a CRD or an APIService.
var TrustPaths = []string{
	"/webhooks/*/clientConfig/caBundle", "/spec/conversion/webhook/clientConfig/caBundle", "/spec/caBundle",
}

// mostAdded bounds the authorities that a caBundle gathers through many changes.
const mostAdded = 4

func caBundleOf(config map[string]any) (pem []byte, isBase64 bool) {
	encoded, _ := config["caBundle"].(string)
	pem, err := base64.StdEncoding.DecodeString(encoded)
	return pem, err == nil
}

// DropPlaceholders removes each caBundle that only holds the place of one that a program fills in.
func DropPlaceholders(caller *unstructured.Unstructured) {
	for _, config := range clientConfigs(caller) {
		if pem, isBase64 := caBundleOf(config); isBase64 && !bytes.Contains(pem, []byte("-----BEGIN")) {
			delete(config, "caBundle")
		}
	}
}

// AddTrust adds authorities to each caBundle that a caller has.
func AddTrust(caller *unstructured.Unstructured, authorities []*x509.Certificate) {
	for _, config := range clientConfigs(caller) {
		pem, _ := caBundleOf(config)
		own := Union(Parse(pem))
		if all := Union(own, authorities); len(own) > 0 && len(all) > len(own) {
			config["caBundle"] = base64.StdEncoding.EncodeToString(Encode(all[:min(len(all), len(own)+mostAdded)]))
		}
	}
}

// CopyTrust gives each webhook of a manifest the caBundle with which the live caller reaches the same Service.
func CopyTrust(manifest, live *unstructured.Unstructured) {
	for _, config := range clientConfigs(manifest) {
		for _, other := range clientConfigs(live) {
			if service := serviceOf(config); service.Name != "" && service == serviceOf(other) && other["caBundle"] != nil {
				config["caBundle"] = other["caBundle"]
			}
		}
	}
}

// SkipsTLS is true for an APIService that may have no caBundle.
func SkipsTLS(caller *unstructured.Unstructured) bool {
	skips, _, _ := unstructured.NestedBool(caller.Object, "spec", "insecureSkipTLSVerify")
	return skips
}

// FailsClosed reports whether requests fail while a caller's server does not answer.
func FailsClosed(caller *unstructured.Unstructured) bool {
	fails := func(hook map[string]any) bool { return hook["failurePolicy"] != string(admissionv1.Ignore) }
	return !IsConfiguration(caller.GroupVersionKind().GroupKind()) ||
		slices.ContainsFunc(kube.Entries(caller.Object, "webhooks"), fails)
}

// Admits reports whether a rule of a webhook configuration names a resource.
func Admits(configuration *unstructured.Unstructured, resource schema.GroupResource) bool {
	hasAny := func(rule map[string]any, field string, names ...string) bool {
		listed, _, _ := unstructured.NestedStringSlice(rule, field)
		return slices.ContainsFunc(listed, func(name string) bool { return slices.Contains(names, name) })
	}
	for _, hook := range kube.Entries(configuration.Object, "webhooks") {
		for _, rule := range kube.Entries(hook, "rules") {
			if hasAny(rule, "apiGroups", resource.Group, "*") && hasAny(rule, "resources", resource.Resource, "*", "*/*") {
				return true
			}
		}
	}
	return false
}
