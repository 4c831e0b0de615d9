package certs

import (
	"bytes"
	"crypto/x509"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

func secretFrom(t *testing.T, mark, authorityKey string) *corev1.Secret {
	t.Helper()
	authority, pair, err := issue(host, start)
	if err != nil {
		t.Fatal(err)
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{mark: "widgets-service"}},
		Data:       map[string][]byte{corev1.TLSCertKey: pair.cert, corev1.TLSPrivateKeyKey: pair.key},
	}
	secret.Data[authorityKey] = append(secret.Data[authorityKey], webhook.Encode([]*x509.Certificate{authority})...)
	return secret
}

func TestAnInheritedCertificateIsServedUntilItsSuccessorIsTrusted(t *testing.T) {
	for mark, authorityKey := range map[string]string{
		"cert-manager.io/certificate-name":                   webhook.AuthoritiesKey,
		"service.beta.openshift.io/originating-service-name": corev1.TLSCertKey,
	} {
		inherited := keyringOf(secretFrom(t, mark, authorityKey))
		staged := advance(t, inherited, facts{now: start, inherited: true, distributed: true})
		if !bytes.Equal(staged.serving.cert, inherited.serving.cert) || staged.next.verified(staged.authorities, host, start) == nil {
			t.Fatalf("%s: want the old certificate served, and a new one staged", mark)
		}
		rotated := advance(t, staged.keyring, facts{now: staged.due, distributed: true})
		if !rotated.renewed || inherited.serving.verified(rotated.authorities, host, staged.due) == nil {
			t.Errorf("%s: want a new certificate, and the old one still trusted", mark)
		}
	}
}

func TestOLMv0FindsItsSecretValidAfterARenewal(t *testing.T) {
	secret := secretFrom(t, "olmcahash", webhook.OLMAuthorityKey)
	first := keyringOf(secret).serving
	for now := start; bytes.Equal(secret.Data[corev1.TLSCertKey], first.cert); {
		next, err := keyringOf(secret).advance(facts{host: host, now: now, distributed: true})
		if err != nil || now.After(start.Add(lifetime)) || next.renewed && now.Before(start.Add(365*24*time.Hour)) {
			t.Fatalf("at %s: renewed %t, %v", now, next.renewed, err)
		}
		secret.Data = next.written(secret.Data)
		if next.serving.verified(webhook.Parse(secret.Data[webhook.OLMAuthorityKey]), host, now) == nil {
			t.Fatalf("at %s, olmCAKey does not vouch for the certificate", now)
		}
		now = next.due
	}
}
