package olmv0

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/revisor-k8s/revisor/internal/kube/webhook"
	"github.com/revisor-k8s/revisor/internal/migrate/move"
)

// The certificate that is served never changes hands and content at once: each installer goes on with the other's.

const caHashAnnotation = "olmcahash"

// copyCertificates has old and new pods serve the same certificate where its Secret gets another name.
func (m *Mover) copyCertificates(ctx context.Context, r *Record) error {
	return each(r.Certificates, func(c Certificate) error {
		saved := find(r.Objects, r.beside(secretType, c.Theirs))
		if c.Theirs == c.Ours || saved == nil {
			return nil
		}
		copied := saved.Object.DeepCopy()
		copied.SetName(c.Ours)
		r.operator().unmark(copied)
		return m.Ensure(ctx, copied, client.FieldOwner(fieldManager))
	})
}

// noteCertificates gives the record the certificates that are served now, which Revisor may have renewed.
func (m *Mover) noteCertificates(ctx context.Context, r *Record) error {
	return each(r.Certificates, func(c Certificate) error {
		var live corev1.Secret
		err := m.Client.Get(ctx, client.ObjectKey{Namespace: r.Key().Namespace, Name: c.Ours}, &live)
		r.serve(c, live.Data)
		return client.IgnoreNotFound(err)
	})
}

// authoritiesOf returns all that pods may be serving under. The signer of the Secret's certificate is first, since
// OLMv0 reads only that. It is nil if the Secret has no such.
func authoritiesOf(data map[string][]byte) []*x509.Certificate {
	serving := webhook.Parse(data[corev1.TLSCertKey])
	all := webhook.Union(webhook.Parse(data[webhook.OLMAuthorityKey]), webhook.Parse(data[webhook.AuthoritiesKey]))
	for i, authority := range all {
		if len(serving) > 0 && serving[0].CheckSignatureFrom(authority) == nil {
			all[0], all[i] = authority, all[0]
			return all
		}
	}
	return nil
}

// serve edits the saved objects to be what OLMv0 would have made with this certificate.
func (r *Record) serve(c Certificate, data map[string][]byte) {
	theirs, authorities := find(r.Objects, r.beside(secretType, c.Theirs)), authoritiesOf(data)
	if theirs == nil || authorities == nil {
		return
	}
	encode, pem := base64.StdEncoding.EncodeToString, webhook.Encode(authorities)
	former, hash := theirs.Object.GetAnnotations()[caHashAnnotation], fmt.Sprintf("%x", sha256.Sum256(pem))
	set(theirs.Object, hash, "metadata", "annotations", caHashAnnotation)
	set(theirs.Object, string(corev1.SecretTypeTLS), "type")
	set(theirs.Object, map[string]any{
		corev1.TLSCertKey: encode(data[corev1.TLSCertKey]), corev1.TLSPrivateKeyKey: encode(data[corev1.TLSPrivateKeyKey]),
		webhook.OLMAuthorityKey: encode(pem),
	}, "data")
	podsHash := []string{"spec", "template", "metadata", "annotations", caHashAnnotation}
	for _, saved := range r.Objects {
		if webhook.Calls(saved.Object, client.ObjectKey{Namespace: r.Key().Namespace, Name: c.Service}) {
			webhook.SetTrust(saved.Object, authorities)
		}
		if former != "" && text(saved.Object, podsHash...) == former {
			set(saved.Object, hash, podsHash...)
		}
	}
}

// replaceSecret deletes a certificate's Secret that Revisor has made anew. Its type cannot change, and OLMv0 could not
// renew it. Running pods keep their files meanwhile.
func (m *Mover) replaceSecret(ctx context.Context, wanted *object) error {
	id, kind := move.IdentityOf(wanted), text(wanted, "type")
	if id.Kind != "Secret" || kind == "" {
		return nil
	}
	keptFor, err := m.TryRemove(ctx, id, func(live *object) bool { return text(live, "type") != kind })
	if keptFor != "" {
		return fmt.Errorf("%s must be made anew for OLMv0, and %s; move that to a Secret of your own", id, keptFor)
	}
	return err
}
