package signature

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/verify"
)

const (
	// BundleMediaType starts the type of a layer that is a Bundle.
	BundleMediaType = "application/vnd.dev.sigstore.bundle"
	// SignPredicate tells a signature from the attestations, which are bundles too.
	SignPredicate = "https://sigstore.dev/cosign/sign/v1"
)

// Bundle is a signature in cosign 3's format: a sigstore bundle in JSON.
type Bundle []byte

func (b Bundle) verify(image name.Digest, r Requirement) (*verify.VerificationResult, error) {
	var parsed bundle.Bundle
	if err := parsed.UnmarshalJSON(b); err != nil {
		return nil, fmt.Errorf("it is malformed: %w", err)
	}
	algorithm, text, _ := strings.Cut(image.DigestStr(), ":")
	digest, err := hex.DecodeString(text)
	if err != nil {
		return nil, err
	}
	result, err := r.trust.verify(&parsed, verify.WithArtifactDigest(algorithm, digest))
	switch {
	case err != nil && strings.Contains(err.Error(), "provided artifact digest"):
		return nil, errors.New("it is for another image")
	case err != nil:
		return nil, err
	case result.Statement == nil:
		return nil, errors.New("it is the signature of a file, not of an image")
	case result.Statement.GetPredicateType() != SignPredicate:
		return nil, fmt.Errorf("it is an attestation (%.100s), not a signature", result.Statement.GetPredicateType())
	}
	return result, r.names.allows(image, "")
}
