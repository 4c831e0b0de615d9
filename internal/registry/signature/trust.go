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

// trust is the root.TrustedMaterial of one requirement, as one signature is checked against it.
type trust struct {
	*root.TrustedRoot
	// key is nil if the signer must have a certificate.
	key sigstore.Verifier
	// intermediates let a signature's own chain lead to the roots. They add no root.
	intermediates []*x509.Certificate
}

// PublicKeyVerifier ignores the signature's hint, which nobody has signed.
func (t trust) PublicKeyVerifier(string) (root.TimeConstrainedVerifier, error) {
	if t.key == nil {
		return nil, errors.New("it was made with a key, and the policy asks for a certificate")
	}
	return root.NewExpiringKey(t.key, time.Time{}, time.Time{}), nil
}

// FulcioCertificateAuthorities returns the root's, each with the intermediates.
func (t trust) FulcioCertificateAuthorities() []root.CertificateAuthority {
	authorities := slices.Clone(t.TrustedRoot.FulcioCertificateAuthorities())
	for i, authority := range authorities {
		if fulcio, ok := authority.(*root.FulcioCertificateAuthority); ok {
			longer := *fulcio
			longer.Intermediates = slices.Concat(fulcio.Intermediates, t.intermediates)
			authorities[i] = &longer
		}
	}
	return authorities
}

func newTrustedRoot(certificates []*x509.Certificate, logKeys []key) (*root.TrustedRoot, error) {
	var authorities []root.CertificateAuthority
	for _, certificate := range certificates {
		authorities = append(authorities, &root.FulcioCertificateAuthority{Root: certificate})
	}
	logs := map[string]*root.TransparencyLog{}
	for _, log := range logKeys {
		logs[hex.EncodeToString(log.id[:])] = &root.TransparencyLog{
			ID: log.id[:], PublicKey: log.public, HashFunc: crypto.SHA256, SignatureHashFunc: crypto.SHA256,
			ValidityPeriodStart: time.Unix(0, 0),
		}
	}
	return root.NewTrustedRoot(root.TrustedRootMediaType01, authorities, nil, nil, logs)
}

// witnessed reports whether someone other than the signer must vouch for when it signed.
func (t trust) witnessed() bool { return len(t.RekorLogs())+len(t.TimestampingAuthorities()) > 0 }

// verify demands each kind of evidence that there is the means to check. It leaves a certificate's identity to its
// caller, so that a refusal can say who did sign.
func (t trust) verify(
	signed verify.SignedEntity, artifact verify.ArtifactPolicyOption,
) (*verify.VerificationResult, error) {
	demands := []verify.VerifierOption{verify.WithNoObserverTimestamps()}
	if t.witnessed() {
		demands[0] = verify.WithObserverTimestamps(1)
	}
	if len(t.RekorLogs()) > 0 {
		demands = append(demands, verify.WithTransparencyLog(1))
	}
	signer := verify.WithKey()
	if t.key == nil {
		signer = verify.WithoutIdentitiesUnsafe()
		if len(t.CTLogs()) > 0 {
			demands = append(demands, verify.WithSignedCertificateTimestamps(1))
		}
	}
	verifier, err := verify.NewVerifier(t, demands...)
	if err != nil {
		return nil, err
	}
	return verifier.Verify(signed, verify.NewPolicy(artifact, signer))
}
