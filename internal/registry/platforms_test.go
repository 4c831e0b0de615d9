package registry

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/revisor-k8s/revisor/test/cosign"
)

func TestAnIndexCountsAsSignedIfThePlatformThatIsReadIs(t *testing.T) {
	cosign.Need(t)
	key := cosign.Key(filepath.Join(t.TempDir(), "key"))
	repository := hostOf(t, httptest.NewServer(quietRegistry())) + "/gears"
	signed, other := imageOf(layerOf("manifests/a=signed")), imageOf(layerOf("manifests/a=other"))
	good := put(repository+":good",
		indexOf(types.OCIImageIndex, onPlatform("linux/arm64", other), onPlatform("linux/amd64", signed)))
	bad := put(repository+":bad",
		indexOf(types.OCIImageIndex, onPlatform("linux/arm64", signed), onPlatform("linux/amd64", other)))
	must(0, key.Sign(t.Context(), cosign.Legacy, repository+"@"+must(signed.Digest()).String()))

	expect(t, verifying(t, key), good, accepted+"signed")
	expect(t, verifying(t, key), bad, "the image is not signed")
}

func TestAForbiddenLookupMeansNoSignature(t *testing.T) {
	cosign.Need(t)
	key, content := cosign.Key(filepath.Join(t.TempDir(), "key")), quietRegistry()
	must(0, key.Ensure(t.Context()))
	ref := published(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/manifests/sha256-") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		content.ServeHTTP(w, r)
	}), imageOf(layerOf("manifests/a=1")))
	expect(t, verifying(t, key), ref, "the image is not signed")
}
