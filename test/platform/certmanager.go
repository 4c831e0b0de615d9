package platform

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	certManagerAPI  = "cert-manager.io/v1"
	certificateName = "cert-manager.io/certificate-name"
)

// CertManager knows self-signed Issuers only. It issues into a Secret whoever owns that, and again whenever the Secret lacks
// what it last issued. It leaves the Secret when a Certificate goes. Its injector overwrites caBundle with the Secret's ca.crt.
func CertManager() Controller {
	issued := map[types.UID][]byte{}
	return func(ctx context.Context, c client.Client) error {
		c = client.WithFieldOwner(c, "cert-manager")
		var errs []error
		secrets := map[string]client.ObjectKey{}
		for _, kind := range []string{"Issuer", "Certificate"} {
			list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": certManagerAPI, "kind": kind + "List"}}
			errs = append(errs, c.List(ctx, list))
			for _, object := range list.Items {
				var err error
				if name, _, _ := unstructured.NestedString(object.Object, "spec", "secretName"); name != "" {
					key := client.ObjectKey{Namespace: object.GetNamespace(), Name: name}
					secrets[client.ObjectKeyFromObject(&object).String()], err = key, certify(ctx, c, &object, key, issued)
				}
				if err == nil {
					err = setReady(ctx, c, &object)
				}
				errs = append(errs, err)
			}
		}
		return errors.Join(append(errs, inject(ctx, c, func(annotations map[string]string) []byte {
			var secret corev1.Secret
			from := annotations["cert-manager.io/inject-ca-from"]
			if key, known := secrets[from]; !known || c.Get(ctx, key, &secret) != nil || !strings.HasSuffix(from, "/"+secret.Annotations[certificateName]) {
				return nil
			}
			return secret.Data["ca.crt"]
		}))...)
	}
}

func certify(ctx context.Context, c client.Client, certificate *unstructured.Unstructured, key client.ObjectKey, issued map[types.UID][]byte) error {
	secret := corev1.Secret{Type: corev1.SecretTypeTLS, ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	if err := c.Get(ctx, key, &secret); client.IgnoreNotFound(err) != nil {
		return err
	}
	issuer, _, _ := unstructured.NestedString(certificate.Object, "spec", "issuerRef", "name")
	marks := labels.Set{certificateName: certificate.GetName(), "cert-manager.io/issuer-name": issuer}
	if maps.Equal(secret.Annotations, labels.Merge(secret.Annotations, marks)) && bytes.Equal(secret.Data[corev1.TLSCertKey], issued[certificate.GetUID()]) {
		return nil
	}
	hosts, _, _ := unstructured.NestedStringSlice(certificate.Object, "spec", "dnsNames")
	pair, err := issue("cert-manager", hosts, nil)
	if err != nil {
		return err
	}
	if secret.Annotations = labels.Merge(secret.Annotations, marks); secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	maps.Copy(secret.Data, map[string][]byte{corev1.TLSCertKey: pair.certPEM, corev1.TLSPrivateKeyKey: pair.keyPEM, "ca.crt": pair.certPEM})
	if secret.UID == "" {
		err = c.Create(ctx, &secret)
	} else {
		err = c.Update(ctx, &secret)
	}
	if err == nil {
		issued[certificate.GetUID()] = pair.certPEM
	}
	return err
}

func setReady(ctx context.Context, c client.Client, object *unstructured.Unstructured) error {
	status := map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "True", "observedGeneration": object.GetGeneration()}}}
	if reflect.DeepEqual(object.Object["status"], status) {
		return nil
	}
	object.Object["status"] = status
	return c.Status().Update(ctx, object)
}
