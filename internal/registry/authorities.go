package registry

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/revisor-k8s/revisor/internal/registry/textfile"
)

// Authorities reads the PEM files directly in dir, and returns a function that reads them again at each call.
// While the folder cannot be read or holds no certificate, as during an update, that function gives the last good content.
func Authorities(dir string) (func() []byte, error) {
	last, err := readAuthorities(dir)
	if err != nil {
		return nil, fmt.Errorf("--pull-cas-dir: %w", err)
	}
	var mutex sync.Mutex
	return func() []byte {
		mutex.Lock()
		defer mutex.Unlock()
		if fresh, err := readAuthorities(dir); err == nil {
			last = fresh
		}
		return last
	}, nil
}

func readAuthorities(dir string) ([]byte, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var bundle []byte
	for _, entry := range entries {
		// Stat follows the links that a mounted ConfigMap is made of.
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		data, err := textfile.Read(path)
		if err != nil {
			return nil, err
		}
		bundle = append(append(bundle, data...), '\n')
	}
	if !x509.NewCertPool().AppendCertsFromPEM(bundle) {
		return nil, fmt.Errorf("%s holds no PEM certificate", dir)
	}
	return bundle, nil
}

type trustingTransport struct {
	authorities string
	http.RoundTripper
}

// transportTrusting gives a registry with CAs of its own a transport of its own, so that they vouch for no other.
func (c *Client) transportTrusting(registry, authorities string) http.RoundTripper {
	if authorities == "" {
		return c.options.Transport
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.trusting[registry].authorities != authorities {
		c.trusting[registry] = trustingTransport{authorities, newPatientTransport(c.options.Trusting(authorities))}
	}
	return c.trusting[registry].RoundTripper
}

func defaultTrusting(authorities string) http.RoundTripper {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM([]byte(authorities))
	transport := remote.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: pool}
	return transport
}
