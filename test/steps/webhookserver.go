package steps

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/revisor-k8s/revisor/test/operator/webhook"
)

// webhookServer stands in for an operator's pod. No connection is used twice,
// so each call proves that the API server trusts the certificate of that moment.
type webhookServer struct {
	*httptest.Server
	readSecret func() (*corev1.Secret, error)

	mu sync.Mutex
	// mounted stays while the Secret has no certificate, as a pod's files do.
	mounted *tls.Certificate
	stale   bool
	// calls counts by path, since mounted last changed.
	calls map[string]int
}

func startWebhookServer(address string, readSecret func() (*corev1.Secret, error)) (*webhookServer, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &webhookServer{readSecret: readSecret, calls: map[string]int{}}
	s.Server = &httptest.Server{
		Listener: tls.NewListener(listener, &tls.Config{GetCertificate: s.certificate, SessionTicketsDisabled: true}),
		Config:   &http.Server{Handler: s, ErrorLog: log.New(io.Discard, "", 0)},
	}
	s.Config.SetKeepAlivesEnabled(false)
	s.Start()
	return s, nil
}

// certificate reloads with no delay, which is harsher than any kubelet.
func (s *webhookServer) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if secret, err := s.readSecret(); err == nil && !s.stale {
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		if err == nil && (s.mounted == nil || !pair.Leaf.Equal(s.mounted.Leaf)) {
			s.mounted, s.calls = &pair, map[string]int{}
		}
	}
	if s.mounted == nil {
		return nil, errors.New("the Secret has never had a certificate")
	}
	return s.mounted, nil
}

func (s *webhookServer) setStale(stale bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stale, s.calls = stale, map[string]int{}
}

// proven returns the certificate being served, once all three webhooks have been called with it.
func (s *webhookServer) proven() *tls.Certificate {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.calls) < 3 {
		return nil
	}
	return s.mounted
}

func (s *webhookServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.calls[r.URL.Path]++
	s.mu.Unlock()
	webhook.Handler().ServeHTTP(w, r)
}
