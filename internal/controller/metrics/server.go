package metrics

import (
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// Endpoint says how the metrics are served.
type Endpoint struct {
	// Address is "0" for no endpoint.
	Address string
	// Secure means HTTPS, for callers whom the API server allows to get /metrics.
	Secure bool
	// CertDir holds tls.crt and tls.key. If it is empty, the certificate is self-signed.
	CertDir string
}

// ServerOptions returns the options for controller-runtime's metrics server.
func (e Endpoint) ServerOptions() (metricsserver.Options, error) {
	options := metricsserver.Options{BindAddress: e.Address, SecureServing: e.Secure, CertDir: e.CertDir}
	if e.Secure {
		options.FilterProvider = filters.WithAuthenticationAndAuthorization
	}
	if e.CertDir == "" {
		return options, nil
	}
	if !e.Secure {
		return options, errors.New("--metrics-cert-dir has no use with --metrics-secure=false; drop one of them")
	}
	// The server would quietly sign a certificate of its own.
	if _, err := tls.LoadX509KeyPair(filepath.Join(e.CertDir, corev1.TLSCertKey), filepath.Join(e.CertDir, corev1.TLSPrivateKeyKey)); err != nil {
		return options, fmt.Errorf("--metrics-cert-dir: %w; the folder must hold tls.crt and tls.key, as a mounted TLS Secret does", err)
	}
	return options, nil
}
