package signature

import (
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/options"
)

type key struct {
	public crypto.PublicKey
	// id is the SHA-256 of the key in DER, as Rekor names its logs.
	id [sha256.Size]byte
	// verifiers are the ways in which cosign's releases have signed with such a key.
	verifiers []sigstore.Verifier
}

func (k key) String() string { return fmt.Sprintf("key sha256:%x", k.id) }

func readKeys(dir string, paths []string, inline [][]byte) ([]key, error) {
	keys, err := load(dir, paths, inline, parseKeys)
	return slices.Concat(keys...), err
}

func parseKeys(text []byte) ([]key, error) {
	var keys []key
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		public, err := cryptoutils.UnmarshalPEMToPublicKey(pem.EncodeToMemory(block))
		if err != nil {
			return nil, fmt.Errorf("its %s is not a usable public key; give a file such as cosign.pub", block.Type)
		}
		parsed, err := newKey(public)
		if err != nil {
			return nil, err
		}
		keys = append(keys, parsed)
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no PEM public key; give a file such as cosign.pub")
	}
	return keys, nil
}

func newKey(public crypto.PublicKey) (key, error) {
	der, err := cryptoutils.MarshalPublicKeyToDER(public)
	if err != nil {
		return key{}, err
	}
	current, err := sigstore.LoadDefaultVerifier(public, options.WithED25519ph())
	if err != nil {
		return key{}, err
	}
	// Older releases use SHA-256 with every curve, and pure Ed25519.
	older, err := sigstore.LoadVerifier(public, crypto.SHA256)
	return key{public: public, id: sha256.Sum256(der), verifiers: []sigstore.Verifier{current, older}}, err
}

// parseAuthorities passes over a certificate that Go cannot read, so that it costs the others nothing.
func parseAuthorities(text []byte) (authorities []*x509.Certificate, _ error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if authority, err := x509.ParseCertificate(block.Bytes); err == nil {
			authorities = append(authorities, authority)
		}
	}
	if len(authorities) == 0 {
		return nil, errors.New("it holds no PEM certificate that can be read")
	}
	return authorities, nil
}
