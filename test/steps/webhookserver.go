package steps

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// webhookServer stands in for an operator's pod. It allows and converts everything, and no connection is used twice,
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
	review := admit
	if r.URL.Path == "/convert" {
		review = convert
	}
	answer, err := review(json.NewDecoder(r.Body))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // The caller reports a broken answer.
}

func admit(body *json.Decoder) (any, error) {
	var review admissionv1.AdmissionReview
	if err := body.Decode(&review); err != nil {
		return nil, err
	}
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	return review, nil
}

func convert(body *json.Decoder) (any, error) {
	var review apiextensionsv1.ConversionReview
	if err := body.Decode(&review); err != nil {
		return nil, err
	}
	response := &apiextensionsv1.ConversionResponse{UID: review.Request.UID, ConvertedObjects: review.Request.Objects}
	response.Result.Status = "Success"
	for i, raw := range response.ConvertedObjects {
		var object unstructured.Unstructured
		if err := object.UnmarshalJSON(raw.Raw); err != nil {
			return nil, err
		}
		object.SetAPIVersion(review.Request.DesiredAPIVersion)
		response.ConvertedObjects[i].Raw, response.ConvertedObjects[i].Object = nil, &object
	}
	review.Request, review.Response = nil, response
	return review, nil
}
