package registry

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"sync"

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
