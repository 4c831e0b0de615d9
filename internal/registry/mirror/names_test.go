package mirror

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/random"

	"github.com/revisor-k8s/revisor/internal/registry"
)

// serveNoDots starts a registry that fails the test if it is asked for a path that it might tidy.
func serveNoDots(t *testing.T) (host string) {
	return serve(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "..") {
			t.Errorf("%s %s was sent", r.Method, r.URL.Path)
		}
		return false
	})
}

func TestANameWithDotsReachesNoRegistry(t *testing.T) {
	host := serveNoDots(t)
	to := must(NewRegistry(client, host+"/mirror"))
	for _, image := range []string{host + "/sandbox/../operators/app:1", host + "/operators/app:.."} {
		_, resolving := client.Resolve(t.Context(), image)
		_, pulling := client.Image(t.Context(), image)
		_, pushing := client.PushBundle(t.Context(), nil, image)
		_, copying := copyTo(t, to, Origins{client}, Image{Name: image})
		for _, err := range []error{resolving, pulling, pushing, copying} {
			if !errors.Is(err, registry.ErrInvalidReference) {
				t.Errorf("%s: got %v", image, err)
			}
		}
		var related Inventory
		if related.Add(image); len(related.Images()) > 0 || len(related.Warnings()) != 1 {
			t.Errorf("%s: got %v, with the warnings %q", image, related.Images(), related.Warnings())
		}
	}
	if _, err := NewRegistry(client, host+"/mirror/../operators"); err == nil {
		t.Error("a destination with dots was taken")
	}
}

func TestAnAttachmentInAFolderCannotNameAPath(t *testing.T) {
	host, dir := serveNoDots(t), t.TempDir()
	pinned := put(host+"/app:1", must(random.Image(10, 1)))
	put(strings.Replace(pinned, "@sha256:", ":sha256-", 1)+".sig", must(random.Image(10, 1)))
	must(copyTo(t, must(CreateLayout(dir)), Origins{client}, Image{Name: pinned}))
	index := filepath.Join(dir, layoutIndex)
	edited := strings.Replace(string(must(os.ReadFile(index))), "/app:sha256-", "/app:../../other/manifests/", 1)
	must(0, os.WriteFile(index, []byte(edited), 0o600))

	must(copyOn(t, dir, must(NewRegistry(client, host+"/mirror")))) // The registry watches for the dots.
}

func TestAPackageCannotNameAPath(t *testing.T) {
	file := filepath.Join(t.TempDir(), "catalog.json")
	must(0, os.WriteFile(file, fmt.Appendf(nil, `{"schema": "olm.package", "name": %[1]q, "defaultChannel": "stable"}
{"schema": "olm.channel", "package": %[1]q, "name": "stable", "entries": [{"name": "app.v1"}]}
{"schema": "olm.bundle", "package": %[1]q, "name": "app.v1", "image": "left-out.invalid/app:1",
 "properties": [{"type": "olm.package", "value": {"packageName": %[1]q, "version": "1.0.0"}}]}`, "../app"), 0o600))
	inventory := Inventory{Client: client, Exclude: []string{"left-out.invalid"}}
	err := inventory.AddCatalogPath(t.Context(), file, nil)
	if err == nil || !strings.Contains(err.Error(), "cannot name a folder") {
		t.Errorf("got %v", err)
	}
}
