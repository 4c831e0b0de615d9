package signature

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"golang.org/x/text/encoding/unicode"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var digest = "sha256:" + strings.Repeat("a", 64)

func imageIn(repository string) name.Digest { return must(name.NewDigest(repository + "@" + digest)) }

func newPrivateKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// readFrom reads the policy.json among files, which are given as names and contents.
func readFrom(t *testing.T, files ...string) (Policy, error) {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		must(0, os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600))
	}
	return ReadPolicy(filepath.Join(dir, "policy.json"))
}

func TestTheNarrowestScopeApplies(t *testing.T) {
	text := `{"default": [{"type": "reject"}], "transports": {"docker-daemon": {"": [{"type": "insecureAcceptAnything"}]}, "docker": {
		"a.example/open": [{"type": "insecureAcceptAnything"}]`
	for _, scope := range []string{"a.example", "a.example/team", "a.example/team/pinned@" + digest, "*.example", "*.b.example", "docker.io/library"} {
		text += `, "` + scope + `": [{"type": "reject"}]`
	}
	policy := must(readFrom(t, "policy.json", text+"}}}"))
	for image, want := range map[string]string{
		"a.example/app": `"a.example"`, "A.example/team/app": `"a.example/team"`, "a.example/teams": `"a.example"`, "a.example/team/pinned": "pinned@",
		"a.example:5000/app": `"*.example"`, "x.y.b.example/app": `"*.b.example"`, "b.example/app": `"*.example"`, "busybox": `"docker.io/library"`,
		"other.test/app": "default", "a.example/open/app": "", "a.example:443/team/app": `"a.example/team"`,
	} {
		if err := Rejected(policy.For(imageIn(image))); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", image, err, want)
		}
	}
}

func TestAPolicyThatIsNotUnderstoodIsRefused(t *testing.T) {
	public := string(must(cryptoutils.MarshalPublicKeyToPEM(newPrivateKey().Public())))
	requiring := func(fields string) string { return `{"default": [{"type": "sigstoreSigned", ` + fields + `}]}` }
	scoped := func(transport, scope string) string {
		return `{"default": [{"type": "reject"}], "transports": {"` + transport + `": {"` + scope + `": [{"type": "reject"}]}}}`
	}
	for text, want := range map[string]string{
		``:                         "line 1 is not valid JSON",
		`{}`:                       "default: it needs a list",
		"{\n\"default\": [\n{},]}": "line 3",
		`{"default": [{"type": "reject"}], "default": [{"type": "insecureAcceptAnything"}]}`: `duplicate field "default"`,
		`{"default": [{"type": "insecureAcceptAnything", "keyPath": "a.pub"}]}`:              `unknown field "keyPath"`,
		`{"default": [{"type": "singedBy"}]}`:                                                `"singedBy" is not supported`,
		requiring(`"keypath": "a.pub"`):                                                      `unknown field "keypath"`,
		requiring(`"keyPaths": []`):                                                          "needs either a key",
		requiring(`"keyPath": "policy.json"`):                                                "holds no PEM public key",
		requiring(`"keyPath": "a.pub", "signedIdentity": {"type": "remapIdentity"}`):         `needs "prefix"`,
		requiring(`"keyPath": "a.pub", "trustedRootPath": "a.pub"`):                          "cosign trusted-root create",
		requiring(`"fulcio": {"oidcIssuer": "x", "subjectEmail": "y"}`):                      "needs a CA and a witness",
		scoped("dokcer", "a.example"):                                                        `unknown transport "dokcer"`,
		scoped("docker", "https://a.example"):                                                "scope",
		scoped("docker", "a.example/"):                                                       "not a scope",
		scoped("docker", "a.example/*"):                                                      "not a scope",
		scoped("docker", "team/app"):                                                         "not a scope",
	} {
		if _, err := readFrom(t, "policy.json", text, "a.pub", public); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestWhatCannotBeAppliedRefusesOnlyItsScope(t *testing.T) {
	for scope, want := range map[string]string{
		`"a.example": [{"type": "signedBy", "keyType": "GPGKeys", "keyPath": "/absent"}]`:     `"signedBy" is not supported`,
		`"a.example": [{"type": "insecureAcceptAnything"}, {"type": "signedBaseLayer"}]`:      `"signedBaseLayer" is not supported`,
		`"a.example": [{"type": "sigstoreSigned", "pki": {}}]`:                                `"pki" is not supported`,
		`"a.example": [{"type": "sigstoreSigned", "keyPath": "b.pub"}]`:                       "b.pub: no such file",
		`"a.example": [{"type": "sigstoreSigned", "signedIdentity": {"type": "matchExact"}}]`: `"matchExact" is not supported`,
		`"a.example/app:1": [{"type": "insecureAcceptAnything"}]`:                             `write "a.example/app"`,
	} {
		policy, err := readFrom(t, "policy.json",
			`{"default": [{"type": "insecureAcceptAnything"}], "transports": {"docker": {`+scope+`}}}`)
		if err != nil || len(policy.For(imageIn("b.example/app"))) > 0 {
			t.Errorf("%s: other scopes suffer: %v", scope, err)
		}
		if err := Rejected(policy.For(imageIn("a.example/app"))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", scope, err, want)
		}
	}
}

func TestFilesSavedOnWindows(t *testing.T) {
	public := strings.ReplaceAll(string(must(cryptoutils.MarshalPublicKeyToPEM(newPrivateKey().Public()))), "\n", "\r\n")
	text := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`{"default": [{"type": "sigstoreSigned", "keyPath": "a.pub"}]}` + "\r\n"))
	if policy := must(readFrom(t, "policy.json", text, "a.pub", "\ufeff"+public)); len(policy[""][0].keys) != 1 {
		t.Errorf("got %+v", policy)
	}
}

func TestSignedNames(t *testing.T) {
	remap := SignedIdentity{Type: "remapIdentity", Prefix: "mirror.example/a", SignedPrefix: "a.example"}
	exact := SignedIdentity{Type: "exactRepository", DockerRepository: "a.example/app"}
	for _, test := range []struct {
		rule          SignedIdentity
		image, signed string
		want          bool
	}{
		{SignedIdentity{}, "a.example/app", "a.example/app", true},
		{SignedIdentity{}, "a.example/app", "a.example/app:1", true},
		{SignedIdentity{}, "busybox", "index.docker.io/library/busybox", true},
		{SignedIdentity{}, "a.example/app", "a.example/other", false},
		{SignedIdentity{}, "a.example/app", "", true},
		{remap, "mirror.example/a/app", "a.example/app", true},
		{remap, "mirror.example/ab/app", "a.exampleb/app", false},
		{exact, "mirror.example/x", "a.example/app", true},
		{exact, "mirror.example/x", "mirror.example/x", false},
		{exact, "a.example/app", "", false},
		{SignedIdentity{Type: "exactReference", DockerReference: "a.example/app:1"}, "a.example/app", "a.example/app:2", false},
	} {
		if err := test.rule.allows(imageIn(test.image), test.signed); (err == nil) != test.want {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestSameSigner(t *testing.T) {
	const release = "https://ci.example/team/app/release.yaml@refs/tags/v1 (https://ci.example)"
	for other, want := range map[string]bool{
		release: true, strings.Replace(release, "v1", "v2", 1): true, strings.Replace(release, "team", "fork", 1): false,
		strings.Replace(release, "(https://ci", "(https://other", 1): false, "key sha256:aa": false, "": false,
	} {
		if SameSigner(release, other) != want {
			t.Errorf("%q: want %v", other, want)
		}
	}
}
