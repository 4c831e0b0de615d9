package signature

import (
	"bytes"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
)

// A policy that is read has a word on every image, so none passes for want of one.
func FuzzPolicy(f *testing.F) {
	f.Add([]byte(`{"default": [{"type": "reject"}], "transports": {"docker": {"*.example.com": [{"type": "reject"}], "": [{"type": "reject"}]}}}`))
	f.Add([]byte(`{"default": [{"type": "sigstoreSigned", "keyData": "", "signedIdentity": {"type": "remapIdentity", "prefix": "a", "signedPrefix": "b"}}]}`))
	f.Add([]byte(`{"default": [{"type": "sigstoreSigned", "fulcio": {"caData": "", "oidcIssuer": "a", "subjectRegexp": "("}}]}`))
	image, err := name.NewDigest("a.example.com/b@sha256:" + strings.Repeat("0", 64))
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text := strings.ToLower(string(data)); strings.Contains(text, "path") || strings.Contains(text, `\u`) {
			return // It could name any file of this machine.
		}
		policy, err := parsePolicy(data, "")
		if err == nil && len(policy.For(image)) == 0 && !strings.Contains(string(data), "insecureAcceptAnything") {
			t.Fatal("it asks nothing of the image")
		}
	})
}

// Each run has new keys, so the fuzzer edits a good signature in place of holding one.
func FuzzSignature(f *testing.F) {
	n := newNotary()
	by := n.certify(workflow, issuer)
	legacy, bundle := by.legacy(), by.bundle(digest)
	for part := range uint8(5) {
		f.Add(part, uint16(0), uint16(0), "")
		f.Add(part, uint16(40), uint16(9), `"},"a":{"`)
	}
	var requirements []Requirement
	f.Fuzz(func(t *testing.T, part uint8, at, length uint16, text string) {
		if requirements == nil {
			requirements = n.requirements(t, keyless(`"subjectURI": "`+workflow+`"`))
		}
		splice := func(good string) string {
			start := int(at) % len(good)
			return good[:start] + text + good[min(start+int(length), len(good)):]
		}
		edited := Legacy{Payload: legacy.Payload, Annotations: maps.Clone(legacy.Annotations)}
		var signature Signature = &edited
		switch key := []string{"payload", "bundle", signatureAnnotation, certificateAnnotation, logAnnotation}[part%5]; key {
		case "payload":
			edited.Payload = []byte(splice(string(legacy.Payload)))
		case "bundle":
			signature = Bundle(splice(string(bundle)))
		default:
			edited.Annotations[key] = splice(legacy.Annotations[key])
		}
		got := verdict(requirements, signature)
		if got != "accepted: "+workflow+" ("+issuer+")" && !strings.HasPrefix(got, "refused") || strings.HasPrefix(got, "accepted") && !bytes.Equal(edited.Payload, legacy.Payload) {
			t.Fatal(got)
		}
	})
}
