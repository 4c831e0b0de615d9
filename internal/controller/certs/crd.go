package certs

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
)

// AddCABundle puts into the manifest of a CRD what the controller would inject, if the certificate has been issued.
// That saves a second write, which takes the API server a second for a large CRD. Other manifests stay as they are.
func AddCABundle(ctx context.Context, reader client.Reader, manifest *unstructured.Unstructured) error {
	if manifest.GroupVersionKind() != crdKind {
		return nil
	}
	annotations := manifest.GetAnnotations()
	namespace, name, _ := strings.Cut(annotations[apiv1.InjectCAFromAnnotation], "/")
	strategy, _, _ := unstructured.NestedString(manifest.Object, "spec", "conversion", "strategy")
	if namespace == "" || name == "" || strategy != "Webhook" {
		return nil
	}
	var secret corev1.Secret
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &secret); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading its certificate: %w", err)
	}
	caBundle := encodeCertificates(readKeyring(secret.Data).authorities)
	if len(caBundle) == 0 || secret.Labels[apiv1.OwnerNameLabel] != manifest.GetLabels()[apiv1.OwnerNameLabel] {
		return nil
	}
	annotations[apiv1.InjectedCAAnnotation] = digestOf(caBundle)
	manifest.SetAnnotations(annotations)
	return unstructured.SetNestedField(manifest.Object, base64.StdEncoding.EncodeToString(caBundle), "spec", "conversion", "webhook", "clientConfig", "caBundle")
}
