package mirror

import (
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	ociregistry "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// serveForbidding starts a registry with two addresses. The second answers 403 for whatever is missing, and for the
// paths that end in denied.
func serveForbidding(t *testing.T, denied string) (plain, forbidding string) {
	content := ociregistry.New(ociregistry.Logger(log.New(io.Discard, "", 0)))
	plain = serve(t, func(w http.ResponseWriter, r *http.Request) bool {
		content.ServeHTTP(w, r)
		return true
	})
	return plain, serve(t, func(w http.ResponseWriter, r *http.Request) bool {
		answer := httptest.NewRecorder()
		content.ServeHTTP(answer, r)
		if answer.Code == http.StatusNotFound || denied != "" && strings.HasSuffix(r.URL.Path, denied) {
			w.WriteHeader(http.StatusForbidden)
			return true
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes())
		return true
	})
}

// putSigned pushes app:1 with a signature's tag and with two referrers, of which one is then deleted.
func putSigned(host string) (digest v1.Hash) {
	image := must(random.Image(10, 1))
	digest = must(image.Digest())
	put(host+"/app:1", image)
	put(host+"/app:sha256-"+digest.Hex+".sig", must(random.Image(10, 1)))
	var last name.Digest
	for range 2 {
		artifact := mutate.MediaType(must(random.Image(10, 1)), types.OCIManifestSchema1)
		referrer := mutate.Subject(artifact, *must(partial.Descriptor(image))).(v1.Image)
		last = must(name.NewDigest(host + "/app@" + must(referrer.Digest()).String()))
		must(0, remote.Write(last, referrer))
	}
	must(0, remote.Delete(last))
	return digest
}

func TestRegistriesThatForbidWhatTheyLack(t *testing.T) {
	plainOrigin, origin := serveForbidding(t, "")
	plainMirror, mirror := serveForbidding(t, "")
	digest, to := putSigned(plainOrigin), must(NewRegistry(client, mirror))
	for range 2 {
		if _, err := copyTo(t, to, Origins{client}, Image{Name: origin + "/app:1"}); err != nil {
			t.Fatal(err)
		}
	}
	there := must(name.NewRepository(strings.Replace(to.Locate(origin+"/app"), mirror, plainMirror, 1)))
	if _, err := remote.Head(there.Tag("sha256-" + digest.Hex + ".sig")); err != nil {
		t.Errorf("the signature is missing: %v", err)
	}
	if listed := must(must(remote.Referrers(there.Digest(digest.String()))).IndexManifest()); len(listed.Manifests) != 1 {
		t.Errorf("the referrers are %v", listed.Manifests)
	}
}

func TestASignatureThatIsDeniedIsNotLeftBehind(t *testing.T) {
	plain, origin := serveForbidding(t, ".sig")
	putSigned(plain)
	_, err := copyTo(t, must(CreateLayout(t.TempDir())), Origins{client}, Image{Name: origin + "/app:1"})
	if err == nil || !strings.Contains(err.Error(), ".sig: access denied") {
		t.Errorf("got %v", err)
	}
}
