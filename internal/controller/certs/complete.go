package certs

import (
	"context"
	"crypto/x509"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	apiv1 "github.com/revisor-k8s/revisor/api/v1"
	"github.com/revisor-k8s/revisor/internal/kube"
	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

// AddCABundle puts into the manifest of a caller what its provider would inject just after, if the certificate has been
// issued. Else calls would fail in between. Other manifests stay as they are.
func AddCABundle(ctx context.Context, reader client.Reader, manifest *unstructured.Unstructured) error {
	if len(webhook.ServicesOf(manifest)) == 0 {
		return nil
	}
	builtin := manifest.GetAnnotations()[apiv1.InjectCAFromAnnotation] != ""
	find := foreignAuthorities
	if builtin {
		find = builtinAuthorities
	}
	authorities, err := find(ctx, reader, manifest)
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading its certificate: %w", err)
	}
	if len(authorities) == 0 {
		return nil
	}
	webhook.SetTrust(manifest, authorities)
	if builtin {
		injected := labels.Set{apiv1.InjectedCAAnnotation: digestOf(webhook.Encode(authorities))}
		manifest.SetAnnotations(labels.Merge(manifest.GetAnnotations(), injected))
	}
	return nil
}

func builtinAuthorities(
	ctx context.Context, reader client.Reader, manifest *unstructured.Unstructured,
) ([]*x509.Certificate, error) {
	var secret corev1.Secret
	err := reader.Get(ctx, keyOf(manifest.GetAnnotations()[apiv1.InjectCAFromAnnotation]), &secret)
	if err != nil || secret.Labels[apiv1.OwnerNameLabel] != manifest.GetLabels()[apiv1.OwnerNameLabel] {
		return nil, err
	}
	authorities := keyringOf(&secret).authorities
	if issuer, _ := webhook.IssuerOf(&secret); issuer == "" && len(authorities) > 0 {
		return authorities, nil
	}
	// Pods may serve a certificate that only the caller remembers.
	current, err := bodyOf(ctx, reader, manifest)
	return webhook.Union(authorities, webhook.TrustOf(current)), err
}

func foreignAuthorities(
	ctx context.Context, reader client.Reader, manifest *unstructured.Unstructured,
) ([]*x509.Certificate, error) {
	injection := webhook.ForeignInjection(manifest)
	if injection == "" {
		return nil, nil
	}
	current, err := bodyOf(ctx, reader, manifest)
	trusted := webhook.TrustOf(current)
	if err != nil || len(trusted) > 0 && webhook.ForeignInjection(current) == injection {
		return trusted, err
	}
	service := kube.Metadata(webhook.RequestKinds[webhook.ServiceCA])
	err = reader.Get(ctx, webhook.ServicesOf(manifest)[0], service)
	if err != nil || service.Labels[apiv1.OwnerNameLabel] != manifest.GetLabels()[apiv1.OwnerNameLabel] {
		return nil, err
	}
	key := client.ObjectKey{Namespace: service.Namespace, Name: service.Annotations[webhook.ServiceCARequest]}
	if key.Name == "" { // A rendered Certificate has the name of its Secret.
		key.Name = keyOf(manifest.GetAnnotations()[webhook.CertManagerInjection]).Name
	}
	if key.Name == "" {
		return nil, nil
	}
	var secret corev1.Secret
	err = reader.Get(ctx, key, &secret)
	return webhook.AuthoritiesOf(&secret), err
}

func keyOf(reference string) client.ObjectKey {
	namespace, name, _ := strings.Cut(reference, "/")
	return client.ObjectKey{Namespace: namespace, Name: name}
}

// bodyOf is empty for an object that does not exist.
func bodyOf(ctx context.Context, reader client.Reader, object client.Object) (*unstructured.Unstructured, error) {
	body := &unstructured.Unstructured{}
	body.SetGroupVersionKind(object.GetObjectKind().GroupVersionKind())
	return body, client.IgnoreNotFound(reader.Get(ctx, client.ObjectKeyFromObject(object), body))
}
