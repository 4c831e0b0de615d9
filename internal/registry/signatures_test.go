package registry

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/revisor-k8s/revisor/internal/registry/signature"
	"github.com/revisor-k8s/revisor/test/cosign"
)

func written(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	must(0, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func verifying(t *testing.T, key cosign.Key) Options {
	return Options{SignaturePolicy: written(t, "policy.json", fmt.Sprintf(`{"default": [{"type": "sigstoreSigned", "keyPath": %q}]}`, key.Public()))}
}

// put pushes an image under a tag, and returns its digest reference.
func put(ref string, image remote.Taggable) string {
	tag := must(name.NewTag(ref))
	must(0, remote.Push(tag, image))
	return tag.Context().Digest(must(remote.Head(tag)).Digest.String()).Name()
}

func signatureTag(pinned string) name.Tag {
	return must(name.NewTag(strings.Replace(pinned, "@sha256:", ":sha256-", 1) + ".sig"))
}

// expect pulls a bundle, and looks for want in its signer and files, or in the error.
func expect(t *testing.T, options Options, ref, want string) {
	t.Helper()
	pulled, files, err := NewClient(options).PullSignedBundle(t.Context(), ref)
	got := fmt.Sprint(err)
	if err == nil {
		got = fmt.Sprintf("signed by %.10s: %s", pulled.Signer, files)
	}
	if !strings.Contains(got, want) || strings.Contains(got, "refused: ") != errors.Is(err, signature.ErrRefused) {
		t.Errorf("%s: got %s\nwant %s", ref, got, want)
	}
}

const accepted = "signed by key sha256: map[manifests/a:"

func TestCosignsSignatures(t *testing.T) {
	cosign.Need(t)
	vendor, stranger := cosign.Key(filepath.Join(t.TempDir(), "vendor")), cosign.Key(filepath.Join(t.TempDir(), "stranger"))
	options := verifying(t, vendor)
	for title, setup := range map[string]struct {
		format    cosign.Format
		referrers bool
	}{"legacy": {cosign.Legacy, false}, "bundle under the fallback tag": {cosign.Bundle, false}, "bundle as a referrer": {cosign.Bundle, true}} {
		t.Run(title, func(t *testing.T) {
			ctx := t.Context()
			must(0, vendor.Ensure(ctx))
			repository := hostOf(t, httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithReferrersSupport(setup.referrers)))) + "/gears"
			pinned := put(repository+":v1", imageOf(layerOf("manifests/a=1")))
			expect(t, options, pinned, "the image is not signed; sign it with cosign")

			must(0, vendor.Attest(ctx, setup.format, pinned))
			if setup.format == cosign.Bundle {
				expect(t, options, pinned, "it is an attestation (https://example.com/tests), not a signature")
			}
			must(0, stranger.Sign(ctx, setup.format, pinned))
			expect(t, options, pinned, "it was made with another key")

			must(0, vendor.Sign(ctx, setup.format, pinned))
			expect(t, options, pinned, accepted)
			expect(t, options, repository+":v1", accepted)

			child := imageOf(layerOf("manifests/a=2"))
			index := put(repository+":v2", indexOf(types.OCIImageIndex, onPlatform("linux/amd64", child)))
			must(0, vendor.Sign(ctx, setup.format, index))
			expect(t, options, index, accepted+"2")
			expect(t, options, repository+"@"+must(child.Digest()).String(), "the image is not signed")
		})
	}
}

func TestEachKindOfKey(t *testing.T) {
	cosign.Need(t)
	_, edwards, _ := ed25519.GenerateKey(rand.Reader)
	for title, private := range map[string]crypto.PrivateKey{
		"P-384": must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), "RSA": must(rsa.GenerateKey(rand.Reader, 2048)), "Ed25519": edwards,
	} {
		t.Run(title, func(t *testing.T) {
			key := cosign.Key(filepath.Join(t.TempDir(), "key"))
			must(0, key.Import(t.Context(), written(t, "private.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})))))
			for _, format := range []cosign.Format{cosign.Legacy, cosign.Bundle} {
				pinned := put(hostOf(t, httptest.NewServer(quietRegistry()))+"/gears:v1", imageOf(layerOf("manifests/a=1")))
				must(0, key.Sign(t.Context(), format, pinned))
				expect(t, verifying(t, key), pinned, accepted)
			}
		})
	}
}

func TestASignatureCountsOnlyForItsImage(t *testing.T) {
	cosign.Need(t)
	key := cosign.Key(filepath.Join(t.TempDir(), "key"))
	options, content := verifying(t, key), quietRegistry()
	var intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
	host := hostOf(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handle := intercept.Load(); handle == nil || !(*handle)(w, r) {
			content.ServeHTTP(w, r)
		}
	})))
	good, bad := imageOf(layerOf("manifests/a=good")), imageOf(layerOf("manifests/a=bad"))
	signed, unsigned := put(host+"/gears:v1", good), put(host+"/gears:v2", bad)
	must(0, key.Sign(t.Context(), cosign.Legacy, signed))
	signatures := must(remote.Image(signatureTag(signed)))
	during := func(t *testing.T, handle func(http.ResponseWriter, *http.Request) bool) {
		intercept.Store(&handle)
		t.Cleanup(func() { intercept.Store(nil) })
	}

	t.Run("copied to another digest", func(t *testing.T) {
		must(0, remote.Write(signatureTag(unsigned), signatures))
		expect(t, options, unsigned, "it is for another image")
	})
	t.Run("copied to another repository", func(t *testing.T) {
		copied := put(host+"/mirror/gears:v1", good)
		must(0, remote.Write(signatureTag(copied), signatures))
		expect(t, options, copied, "it is for "+host+"/gears, not "+host+"/mirror/gears")

		// oc-mirror puts the image itself under the tag where referrers are listed.
		put(strings.TrimSuffix(signatureTag(copied).Name(), ".sig"), good)
		mirrored := options
		mirrored.RegistriesConf = written(t, "conf", fmt.Sprintf("[[registry]]\nlocation = '%[1]s/gears'\nblocked = true\nmirror = [{location = '%[1]s/mirror/gears'}]", host))
		expect(t, mirrored, signed, accepted+"good")
	})
	t.Run("a tag that moves during the pull", func(t *testing.T) {
		moving := host + "/gears:moving"
		put(moving, good)
		during(t, func(_ http.ResponseWriter, r *http.Request) bool {
			if strings.HasSuffix(r.URL.Path, ".sig") {
				put(moving, bad)
			}
			return false
		})
		expect(t, options, moving, accepted+"good")
	})
	t.Run("signatures that cannot be fetched are no verdict", func(t *testing.T) {
		during(t, func(w http.ResponseWriter, r *http.Request) bool {
			failing := strings.HasSuffix(r.URL.Path, ".sig")
			if failing {
				w.WriteHeader(http.StatusBadGateway)
			}
			return failing
		})
		expect(t, options, signed, "try again later")
	})
	t.Run("a heap of signatures", func(t *testing.T) {
		heap := make([]mutate.Addendum, 3*maxSignatures)
		for i := range heap {
			heap[i].Layer = static.NewLayer(fmt.Append(nil, i), signature.LegacyMediaType)
		}
		huge := static.NewLayer(make([]byte, maxSignatureBytes+1), signature.LegacyMediaType)
		must(0, remote.Write(signatureTag(unsigned), must(mutate.Append(empty.Image, append(heap, mutate.Addendum{Layer: huge})...))))
		var blobs atomic.Int64
		during(t, func(_ http.ResponseWriter, r *http.Request) bool {
			if strings.HasSuffix(r.URL.Path, must(huge.Digest()).String()) {
				t.Error("the oversized signature was fetched")
			} else if strings.Contains(r.URL.Path, "/blobs/") {
				blobs.Add(1)
			}
			return false
		})
		if expect(t, options, unsigned, "no signature will do"); blobs.Load() > maxSignatures {
			t.Errorf("%d signatures were fetched", blobs.Load())
		}
	})
	t.Run("a policy that breaks", func(t *testing.T) {
		must(0, os.WriteFile(options.SignaturePolicy, []byte(`{"fallback": []}`), 0o600))
		expect(t, options, signed, `unknown field "fallback"`)
		must(0, os.Remove(options.SignaturePolicy))
		expect(t, options, signed, "no such file")
	})
}
