package registry

import (
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

func FuzzLayers(f *testing.F) {
	f.Add(archiveOf("manifests/", "manifests/a=1", "manifests/b->a", "/metadata/c=>manifests/a"), archiveOf("manifests/.wh.a"))
	f.Add(archiveOf("./manifests/a=1", "manifests/l->l"), archiveOf("manifests/.wh..wh..opq", "../x=1"))
	f.Fuzz(func(t *testing.T, lower, upper []byte) {
		image := &Image{
			ref:   name.MustParseReference("example.com/a:1"),
			image: imageOf(static.NewLayer(lower, types.OCIUncompressedLayer), static.NewLayer(upper, types.OCIUncompressedLayer)),
		}
		files, _ := image.BundleFiles()
		for path := range files {
			if !bundle.Holds(path) || strings.Contains("/"+path+"/", "/../") {
				t.Fatalf("%q is not in a bundle", path)
			}
		}
	})
}

func FuzzMirrors(f *testing.F) {
	f.Add("[[registry]]\nlocation = 'example.com/a'\nblocked = true\nmirror = [{location = 'm.example:5000/b', pull-from-mirror = 'tag-only'}]", "example.com/a/c:1")
	f.Add("[[registry]]\nprefix = '*.example.com'\nmirror = [{location = 'm.example'}]", "a.b.example.com:1/c@sha256:"+strings.Repeat("0", 64))
	f.Fuzz(func(t *testing.T, text, image string) {
		mirrors, err := parseMirrors(text)
		ref, refErr := parseReference(image)
		if err != nil || refErr != nil {
			return
		}
		places, err := mirrors.locations(ref)
		if (err == nil) == (len(places) == 0) {
			t.Fatalf("got %v and %v", places, err)
		}
		if rewritten := mirrors.Rewrite(image); rewritten != image && rewritten != CanonicalName(places[0].ref.Name()) {
			t.Fatalf("it is rewritten as %s, and pulled from %s", rewritten, places[0].ref)
		}
	})
}

func FuzzPullSecret(f *testing.F) {
	f.Add([]byte(`{"auths": {"https://*.example.com/v2/a": {"auth": "YTpi"}, "[": {"username": "a", "password": "b"}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var credentials Credentials
		credentials.Add(&corev1.Secret{Data: map[string][]byte{corev1.DockerConfigJsonKey: data}})
		for _, login := range credentials.matching(must(name.NewRepository("a.example.com/a"))) {
			if host, _, _ := strings.Cut(login.pattern, "/"); strings.Count(host, ".") != 2 {
				t.Fatalf("the login for %q would be sent to another host", login.pattern)
			}
		}
	})
}
