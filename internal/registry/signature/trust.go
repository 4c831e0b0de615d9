package signature

import (
	"crypto"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
)

// trust is the root.TrustedMaterial of one requirement.
type trust struct {
	authorities  []root.CertificateAuthority
	logs, ctLogs map[string]*root.TransparencyLog
	clocks       []root.TimestampingAuthority
	key          sigstore.Verifier
}

func (t trust) FulcioCertificateAuthorities() []root.CertificateAuthority { return t.authorities }
func (t trust) RekorLogs() map[string]*root.TransparencyLog               { return t.logs }
func (t trust) CTLogs() map[string]*root.TransparencyLog                  { return t.ctLogs }
func (t trust) TimestampingAuthorities() []root.TimestampingAuthority     { return t.clocks }

// PublicKeyVerifier ignores the signature's hint, which nobody has signed.
func (t trust) PublicKeyVerifier(string) (root.TimeConstrainedVerifier, error) {
	if t.key == nil {
		return nil, errors.New("it was made with a key, and the policy asks for a certificate")
	}
	return root.NewExpiringKey(t.key, time.Time{}, time.Time{}), nil
}

func trustOf(trusted *root.TrustedRoot) trust {
	return trust{
		authorities: trusted.FulcioCertificateAuthorities(), logs: trusted.RekorLogs(),
		ctLogs: trusted.CTLogs(), clocks: trusted.TimestampingAuthorities(),
	}
}

func trustIn(authorities []*x509.Certificate, logs []key) trust {
	t := trust{logs: map[string]*root.TransparencyLog{}}
	for _, authority := range authorities {
		t.authorities = append(t.authorities, &root.FulcioCertificateAuthority{Root: authority})
	}
	for _, log := range logs {
		t.logs[hex.EncodeToString(log.id[:])] = &root.TransparencyLog{
			ID: log.id[:], PublicKey: log.public, HashFunc: crypto.SHA256, SignatureHashFunc: crypto.SHA256,
			ValidityPeriodStart: time.Unix(0, 0),
		}
	}
	return t
}

// witnessed reports whether someone other than the signer must vouch for when it signed.
func (t trust) witnessed() bool { return len(t.logs)+len(t.clocks) > 0 }

// through lets a signature's own chain lead to the roots. It adds no root.
func (t trust) through(intermediates []*x509.Certificate) trust {
	t.authorities = slices.Clone(t.authorities)
	for i, authority := range t.authorities {
		if fulcio, ok := authority.(*root.FulcioCertificateAuthority); ok {
			longer := *fulcio
			longer.Intermediates = slices.Concat(fulcio.Intermediates, intermediates)
			t.authorities[i] = &longer
		}
	}
	return t
}

// verifier demands each kind of evidence that there is the means to check.
func (t trust) verifier() (*verify.Verifier, error) {
	if !t.witnessed() {
		return verify.NewVerifier(t, verify.WithNoObserverTimestamps())
	}
	demands := []verify.VerifierOption{verify.WithObserverTimestamps(1)}
	if len(t.logs) > 0 {
		demands = append(demands, verify.WithTransparencyLog(1))
	}
	if len(t.ctLogs) > 0 && t.key == nil {
		demands = append(demands, verify.WithSignedCertificateTimestamps(1))
	}
	return verify.NewVerifier(t, demands...)
}
