package olmv0

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/revisor-k8s/revisor/api/v1"
)

// The certificate that is served never changes hands and content at once: each installer goes on with the other's.

const (
	authorityKey     = "olmCAKey"
	caHashAnnotation = "olmcahash"
)

func secretID(r *Record, name string) v1.ObjectIdentity {
	return identity(secretType, r.Key().Namespace, name)
}

// savedSecret returns nil if there was none of that name.
func (r *Record) savedSecret(name string) *unstructured.Unstructured {
	if at := slices.IndexFunc(r.Objects, func(s Saved) bool { return identityOf(s.Object) == secretID(r, name) }); at >= 0 {
		return r.Objects[at].Object
	}
	return nil
}

// copyCertificates has old and new pods serve the same certificate where its Secret gets another name.
func (m *Mover) copyCertificates(ctx context.Context, r *Record) error {
	for _, c := range r.Certificates {
		if secret := r.savedSecret(c.Theirs).DeepCopy(); c.Theirs != c.Ours && secret != nil {
			secret.SetName(c.Ours)
			r.operator().unmark(secret)
			if err := m.ensure(ctx, secret, client.FieldOwner(fieldManager)); err != nil {
				return err
			}
		}
	}
	return nil
}

// noteCertificates brings the record up to date with the certificates that are served now, which Revisor may have renewed.
func (m *Mover) noteCertificates(ctx context.Context, r *Record) error {
	for _, c := range r.Certificates {
		var secret corev1.Secret
		if err := m.Client.Get(ctx, client.ObjectKey{Namespace: r.Key().Namespace, Name: c.Ours}, &secret); client.IgnoreNotFound(err) != nil {
			return err
		}
		if authorities := authoritiesOf(secret.Data); authorities != nil {
			if err := r.serve(c, secret.Data, authorities); err != nil {
				return err
			}
		}
	}
	return nil
}

// authoritiesOf returns all that pods may be serving under. The signer of the Secret's certificate is first, since OLMv0 reads only that.
// It is nil if the Secret has no such.
func authoritiesOf(data map[string][]byte) []byte {
	serving, _ := cert.ParseCertsPEM(data[corev1.TLSCertKey])
	theirs, _ := cert.ParseCertsPEM(data[authorityKey])
	ours, _ := cert.ParseCertsPEM(data[corev1.ServiceAccountRootCAKey])
	var all []*x509.Certificate
	for _, authority := range slices.Concat(theirs, ours) {
		if !slices.ContainsFunc(all, authority.Equal) {
			all = append(all, authority)
		}
	}
	signer := slices.IndexFunc(all, func(authority *x509.Certificate) bool {
		return len(serving) > 0 && serving[0].CheckSignatureFrom(authority) == nil
	})
	if signer < 0 {
		return nil
	}
	all[0], all[signer] = all[signer], all[0]
	encoded, _ := cert.EncodeCertificates(all...) // It writes to memory.
	return encoded
}

// serve edits the saved objects to be what OLMv0 would have made with this certificate.
func (r *Record) serve(c Certificate, data map[string][]byte, authorities []byte) (err error) {
	secret := r.savedSecret(c.Theirs)
	if secret == nil {
		return nil
	}
	encode, former, hash := base64.StdEncoding.EncodeToString, secret.GetAnnotations()[caHashAnnotation], fmt.Sprintf("%x", sha256.Sum256(authorities))
	secret.Object["type"] = string(corev1.SecretTypeTLS)
	secret.Object["data"] = map[string]any{
		corev1.TLSCertKey: encode(data[corev1.TLSCertKey]), corev1.TLSPrivateKeyKey: encode(data[corev1.TLSPrivateKeyKey]), authorityKey: encode(authorities),
	}
	secret.SetAnnotations(labels.Merge(secret.GetAnnotations(), labels.Set{caHashAnnotation: hash}))
	for _, saved := range r.Objects {
		webhooks, _ := saved.Object.Object["webhooks"].([]any)
		for _, entry := range webhooks {
			webhook, _ := entry.(map[string]any)
			if service, _, _ := unstructured.NestedString(webhook, "clientConfig", "service", "name"); service == c.Service {
				err = errors.Join(err, unstructured.SetNestedField(webhook, encode(authorities), "clientConfig", "caBundle"))
			}
		}
		if path := []string{"spec", "template", "metadata", "annotations", caHashAnnotation}; former != "" && text(saved.Object, path...) == former {
			err = errors.Join(err, unstructured.SetNestedField(saved.Object.Object, hash, path...))
		}
	}
	return err
}

// replaceSecret deletes a certificate's Secret that Revisor has made anew. Its type cannot change, and OLMv0 could not renew it.
// Running pods keep their files meanwhile.
func (m *Mover) replaceSecret(ctx context.Context, wanted *unstructured.Unstructured) error {
	if wanted.GetKind() != "Secret" || text(wanted, "type") == "" {
		return nil
	}
	keptFor, err := m.tryRemove(ctx, identityOf(wanted), func(live *unstructured.Unstructured) (bool, error) {
		return text(live, "type") != text(wanted, "type"), nil
	})
	if keptFor != "" {
		return fmt.Errorf("%s must be made anew for OLMv0, and %s; move that to a Secret of your own",
			identityOf(wanted), keptFor)
	}
	return err
}
