package signature

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	protodsse "github.com/sigstore/protobuf-specs/gen/pb-go/dsse"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/testing/ca"
	"github.com/sigstore/sigstore-go/pkg/tlog"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
)

const (
	issuer   = "https://ci.example"
	workflow = "https://ci.example/team/app/release.yaml@refs/tags/v1"
)

var signedImage = imageIn("a.example/app")

// notary plays Fulcio. The library's own plays Rekor, but its Fulcio knows only e-mail addresses.
type notary struct {
	rekor *ca.VirtualSigstore
	root  *x509.Certificate
	key   *ecdsa.PrivateKey
}

func newNotary() notary {
	certificate, key, err := ca.GenerateRootCa()
	return notary{rekor: must(ca.NewVirtualSigstore()), root: must(certificate, err), key: key}
}

// A signing is made with a certificate that has expired since, as Fulcio's do.
type signing struct {
	notary
	private *ecdsa.PrivateKey
	leaf    *x509.Certificate
	at      time.Time
}

func (n notary) certify(subject, issuer string) signing {
	s := signing{notary: n, private: newPrivateKey(), at: time.Now().Add(-30 * time.Minute)}
	template := &x509.Certificate{
		NotBefore: s.at.Add(-time.Minute), NotAfter: s.at.Add(10 * time.Minute), URIs: []*url.URL{must(url.Parse(subject))},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning},
		ExtraExtensions: []pkix.Extension{{Id: certificate.OIDIssuer, Value: []byte(issuer)}}, //nolint:staticcheck // Fulcio still writes it.
	}
	if !strings.Contains(subject, "://") {
		template.URIs, template.EmailAddresses = nil, []string{subject}
	}
	s.leaf = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, n.root, s.private.Public(), n.key))))
	return s
}

func (s signing) sign(message []byte) []byte {
	return must(must(sigstore.LoadSigner(s.private, crypto.SHA256)).SignMessage(bytes.NewReader(message)))
}

func (s signing) receipt(body []byte, index int64) (tlog.RekorPayload, []byte) {
	entry := tlog.RekorPayload{Body: base64.StdEncoding.EncodeToString(body), IntegratedTime: s.at.Unix(), LogIndex: index, LogID: must(s.rekor.RekorLogID())}
	return entry, must(s.rekor.RekorSignPayload(entry))
}

func (s signing) legacy() Legacy {
	payload := fmt.Appendf(nil, `{"critical": {"type": "cosign container image signature", "image": {"docker-manifest-digest": %q}, "identity": {"docker-reference": "a.example/app"}}}`, digest)
	signature, leaf := base64.StdEncoding.EncodeToString(s.sign(payload)), must(cryptoutils.MarshalCertificateToPEM(s.leaf))
	entry, promise := s.receipt(fmt.Appendf(nil,
		`{"apiVersion":"0.0.1","kind":"hashedrekord","spec":{"data":{"hash":{"algorithm":"sha256","value":"%x"}},"signature":{"content":%q,"publicKey":{"content":%q}}}}`,
		sha256.Sum256(payload), signature, base64.StdEncoding.EncodeToString(leaf)), 7)
	return Legacy{Payload: payload, Annotations: map[string]string{
		signatureAnnotation: signature, certificateAnnotation: string(leaf),
		logAnnotation: string(must(json.Marshal(map[string]any{"SignedEntryTimestamp": promise, "Payload": entry}))),
	}}
}

func (s signing) bundle(digest string) Bundle {
	const payloadType = "application/vnd.in-toto+json"
	statement := fmt.Appendf(nil, `{"_type": "https://in-toto.io/Statement/v1", "subject": [{"digest": {"sha256": %q}}], "predicateType": %q, "predicate": {}}`, digest[7:], SignPredicate)
	signature := s.sign(dsse.PAE(payloadType, statement))
	envelope := &dsse.Envelope{
		PayloadType: payloadType, Payload: base64.StdEncoding.EncodeToString(statement), Signatures: []dsse.Signature{{Sig: base64.StdEncoding.EncodeToString(signature)}},
	}
	entry := must(s.rekor.GenerateTlogEntry(s.leaf, envelope, signature, s.at.Unix(), true)).TransparencyLogEntry()
	_, promise := s.receipt(entry.CanonicalizedBody, entry.LogIndex)
	entry.KindVersion, entry.InclusionPromise = &protorekor.KindVersion{Kind: "dsse", Version: "0.0.1"}, &protorekor.InclusionPromise{SignedEntryTimestamp: promise}
	return must(must(bundle.NewBundle(&protobundle.Bundle{
		MediaType: BundleMediaType + ".v0.3+json",
		VerificationMaterial: &protobundle.VerificationMaterial{
			Content: &protobundle.VerificationMaterial_Certificate{Certificate: &protocommon.X509Certificate{RawBytes: s.leaf.Raw}}, TlogEntries: []*protorekor.TransparencyLogEntry{entry},
		},
		Content: &protobundle.Bundle_DsseEnvelope{DsseEnvelope: &protodsse.Envelope{
			PayloadType: payloadType, Payload: statement, Signatures: []*protodsse.Signature{{Sig: signature}},
		}},
	})).MarshalJSON())
}

// requirements reads a policy that may name the files root.json, ct.json, ca.pem and rekor.pub.
func (n notary) requirements(t *testing.T, requirements ...string) []Requirement {
	logs, ctLogs := n.rekor.RekorLogs(), n.rekor.CTLogs()
	for _, set := range []map[string]*root.TransparencyLog{logs, ctLogs} {
		for id, log := range set {
			log.ID = must(hex.DecodeString(id))
		}
	}
	authorities := []root.CertificateAuthority{&root.FulcioCertificateAuthority{Root: n.root, ValidityPeriodStart: n.root.NotBefore}}
	rootWith := func(ctLogs map[string]*root.TransparencyLog) string {
		return string(must(must(root.NewTrustedRoot(root.TrustedRootMediaType01, authorities, ctLogs, nil, logs)).MarshalJSON()))
	}
	return must(readFrom(t, "policy.json", `{"default": [{"type": "sigstoreSigned", `+strings.Join(requirements, `}, {"type": "sigstoreSigned", `)+`}]}`,
		"root.json", rootWith(nil), "ct.json", rootWith(ctLogs), "ca.pem", string(must(cryptoutils.MarshalCertificateToPEM(n.root))),
		"rekor.pub", string(must(cryptoutils.MarshalPublicKeyToPEM(logs[must(n.rekor.RekorLogID())].PublicKey)))))[""]
}

func verdict(requirements []Requirement, signatures ...Signature) string {
	signer, err := Verify(signedImage, requirements, func(yield func(Signature, error) bool) {
		for _, signature := range signatures {
			if !yield(signature, nil) {
				return
			}
		}
	})
	if err != nil {
		return err.Error()
	}
	return "accepted: " + signer
}

func keyless(subject string) string {
	return `"trustedRootPath": "root.json", "fulcio": {"oidcIssuer": "` + issuer + `", ` + subject + `}`
}

func TestKeylessSignatures(t *testing.T) {
	n := newNotary()
	byURI, byPattern := keyless(`"subjectURI": "`+workflow+`"`), keyless(`"subjectRegexp": "https://ci\\.example/team/app/[^/]+@refs/tags/v\\d|none"`)
	byEmail := `"rekorPublicKeyPath": "rekor.pub", "fulcio": {"caPath": "ca.pem", "oidcIssuer": "` + issuer + `", "subjectEmail": "me@a.example"}`
	late, otherCA, otherLog := n.certify(workflow, issuer), newNotary(), newNotary()
	late.at = time.Now()
	otherCA.rekor, otherLog.root, otherLog.key = n.rekor, n.root, n.key

	for title, test := range map[string]struct {
		policy string
		by     signing
		want   string
	}{
		"a URI":                       {byURI, n.certify(workflow, issuer), "accepted: " + workflow + " (" + issuer + ")"},
		"a pattern":                   {byPattern, n.certify(workflow, issuer), "accepted"},
		"an address":                  {byEmail, n.certify("me@a.example", issuer), "accepted: me@a.example"},
		"another address":             {byEmail, n.certify("you@a.example", issuer), "it is by you@a.example"},
		"another issuer":              {byURI, n.certify(workflow, "https://other.example"), "(https://other.example)"},
		"text after the pattern":      {byPattern, n.certify(workflow+"-fork", issuer), "it is by"},
		"text before the pattern":     {byPattern, n.certify("https://other.example/"+workflow, issuer), "it is by"},
		"another CA":                  {byURI, otherCA.certify(workflow, issuer), "leaf certificate verification failed"},
		"another log":                 {byURI, otherLog.certify(workflow, issuer), "not enough verified log entries"},
		"logged after it expired":     {byURI, late, "integrated time outside certificate validity"},
		"absent from a root's CT log": {strings.Replace(byURI, "root.json", "ct.json", 1), n.certify(workflow, issuer), "certificate timestamp"},
	} {
		for _, signature := range []Signature{test.by.legacy(), test.by.bundle(digest)} {
			if got := verdict(n.requirements(t, test.policy), signature); !strings.Contains(got, test.want) {
				t.Errorf("%s, %T: got %s\nwant %s", title, signature, got, test.want)
			}
		}
	}
}

func TestEvidenceMustBelongTogether(t *testing.T) {
	n := newNotary()
	requirements, by := n.requirements(t, keyless(`"subjectURI": "`+workflow+`"`)), n.certify(workflow, issuer)
	with := func(annotation, value string) Legacy {
		changed := by.legacy()
		changed.Annotations = maps.Clone(changed.Annotations)
		changed.Annotations[annotation] = value
		return changed
	}
	altered := by.legacy()
	altered.Payload = append(altered.Payload, ' ')
	for title, signature := range map[string]Signature{
		"the log entry of another signature":   with(logAnnotation, by.legacy().Annotations[logAnnotation]),
		"the log entry of another certificate": with(logAnnotation, n.certify(workflow, issuer).legacy().Annotations[logAnnotation]),
		"no log entry":                         with(logAnnotation, ""),
		"a broken log entry":                   with(logAnnotation, "{"),
		"no certificate":                       with(certificateAnnotation, ""),
		"an altered payload":                   altered,
		"a bundle of another image":            by.bundle("sha256:" + strings.Repeat("b", 64)),
		"an empty bundle":                      Bundle("{}"),
	} {
		if got := verdict(requirements, signature); !strings.HasPrefix(got, "refused") {
			t.Errorf("%s: %s", title, got)
		}
		if got := verdict(requirements, signature, by.legacy()); !strings.HasPrefix(got, "accepted") {
			t.Errorf("%s, beside a good signature: %s", title, got)
		}
	}
}

func TestEveryRequirementMustBeMet(t *testing.T) {
	n := newNotary()
	both := n.requirements(t, keyless(`"subjectURI": "`+workflow+`"`), keyless(`"subjectEmail": "me@a.example"`))
	build, review := n.certify(workflow, issuer).bundle(digest), n.certify("me@a.example", issuer).legacy()
	if got := verdict(both, build, build); !strings.Contains(got, "asks for a signature by me@a.example") {
		t.Error(got)
	}
	if got := verdict(both, review, build); got != "accepted: "+workflow+" ("+issuer+"), me@a.example ("+issuer+")" {
		t.Error(got)
	}
}
