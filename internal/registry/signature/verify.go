package signature

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/sigstore/sigstore-go/pkg/verify"
)

// ErrRefused marks an image that does not meet the policy. A new signature or policy may cure that.
var ErrRefused = errors.New("refused")

// A Requirement is one demand on an image.
type Requirement struct {
	origin string
	// rejection, if set, is why no signature will do.
	rejection string

	// Either one of the keys, or the identity, must have signed.
	keys     []key
	identity *verify.CertificateIdentity
	trust    trust
	names    SignedIdentity
}

// Reject returns a requirement that no image meets.
func Reject(why string) Requirement { return Requirement{rejection: why} }

// Inapplicable stands in for a requirement that cannot be applied, and so is never met.
func Inapplicable(origin string, cause error) Requirement {
	return Reject(fmt.Sprintf("%s covers the image and cannot be applied: %v", origin, cause))
}

// A Signature is in one of cosign's two formats, and not yet believed.
type Signature interface {
	// verify checks that the signature is of the image, and by r.trust's key or under its roots.
	verify(image name.Digest, r Requirement) (*verify.VerificationResult, error)
}

// OfPlatform is a signature of one of the images in an index, which counts for the index.
type OfPlatform struct {
	Signature
	Digest string
}

func (p OfPlatform) verify(index name.Digest, r Requirement) (*verify.VerificationResult, error) {
	return p.Signature.verify(index.Context().Digest(p.Digest), r)
}

// Rejected returns the error for requirements that rule an image out, whatever its signatures.
func Rejected(requirements []Requirement) error {
	for _, r := range requirements {
		if r.rejection != "" {
			return fmt.Errorf("%w: %s", ErrRefused, r.rejection)
		}
	}
	return nil
}

// Verify returns who signed the image, if each requirement is met by some signature. It draws no more signatures
// than it needs. An error among them is a signature that could not be fetched, and counts only if the others fall short.
func Verify(image name.Digest, requirements []Requirement, signatures iter.Seq2[Signature, error]) (string, error) {
	if err := Rejected(requirements); err != nil || len(requirements) == 0 {
		return "", err
	}
	signers := make([]string, len(requirements))
	reasons := make([][]string, len(requirements))
	var unfetched error
	for signature, err := range signatures {
		if err != nil {
			unfetched = cmp.Or(unfetched, err)
			continue
		}
		for i, r := range requirements {
			if signers[i] != "" {
				continue
			}
			signers[i], err = r.signerOf(image, signature)
			if err != nil && !slices.Contains(reasons[i], err.Error()) {
				reasons[i] = append(reasons[i], err.Error())
			}
		}
		if !slices.Contains(signers, "") {
			slices.Sort(signers)
			return strings.Join(slices.Compact(signers), ", "), nil
		}
	}
	if unfetched != nil {
		return "", fmt.Errorf("fetching its signatures: %w", unfetched)
	}
	unmet := slices.Index(signers, "")
	return "", requirements[unmet].refusal(reasons[unmet])
}

// workflowRef is the branch or tag at the end of a CI workflow's subject.
var workflowRef = regexp.MustCompile(`(://\S+)@refs/\S+`)

// SameSigner compares two results of Verify. A workflow is the same signer at each of its releases.
func SameSigner(a, b string) bool {
	return workflowRef.ReplaceAllString(a, "$1") == workflowRef.ReplaceAllString(b, "$1")
}

func (r Requirement) signerOf(image name.Digest, signature Signature) (string, error) {
	if r.identity != nil {
		result, err := signature.verify(image, r)
		if err != nil {
			return "", err
		}
		certificate := result.Signature.Certificate
		if certificate == nil {
			return "", errors.New("it has no certificate")
		}
		signer := fmt.Sprintf("%s (%s)", certificate.SubjectAlternativeName, certificate.Issuer)
		if r.identity.Verify(*certificate) != nil {
			return "", fmt.Errorf("it is by %s", signer)
		}
		return signer, nil
	}
	reason := errOtherKey
	for _, key := range r.keys {
		for _, r.trust.key = range key.verifiers {
			_, err := signature.verify(image, r)
			if err == nil {
				return key.String(), nil
			}
			// The library's errors have no types.
			if !strings.HasPrefix(err.Error(), "failed to verify signature: could not verify") {
				reason = err
			}
		}
	}
	return "", reason
}

var errOtherKey = errors.New("it was made with another key, or has been altered")

func (r Requirement) refusal(reasons []string) error {
	var wanted []string
	for _, key := range r.keys {
		wanted = append(wanted, fmt.Sprintf("%.23s", key))
	}
	if r.identity != nil {
		subject := r.identity.SubjectAlternativeName
		wanted = append(wanted, fmt.Sprintf("%s (%s)", cmp.Or(subject.SubjectAlternativeName, subject.Regexp.String()),
			r.identity.Issuer.Issuer))
	}
	found := "the image is not signed; sign it with cosign, or copy it together with its signatures"
	if len(reasons) > 0 {
		found = fmt.Sprintf("no signature will do: %.600s; have the right signer sign it, or change the policy",
			strings.Join(reasons[:min(3, len(reasons))], "; another: "))
	}
	return fmt.Errorf("%w: %s asks for a signature by %s, and %s", ErrRefused, r.origin,
		strings.Join(wanted, " or "), found)
}
