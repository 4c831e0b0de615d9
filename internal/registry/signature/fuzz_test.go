package signature

import (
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
