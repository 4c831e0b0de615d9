package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// NewTransport returns a transport that uses exactly these settings, whatever the environment says.
// It trusts the system's roots, TrustedCA and extraRoots (PEM).
func (s Settings) NewTransport(extraRoots []byte) *http.Transport {
	proxyFor := (&httpproxy.Config{HTTPProxy: s.HTTPProxy, HTTPSProxy: s.HTTPSProxy, NoProxy: s.NoProxy}).ProxyFunc()
	return &http.Transport{
		Proxy:                  func(request *http.Request) (*url.URL, error) { return proxyFor(request.URL) },
		OnProxyConnectResponse: explainRefusal,
		DialContext:            (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		TLSClientConfig:        &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: s.roots(extraRoots)},
		TLSHandshakeTimeout:    10 * time.Second,
		ForceAttemptHTTP2:      true,
		IdleConnTimeout:        90 * time.Second,
		MaxIdleConnsPerHost:    16,
	}
}

// roots returns nil, which means the system's, when there is nothing to add.
func (s Settings) roots(extra []byte) *x509.CertPool {
	if s.TrustedCA == "" && len(extra) == 0 {
		return nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM([]byte(s.WithHostRoots().CABundle()))
	pool.AppendCertsFromPEM(extra)
	return pool
}

// explainRefusal says who refused. Go reports only the status text, which reads as the server's.
func explainRefusal(_ context.Context, proxyURL *url.URL, request *http.Request, response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	return fmt.Errorf("proxy %s %w to CONNECT %s", proxyURL.Host, &StatusError{Code: response.StatusCode}, request.Host)
}

// StatusError is an HTTP answer that means failure.
type StatusError struct{ Code int }

func (e *StatusError) Error() string {
	return fmt.Sprintf("answered %d %s", e.Code, http.StatusText(e.Code))
}

// Direct is the Proxy function of a client that must work whatever the proxy variables say.
func Direct(*http.Request) (*url.URL, error) {
	return nil, nil //nolint:nilnil // That is how net/http spells "no proxy".
}

// Transport returns a transport that follows the Provider: each request uses the settings of that moment,
// and waits if they are not Loaded yet. extraRoots is asked for more PEM at each request.
func (p *Provider) Transport(extraRoots func() []byte) http.RoundTripper {
	return &liveTransport{provider: p, extraRoots: extraRoots}
}

type liveTransport struct {
	provider   *Provider
	extraRoots func() []byte

	mutex     sync.Mutex
	settings  Settings
	roots     []byte
	transport *http.Transport
}

func (t *liveTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	settings, err := t.provider.awaitSettings(request.Context())
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // a RoundTripper must, even when it fails
		}
		return nil, err
	}
	return t.transportFor(settings, t.extraRoots()).RoundTrip(request)
}

// transportFor drops the old connections on a change: they were made through a proxy, or trusted
// through a CA, that may be withdrawn.
func (t *liveTransport) transportFor(settings Settings, roots []byte) *http.Transport {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.transport != nil {
		if settings == t.settings && bytes.Equal(roots, t.roots) {
			return t.transport
		}
		t.transport.CloseIdleConnections()
	}
	t.settings, t.roots, t.transport = settings, roots, settings.NewTransport(roots)
	return t.transport
}
