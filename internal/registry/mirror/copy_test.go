package mirror

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	ociregistry "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/test/cosign"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var client = registry.NewClient(registry.Options{})

// serve starts a registry. intercept, if not nil, sees each request first, and reports whether it has answered.
func serve(t *testing.T, intercept func(http.ResponseWriter, *http.Request) bool, options ...ociregistry.Option) (host string) {
	content := ociregistry.New(append(options, ociregistry.Logger(log.New(io.Discard, "", 0)))...)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept == nil || !intercept(w, r) {
			content.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func put(ref string, image remote.Taggable) (pinned string) {
	tag := must(name.NewTag(ref))
	must(0, remote.Push(tag, image))
	return tag.Context().Digest(must(remote.Head(tag)).Digest.String()).Name()
}

func copyTo(t *testing.T, to Destination, from Source, images ...Image) (*Copier, error) {
	copier := &Copier{From: from, To: to, Parallel: 4, Report: func(string, Copied, error) {}}
	_, err := copier.Copy(t.Context(), images)
	return copier, err
}

func copyOn(t *testing.T, dir string, to Destination) (*Copier, error) {
	var inventory Inventory
	from := must(OpenLayout(dir))
	inventory.AddLayout(from)
	return copyTo(t, to, from, inventory.Images()...)
}

func TestSignaturesAndDigestsCrossTheGap(t *testing.T) {
	cosign.Need(t)
	key := func() cosign.Key { return cosign.Key(filepath.Join(t.TempDir(), "key")) }
	legacy, bundled, owner := key(), key(), key()
	for _, referrersAtOrigin := range []bool{false, true} {
		origin, dir := serve(t, nil, ociregistry.WithReferrersSupport(referrersAtOrigin)), t.TempDir()
		to := must(NewRegistry(client, serve(t, nil, ociregistry.WithReferrersSupport(!referrersAtOrigin))+"/operators"))
		index := must(random.Index(100, 2, 2))
		pinned, child := put(origin+"/team/app:1", index), origin+"/team/app@"+must(index.IndexManifest()).Manifests[1].Digest.String()
		must(0, legacy.Sign(t.Context(), cosign.Legacy, pinned, "--recursive"))
		must(0, bundled.Sign(t.Context(), cosign.Bundle, pinned, "--recursive"))

		must(copyTo(t, must(CreateLayout(dir)), Origins{client}, Image{Name: pinned}))
		must(copyTo(t, must(CreateLayout(dir)), Origins{client}, Image{Name: origin + "/team/app:1"}))
		must(must(layout.ImageIndexFromPath(dir)).ImageIndex(must(index.Digest())))
		must(copyOn(t, dir, to))
		there := to.Locate(origin + "/team/app")
		for _, tag := range []string{"1", "digest-" + must(index.Digest()).Hex} {
			copied := must(remote.Index(must(name.NewTag(there + ":" + tag))))
			if err := validate.Index(copied); err != nil || must(copied.Digest()) != must(index.Digest()) {
				t.Errorf("the copy under %s differs: %v", tag, err)
			}
		}

		// A second run keeps the signature that the mirror's owner has added.
		must(0, owner.Sign(t.Context(), cosign.Legacy, there+"@"+must(index.Digest()).String(), "--recursive", "--sign-container-identity", origin+"/team/app"))
		if again := must(copyOn(t, dir, to)); again.Moved.Load() > 0 {
			t.Errorf("the second run moved %d bytes", again.Moved.Load())
		}
		options := registry.Options{RegistriesConf: filepath.Join(t.TempDir(), "conf"), SignaturePolicy: filepath.Join(t.TempDir(), "policy")}
		conf := must(to.RegistriesConf([]Copied{{Repository: origin + "/team/app"}}))
		must(0, os.WriteFile(options.RegistriesConf, []byte(strings.Replace(conf, "\n", "\nblocked = true\n", 1)), 0o600))
		must(0, os.WriteFile(options.SignaturePolicy, fmt.Appendf(nil,
			`{"default": [{"type": %[1]q, "keyPath": %[2]q}, {"type": %[1]q, "keyPath": %[3]q}, {"type": %[1]q, "keyPath": %[4]q}]}`,
			"sigstoreSigned", legacy.Public(), bundled.Public(), owner.Public()), 0o600))
		for _, ref := range []string{pinned, child} {
			if _, err := registry.NewClient(options).Image(t.Context(), ref); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestAnInterruptedCopyGoesOn(t *testing.T) {
	const layerSize = 100_000
	image := must(random.Image(layerSize, 3))
	var broken atomic.Bool
	origin, dir := serve(t, func(w http.ResponseWriter, r *http.Request) bool {
		cut := broken.Load() && strings.HasSuffix(r.URL.Path, must(image.Manifest()).Layers[1].Digest.String())
		if cut {
			w.Header().Set("Content-Length", fmt.Sprint(must(image.Manifest()).Layers[1].Size))
			_, _ = w.Write(make([]byte, 10))
		}
		return cut
	}), t.TempDir()
	images := []Image{{Name: put(origin+"/app:1", image)}, {Name: origin + "/catalog:1", Role: WholeCatalog}}
	put(images[1].Name, must(random.Image(10, 1)))
	to := must(NewRegistry(client, serve(t, nil)))

	for _, open := range []func() Destination{func() Destination { return must(CreateLayout(dir)) }, func() Destination { return to }} {
		broken.Store(true)
		if _, err := copyTo(t, open(), Origins{client}, images...); err == nil || !strings.Contains(err.Error(), "1 of 2 images failed") {
			t.Fatalf("got %v", err)
		}
		if _, err := remote.Head(must(name.NewTag(to.Locate(images[1].Name)))); err == nil {
			t.Error("the catalog was published without its images")
		}
		broken.Store(false)
		if moved := must(copyTo(t, open(), Origins{client}, images...)).Moved.Load(); moved < layerSize || moved >= 2*layerSize {
			t.Errorf("the second run moved %d bytes, not one layer", moved)
		}
	}

	rotten := filepath.Join(dir, "blobs", "sha256", must(image.Manifest()).Layers[0].Digest.Hex)
	must(0, os.WriteFile(rotten, bytes.ToUpper(must(os.ReadFile(rotten)))[:must(os.Stat(rotten)).Size()], 0o600))
	if _, err := copyOn(t, dir, must(NewRegistry(client, serve(t, nil)))); err == nil || !strings.Contains(err.Error(), "is damaged at the source") {
		t.Errorf("got %v", err)
	}
	must(copyTo(t, must(CreateLayout(dir)), Origins{client}, images...))
	must(copyOn(t, dir, must(NewRegistry(client, serve(t, nil)))))
}

func TestLayersTravelTogetherAndAreStreamed(t *testing.T) {
	const layers, layerSize = 4, 16 << 20
	var arrived sync.WaitGroup
	image := must(random.Image(layerSize, layers))
	arrived.Add(layers)
	origin := serve(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/") && !strings.HasSuffix(r.URL.Path, must(image.ConfigName()).Hex) {
			arrived.Done()
			arrived.Wait()
		}
		return false
	}, ociregistry.WithBlobHandler(ociregistry.NewDiskBlobHandler(t.TempDir())))
	pinned := put(origin+"/app:1", image)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(copyTo(t, must(CreateLayout(t.TempDir())), Origins{client}, Image{Name: pinned}))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > layerSize/2 {
		t.Errorf("copying %d MiB allocated %d MiB", layers*layerSize>>20, allocated>>20)
	}
}

func TestSettings(t *testing.T) {
	to := must(NewRegistry(client, "m.example/ops/"))
	images := []Copied{
		{Repository: "a.example:5000/app", Identifier: v1.Hash{Algorithm: "sha256", Hex: "aa"}.String()}, {Repository: "docker.io/library/app", Identifier: "1"},
		{Repository: "a.example/big_index", Identifier: "v4", Role: TrimmedCatalog}, {Repository: "b.example/big.index", Identifier: "sha256:bb", Role: WholeCatalog},
	}
	var got string
	for _, object := range append(to.ClusterCatalogs(images), to.MirrorSets(images)...) {
		got += fmt.Sprintf("%.11s %v\n", strings.SplitAfter(object.GetName(), "revisor")[0], object.Object["spec"])
	}
	const hub = "map[mirrors:[m.example/ops/docker.io/library/app] source:docker.io/library/app]"
	want := `big-index map[source:map[image:map[pollIntervalMinutes:10 ref:m.example/ops/a.example/big_index:v4] type:Image]]
big-index-2 map[source:map[image:map[ref:b.example/big.index@sha256:bb] type:Image]]
revisor map[imageDigestMirrors:[map[mirrors:[m.example/ops/a.example-5000/app] source:a.example:5000/app] map[mirrors:[m.example/ops/b.example/big.index] source:b.example/big.index] ` + hub + `]]
revisor map[imageTagMirrors:[` + hub + "]]\n"
	if got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	for _, bad := range []string{"airgap", "https://m.example", "m.example/ops:1", "m.example/Ops", ""} {
		if _, err := NewRegistry(client, bad); err == nil {
			t.Errorf("%q passes for a registry", bad)
		}
	}
}
