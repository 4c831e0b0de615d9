package signature

import (
	"bytes"
	"crypto"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/go-containerregistry/pkg/name"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
)

// LegacyMediaType is the type of a layer that is a Legacy signature's payload.
const LegacyMediaType = "application/vnd.dev.cosign.simplesigning.v1+json"

const (
	signatureAnnotation   = "dev.cosignproject.cosign/signature"
	certificateAnnotation = "dev.sigstore.cosign/certificate"
	chainAnnotation       = "dev.sigstore.cosign/chain"
	logAnnotation         = "dev.sigstore.cosign/bundle"
	timestampAnnotation   = "dev.sigstore.cosign/rfc3161timestamp"
)

// Legacy is a signature in cosign 2's format: a layer under the tag sha256-<hex>.sig.
type Legacy struct {
	Payload     []byte
	Annotations map[string]string
}

func (l Legacy) verify(image name.Digest, r Requirement) (*verify.VerificationResult, error) {
	converted, err := l.asBundle(r)
	if err != nil {
		return nil, err
	}
	// A chain that cannot be read only fails to help.
	r.trust.intermediates, _ = cryptoutils.UnmarshalCertificatesFromPEMLimited([]byte(l.Annotations[chainAnnotation]), 10)
	result, err := r.trust.verify(converted, verify.WithArtifact(bytes.NewReader(l.Payload)))
	if err != nil {
		return nil, err
	}

	var payload struct {
		Critical struct {
			Type  string `json:"type"`
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			} `json:"image"`
			Identity struct {
				Reference string `json:"docker-reference"`
			} `json:"identity"`
		} `json:"critical"`
	}
	err = json.Unmarshal(l.Payload, &payload)
	claim := payload.Critical
	if err != nil || claim.Type != "cosign container image signature" || claim.Identity.Reference == "" {
		return nil, errors.New("it is the signature of a file, not of an image")
	}
	if claim.Image.Digest != image.DigestStr() {
		return nil, errors.New("it is for another image")
	}
	return result, r.names.allows(image, claim.Identity.Reference)
}

// asBundle restates the signature in the one form that sigstore-go reads, with the evidence that r can check.
// The library then ties the log's entry to the signature, the key and the payload.
func (l Legacy) asBundle(r Requirement) (*bundle.Bundle, error) {
	signature, err := base64.StdEncoding.DecodeString(l.Annotations[signatureAnnotation])
	if err != nil || len(signature) == 0 {
		return nil, malformed(signatureAnnotation)
	}
	material := &protobundle.VerificationMaterial{
		Content: &protobundle.VerificationMaterial_PublicKey{PublicKey: &protocommon.PublicKeyIdentifier{}},
	}
	if r.identity != nil {
		certificates, err := cryptoutils.UnmarshalCertificatesFromPEM([]byte(l.Annotations[certificateAnnotation]))
		if err != nil || len(certificates) == 0 {
			return nil, errors.New("it has no certificate")
		}
		material.Content = &protobundle.VerificationMaterial_Certificate{
			Certificate: &protocommon.X509Certificate{RawBytes: certificates[0].Raw},
		}
	}
	hash := digestAlgorithms["sha256"]
	if text := l.Annotations[logAnnotation]; text != "" && len(r.trust.RekorLogs()) > 0 {
		var entry *protorekor.TransparencyLogEntry
		if entry, hash, err = logEntry(text); err != nil {
			return nil, err
		}
		material.TlogEntries = append(material.TlogEntries, entry)
	}
	if text := l.Annotations[timestampAnnotation]; text != "" && len(r.trust.TimestampingAuthorities()) > 0 {
		var stamp struct{ SignedRFC3161Timestamp []byte }
		if json.Unmarshal([]byte(text), &stamp) != nil {
			return nil, malformed(timestampAnnotation)
		}
		material.TimestampVerificationData = &protobundle.TimestampVerificationData{
			Rfc3161Timestamps: []*protocommon.RFC3161SignedTimestamp{{SignedTimestamp: stamp.SignedRFC3161Timestamp}},
		}
	}
	digest := hash.New()
	digest.Write(l.Payload)
	return bundle.NewBundle(&protobundle.Bundle{
		MediaType: BundleMediaType + "+json;version=0.1", VerificationMaterial: material,
		Content: &protobundle.Bundle_MessageSignature{MessageSignature: &protocommon.MessageSignature{
			Signature: signature, MessageDigest: &protocommon.HashOutput{Algorithm: hash.name, Digest: digest.Sum(nil)},
		}},
	})
}

type digestAlgorithm struct {
	crypto.Hash
	name protocommon.HashAlgorithm
}

var digestAlgorithms = map[string]digestAlgorithm{
	"sha256": {crypto.SHA256, protocommon.HashAlgorithm_SHA2_256},
	"sha384": {crypto.SHA384, protocommon.HashAlgorithm_SHA2_384},
	"sha512": {crypto.SHA512, protocommon.HashAlgorithm_SHA2_512},
}

// logEntry reads Rekor's receipt, and the algorithm by which it names the payload.
func logEntry(text string) (*protorekor.TransparencyLogEntry, digestAlgorithm, error) {
	var receipt struct {
		SignedEntryTimestamp []byte
		Payload              struct {
			Body                     []byte
			IntegratedTime, LogIndex int64
			LogID                    string
		}
	}
	var body struct {
		Kind, APIVersion string
		Spec             struct {
			Data struct{ Hash struct{ Algorithm string } }
		}
	}
	if json.Unmarshal([]byte(text), &receipt) != nil || json.Unmarshal(receipt.Payload.Body, &body) != nil {
		return nil, digestAlgorithm{}, malformed(logAnnotation)
	}
	id, err := hex.DecodeString(receipt.Payload.LogID)
	algorithm, known := digestAlgorithms[body.Spec.Data.Hash.Algorithm]
	if err != nil || !known {
		return nil, digestAlgorithm{}, malformed(logAnnotation)
	}
	return &protorekor.TransparencyLogEntry{
		LogId: &protocommon.LogId{KeyId: id}, LogIndex: receipt.Payload.LogIndex,
		IntegratedTime:    receipt.Payload.IntegratedTime,
		KindVersion:       &protorekor.KindVersion{Kind: body.Kind, Version: body.APIVersion},
		InclusionPromise:  &protorekor.InclusionPromise{SignedEntryTimestamp: receipt.SignedEntryTimestamp},
		CanonicalizedBody: receipt.Payload.Body,
	}, algorithm, nil
}

func malformed(annotation string) error {
	return fmt.Errorf("its annotation %s is malformed", annotation)
}
