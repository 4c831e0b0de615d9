package registry

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/compression"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/revisor-k8s/revisor/internal/bundle"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// archiveOf takes entries such as "a=content", "dir/", "symlink->target" and "hardlink=>target".
func archiveOf(entries ...string) []byte {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, entry := range entries {
		path, content, _ := strings.Cut(entry, "=")
		header := &tar.Header{Name: path, Size: int64(len(content))}
		if link, target, ok := strings.Cut(entry, "->"); ok {
			header, content = &tar.Header{Name: link, Linkname: target, Typeflag: tar.TypeSymlink}, ""
		} else if link, target, ok := strings.Cut(entry, "=>"); ok {
			header, content = &tar.Header{Name: link, Linkname: target, Typeflag: tar.TypeLink}, ""
		}
		must(0, archive.WriteHeader(header))
		must(archive.Write([]byte(content)))
	}
	must(0, archive.Close())
	return buffer.Bytes()
}

func compressed(archive []byte, options ...tarball.LayerOption) v1.Layer {
	return must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }, options...))
}

func layerOf(entries ...string) v1.Layer  { return compressed(archiveOf(entries...)) }
func imageOf(layers ...v1.Layer) v1.Image { return must(mutate.AppendLayers(empty.Image, layers...)) }

func indexOf(mediaType types.MediaType, children ...mutate.IndexAddendum) v1.ImageIndex {
	return mutate.AppendManifests(mutate.IndexMediaType(empty.Index, mediaType), children...)
}

func onPlatform(platform string, image v1.Image) mutate.IndexAddendum {
	return mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: must(v1.ParsePlatform(platform))}}
}

func quietRegistry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

func hostOf(t *testing.T, server *httptest.Server) string {
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func published(t *testing.T, handler http.Handler, image remote.Taggable) string {
	ref := hostOf(t, httptest.NewServer(handler)) + "/gears:v1"
	must(0, remote.Push(must(name.ParseReference(ref)), image))
	return ref
}

func pulled(t *testing.T, ref string) (string, error) {
	client := NewClient(Options{})
	pinned, err := client.Resolve(t.Context(), ref)
	if err != nil {
		return "", err
	}
	files, err := client.PullBundle(t.Context(), pinned)
	return fmt.Sprintf("%s", files), err
}

func TestImageForms(t *testing.T) {
	const plain = "map[manifests/a:1]"
	archive := archiveOf("manifests/a=1")
	right, wrong := imageOf(compressed(archive)), imageOf(layerOf("manifests/a=wrong"))
	attestation := onPlatform("unknown/unknown", wrong)
	attestation.Annotations = map[string]string{"vnd.docker.reference.type": "attestation-manifest"}
	oci := func(layer v1.Layer) v1.Image { return mutate.MediaType(imageOf(layer), types.OCIManifestSchema1) }

	for name, test := range map[string]struct {
		image remote.Taggable
		want  string
	}{
		"Docker":        {right, plain},
		"OCI with zstd": {oci(compressed(archive, tarball.WithCompression(compression.ZStd), tarball.WithMediaType(types.OCILayerZStd))), plain},
		"uncompressed":  {oci(static.NewLayer(archive, types.OCIUncompressedLayer)), plain},
		"manifest list": {indexOf(types.DockerManifestList, onPlatform("linux/arm64", wrong), onPlatform("linux/amd64", right)), plain},
		"foreign only":  {indexOf(types.OCIImageIndex, attestation, onPlatform("linux/s390x", right)), plain},
		"nested index":  {indexOf(types.OCIImageIndex, mutate.IndexAddendum{Add: indexOf(types.OCIImageIndex, attestation, mutate.IndexAddendum{Add: right})}), plain},
		"prefixes":      {imageOf(layerOf("/manifests/a=old", "/manifests/b=2"), layerOf("./", "./manifests/", "./manifests/a=1", "./etc/passwd=x")), "map[manifests/a:1 manifests/b:2]"},
		"whiteout":      {imageOf(layerOf("manifests/a=1", "manifests/b=2", "metadata/c=3"), layerOf("manifests/.wh.b", ".wh.metadata")), plain},
		"opaque":        {imageOf(layerOf("manifests/b=2"), layerOf("manifests/a=1", "manifests/.wh..wh..opq")), plain},
		"made again":    {imageOf(layerOf("manifests/b=2"), layerOf(".wh.manifests", "manifests/", "manifests/a=1")), plain},
		"twice":         {imageOf(layerOf("manifests/a=0", "manifests/a=1")), plain},
		"links":         {imageOf(layerOf("manifests/b->../metadata/c", "manifests/a=1", "metadata/c=>manifests/a", "bin/sh->/bin/dash")), "map[manifests/a:1 manifests/b:1 metadata/c:1]"},

		"path out of the root": {imageOf(layerOf("manifests/../../x=1")), "leads out of the image's root"},
		"link out of the root": {imageOf(layerOf("manifests/a->../../../outside.yaml")), "manifests/a is a link to /outside.yaml, which is not a file in manifests/"},
		"link loop":            {imageOf(layerOf("manifests/a->b", "manifests/b->a")), "manifests/a is a link"},
		"not an archive":       {oci(static.NewLayer(bytes.Repeat([]byte("x"), 1024), "text/plain")), "is not a tar archive"},
		"empty index":          {indexOf(types.OCIImageIndex, attestation), "the index lists no image"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := pulled(t, published(t, quietRegistry(), test.image))
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, test.want) {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestWalkLimits(t *testing.T) {
	// The big file is hidden, and must count all the same.
	ref := published(t, quietRegistry(), imageOf(layerOf("big="+strings.Repeat("0", 3<<20)), layerOf(".wh.big", "a=1")))
	image := must(NewClient(Options{}).Image(t.Context(), ref))
	for want, limits := range map[string]Limits{
		"is larger than":             {CompressedBytes: 100, UnpackedBytes: 4 << 20, Entries: 3},
		"unpacks to more than 2 MiB": {CompressedBytes: 1 << 20, UnpackedBytes: 2 << 20, Entries: 3},
		"more than 2 files":          {CompressedBytes: 1 << 20, UnpackedBytes: 4 << 20, Entries: 2},
		"<nil>":                      {CompressedBytes: 1 << 20, UnpackedBytes: 4 << 20, Entries: 3},
	} {
		if err := image.Walk(limits, func(File) error { return nil }); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestBundleLimits(t *testing.T) {
	var many []string
	for i := range bundle.MaxFiles + 1 {
		many = append(many, fmt.Sprintf("manifests/%d=", i))
	}
	var huge bytes.Buffer // a header alone: the content must not be waited for
	must(0, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "manifests/a", Size: bundle.MaxBytes + 1}))
	for want, layer := range map[string]v1.Layer{"more than 5000 files": layerOf(many...), "more than 36 MiB": compressed(huge.Bytes())} {
		if _, err := pulled(t, published(t, quietRegistry(), imageOf(layer))); !errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAlteredLayerIsRefused(t *testing.T) {
	inner := quietRegistry()
	altering := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/") {
			_, _ = w.Write(archiveOf("manifests/a=2"))
			return
		}
		inner.ServeHTTP(w, r)
	})
	ref := published(t, altering, imageOf(static.NewLayer(archiveOf("manifests/a=1"), types.OCIUncompressedLayer)))
	if got, err := pulled(t, ref); err == nil || errors.Is(err, ErrUnusable) || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestPullErrorsNameTheCure(t *testing.T) {
	answering := func(status int) string {
		return hostOf(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/v2/" {
				w.WriteHeader(status)
			}
		})))
	}
	stopped := httptest.NewServer(nil)
	stopped.Close()
	untrusted := httptest.NewUnstartedServer(quietRegistry())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	for want, host := range map[string]string{
		"check the repository and the tag": hostOf(t, httptest.NewServer(quietRegistry())),
		"--global-pull-secret":             answering(http.StatusForbidden),
		"is limiting requests":             answering(http.StatusTooManyRequests),
		"check that the registry is runni": hostOf(t, stopped),
		"--pull-cas-dir":                   hostOf(t, untrusted),
	} {
		if _, err := pulled(t, host+"/gears:v1"); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), host+"/gears:v1") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// offline answers no request, and records each one's URL.
type offline struct{ requests chan string }

func (o offline) RoundTrip(r *http.Request) (*http.Response, error) {
	o.requests <- r.URL.String()
	return nil, errors.New("offline")
}

func TestReferences(t *testing.T) {
	transport := offline{make(chan string, 100)}
	client := NewClient(Options{Transport: func(string) http.RoundTripper { return transport }})
	digest := "@sha256:" + strings.Repeat("a", 64)
	if got, err := client.Resolve(t.Context(), "example.com/gears:v1"+digest); got != "example.com/gears"+digest || len(transport.requests) > 0 {
		t.Errorf("got %s, %v after %d requests", got, err, len(transport.requests))
	}
	for _, ref := range []string{"", "Example.com/Gears", "example.com/gears@sha256:ab", "https://me:hunter2@example.com/gears"} {
		if _, err := client.Resolve(t.Context(), ref); !errors.Is(err, ErrInvalidReference) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", ref, err)
		}
	}
	_, err := client.Resolve(t.Context(), "10.1.2.3:5000/gears:v1")
	for len(transport.requests) > 0 {
		if url := <-transport.requests; !strings.HasPrefix(url, "https:") {
			t.Errorf("requested %s", url)
		}
	}
	if err == nil || !strings.Contains(err.Error(), "a mirror that is marked insecure") {
		t.Errorf("got %v", err)
	}
}

func TestPushedBundleComesBack(t *testing.T) {
	client, ref := NewClient(Options{}), hostOf(t, httptest.NewServer(quietRegistry()))+"/gears:v1"
	files := bundle.Files{"manifests/a.yaml": []byte("a"), "metadata/annotations.yaml": []byte("annotations: {k: v}")}
	pinned := must(client.PushBundle(t.Context(), files, ref))
	if again, resolved := must(client.PushBundle(t.Context(), files, ref)), must(client.Resolve(t.Context(), ref)); again != pinned || resolved != pinned {
		t.Errorf("pushed as %s, then as %s, and resolved to %s", pinned, again, resolved)
	}
	if got := must(client.PullBundle(t.Context(), pinned)); !reflect.DeepEqual(got, files) {
		t.Errorf("got %s", got)
	}
	if labels := must(must(client.Image(t.Context(), pinned)).Labels()); labels["k"] != "v" {
		t.Errorf("labels %v", labels)
	}
}
