package certs

import (
	"crypto/x509"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/revisor-k8s/revisor/internal/kube/webhook"
)

const (
	// settling is the time that API servers get to load a new CA before anything is served with it.
	settling = 3 * time.Second
	// patience is how long a server with no valid certificate waits for callers that cannot be updated.
	patience = 30 * time.Second
	// maxAuthorities bounds caBundle when the Secret is deleted again and again.
	maxAuthorities = 10
)

// A keyring is the content of a certificate Secret. A rotation has two steps: the next
// certificate's CA joins authorities, and once every caller has those, it is served.
type keyring struct {
	// authorities are newest first. An old one stays until it expires, since a pod may never reload.
	authorities   []*x509.Certificate
	serving, next keyPair
}

func readKeyring(data map[string][]byte) keyring {
	return keyring{
		authorities: webhook.Parse(data[webhook.AuthoritiesKey]),
		serving:     keyPair{data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]},
		next:        keyPair{data[webhook.NextCertKey], data[webhook.NextPrivateKeyKey]},
	}
}

// written returns data with the keyring in it.
func (k keyring) written(data map[string][]byte) map[string][]byte {
	result := map[string][]byte{}
	maps.Copy(result, data)
	for key, value := range map[string][]byte{
		webhook.AuthoritiesKey: webhook.Encode(k.authorities),
		corev1.TLSCertKey:      k.serving.cert, corev1.TLSPrivateKeyKey: k.serving.key,
		webhook.NextCertKey: k.next.cert, webhook.NextPrivateKeyKey: k.next.key,
		// An operator that was written for OLMv0 reads its CA here, and OLMv0 would put this into each caBundle.
		webhook.OLMAuthorityKey: webhook.Encode(k.authorities),
	} {
		_, present := data[key]
		if len(value) > 0 || present && strings.HasPrefix(key, "tls.") { // A Secret of the type TLS must keep both.
			result[key] = value
		} else {
			delete(result, key)
		}
	}
	return result
}

// facts are what a keyring's next step depends on.
type facts struct {
	// host is <service>.<namespace>.
	host string
	now  time.Time
	// distributed says that every caller has the keyring's authorities.
	distributed bool
	// trusted is what callers trust now. It is needed only if the keyring is lost, or is another provider's.
	trusted []*x509.Certificate
	// inherited says that the certificate is another provider's, which no longer renews it.
	inherited bool
}

// A step is a keyring as it should be now.
type step struct {
	keyring
	// expires is zero while there is no valid certificate to serve.
	expires time.Time
	// due is when to look again, if nothing changes before.
	due time.Time
	// renewed says that a rotation ends with this step.
	renewed bool
}

// lost reports whether the keyring has no certificate that works.
func (k keyring) lost(host string, now time.Time) bool {
	return k.serving.verified(k.authorities, host, now) == nil && k.next.verified(k.authorities, host, now) == nil
}

// advance decides the next step. A keyring that needs nothing comes back as it is.
func (k keyring) advance(f facts) (step, error) {
	serving, next := k.serving.verified(k.authorities, f.host, f.now), k.next.verified(k.authorities, f.host, f.now)
	renewed := false
	switch {
	case next != nil:
		waited := f.now.Sub(issuedAt(next))
		if f.distributed && waited >= settling || serving == nil && waited >= patience {
			k.serving, k.next, renewed = k.next, keyPair{}, true
		}
	case serving == nil || f.inherited || !f.now.Before(renewalTime(serving)):
		authority, pair, err := issue(f.host, f.now)
		if err != nil {
			return step{}, err
		}
		k.authorities = slices.Concat([]*x509.Certificate{authority}, k.authorities, f.trusted)
		k.next = pair
		if serving == nil && len(f.trusted) == 0 {
			k.serving, k.next = pair, keyPair{} // nothing works yet, so there is nothing to overlap with
		}
	default:
		k.next = keyPair{}
	}
	k.authorities = unexpired(k.authorities, f.now)
	result := k.schedule(f)
	result.renewed = renewed
	return result, nil
}

func (k keyring) schedule(f facts) step {
	result := step{keyring: k}
	var moments []time.Time
	if serving := k.serving.verified(k.authorities, f.host, f.now); serving != nil {
		result.expires = serving.NotAfter
		moments = append(moments, renewalTime(serving))
	}
	if next := k.next.verified(k.authorities, f.host, f.now); next != nil {
		moments = append(moments, issuedAt(next).Add(settling), issuedAt(next).Add(patience))
	}
	for _, authority := range k.authorities {
		moments = append(moments, authority.NotAfter)
	}
	for _, moment := range moments {
		if moment.After(f.now) && (result.due.IsZero() || moment.Before(result.due)) {
			result.due = moment
		}
	}
	return result
}

// unexpired returns the first authorities that are still valid, each once.
func unexpired(authorities []*x509.Certificate, now time.Time) []*x509.Certificate {
	hasExpired := func(ca *x509.Certificate) bool { return !now.Before(ca.NotAfter) }
	valid := slices.DeleteFunc(webhook.Union(authorities), hasExpired)
	return valid[:min(len(valid), maxAuthorities)]
}

func issuedAt(certificate *x509.Certificate) time.Time { return certificate.NotBefore.Add(backdating) }

// renewalTime is when two thirds of a certificate's life have passed.
func renewalTime(certificate *x509.Certificate) time.Time {
	return certificate.NotAfter.Add(-certificate.NotAfter.Sub(certificate.NotBefore) / 3)
}
