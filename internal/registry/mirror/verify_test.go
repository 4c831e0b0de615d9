package mirror

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/random"

	"github.com/revisor-k8s/revisor/internal/registry"
	"github.com/revisor-k8s/revisor/internal/registry/signature"
	"github.com/revisor-k8s/revisor/test/cosign"
	"github.com/revisor-k8s/revisor/test/fixture"
)

func TestAFoldersBundlesAreHeldToThePolicy(t *testing.T) {
	cosign.Need(t)
	host, keys := serve(t, nil), t.TempDir()
	vendor, stranger := cosign.Key(filepath.Join(keys, "vendor")), cosign.Key(filepath.Join(keys, "stranger"))
	policy := filepath.Join(keys, "policy.json")
	unsignedOperator := put(host+"/operator:1", must(random.Index(10, 1, 2)))
	files := must(must(fixture.New("widgets", "1.0.0")).Files())
	for i, c := range []struct {
		signer  cosign.Key
		format  cosign.Format
		refused bool
	}{{vendor, cosign.Legacy, false}, {vendor, cosign.Bundle, false}, {stranger, cosign.Bundle, true}, {refused: true}} {
		pinned := must(client.PushBundle(t.Context(), files, fmt.Sprintf("%s/bundle%d:1", host, i)))
		if c.signer != "" {
			must(0, c.signer.Sign(t.Context(), c.format, pinned))
		}
		must(0, os.WriteFile(policy,
			fmt.Appendf(nil, `{"default": [{"type": "sigstoreSigned", "keyPath": %q}]}`, vendor.Public()), 0o600))
		dir := t.TempDir()
		must(copyTo(t, must(CreateLayout(dir)), Origins{client}, Image{Name: pinned}, Image{Name: unsignedOperator}))

		from := must(OpenLayout(dir))
		inventory := Inventory{Client: registry.NewClient(registry.Options{SignaturePolicy: policy})}
		inventory.AddLayout(from)
		err := inventory.VerifyLayout(t.Context(), from)
		if (err != nil) != c.refused || errors.Is(err, signature.ErrRefused) != c.refused {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}
