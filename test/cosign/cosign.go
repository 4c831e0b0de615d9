// Package cosign signs images with the real cosign.
package cosign

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/revisor-k8s/revisor/test/process"
	"github.com/revisor-k8s/revisor/test/tools"
)

// Find returns cosign's path. It tries only once to install it.
var Find = sync.OnceValues(func() (string, error) { return tools.Find(context.Background(), "cosign") })

// Need skips a test on a machine that cannot get cosign.
func Need(t *testing.T) {
	t.Helper()
	if _, err := Find(); err != nil {
		t.Skipf("it needs cosign: %v", err)
	}
}

// Format is one of the ways in which cosign stores a signature.
type Format string

// The defaults of cosign 2 and of cosign 3.
const (
	Legacy Format = "--new-bundle-format=false"
	Bundle Format = "--new-bundle-format=true"
)

// A Key is the path of a key pair, less the endings .key and .pub.
type Key string

// Public is the path of the public key.
func (k Key) Public() string { return string(k) + ".pub" }

// Sign signs an image in a registry on loopback.
func (k Key) Sign(ctx context.Context, format Format, image string, flags ...string) error {
	return k.use(ctx, "sign", format, append(flags, image)...)
}

// Attest attaches a signed statement that is not a signature.
func (k Key) Attest(ctx context.Context, format Format, image string) error {
	predicate := string(k) + ".predicate"
	if err := os.WriteFile(predicate, []byte(`{"tested": false}`), 0o600); err != nil {
		return err
	}
	return k.use(ctx, "attest", format, "--predicate", predicate, "--type", "https://example.com/tests", image)
}

// Import makes the key pair from a private key in PEM. Without that, the first use generates one.
func (k Key) Import(ctx context.Context, privateKeyFile string) error {
	return k.run(ctx, "import-key-pair", "--key", privateKeyFile, "--output-key-prefix", string(k))
}

// Ensure generates the key pair, unless it exists.
func (k Key) Ensure(ctx context.Context) error {
	if _, err := os.Stat(k.Public()); err == nil {
		return nil
	}
	return k.run(ctx, "generate-key-pair", "--output-key-prefix", string(k))
}

func (k Key) use(ctx context.Context, command string, format Format, args ...string) error {
	if err := k.Ensure(ctx); err != nil {
		return err
	}
	offline := []string{command, string(format), "--key", string(k) + ".key", "--yes", "--tlog-upload=false", "--use-signing-config=false", "--allow-http-registry"}
	return k.run(ctx, append(offline, args...)...)
}

// run gives cosign a proxy that leads nowhere, so that a release with other defaults cannot reach a public service.
func (k Key) run(ctx context.Context, args ...string) error {
	program, err := Find()
	if err != nil {
		return err
	}
	var asked atomic.Pointer[string]
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		asked.Store(&request.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(process.Environment(), "COSIGN_PASSWORD=", "HOME="+filepath.Dir(string(k)), "HTTPS_PROXY="+proxy.URL, "HTTP_PROXY="+proxy.URL)
	output, err := cmd.CombinedOutput()
	if host := asked.Load(); host != nil {
		err = fmt.Errorf("it tried to reach %s", *host)
	}
	if err != nil {
		return fmt.Errorf("cosign %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return nil
}
