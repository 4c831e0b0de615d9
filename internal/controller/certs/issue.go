package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"
)

const (
	lifetime = 2 * 365 * 24 * time.Hour
	// backdating lets API servers whose clocks are behind accept a new certificate.
	backdating = time.Hour
)

// A keyPair is a serving certificate and its key, as PEM.
type keyPair struct{ cert, key []byte }

// issue makes a CA and the one certificate that it ever signs. The CA's key is not
// kept, so whoever reads the Secret cannot sign for other names.
func issue(host string, now time.Time) (*x509.Certificate, keyPair, error) {
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, keyPair{}, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, keyPair{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Revisor webhook CA " + rand.Text()[:8]},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(lifetime),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign,
	}
	caDER, err := x509.CreateCertificate(rand.Reader, template, template, caKey.Public(), caKey)
	if err != nil {
		return nil, keyPair{}, err
	}
	ca, err := x509.ParseCertificate(caDER)
	if err != nil {
		return nil, keyPair{}, err
	}
	certDER, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Revisor webhook server"},
		DNSNames:  []string{host, host + ".svc", host + ".svc.cluster.local"},
		NotBefore: ca.NotBefore, NotAfter: ca.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, ca, key.Public(), caKey)
	if err != nil {
		return nil, keyPair{}, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, keyPair{}, err
	}
	return ca, keyPair{
		cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}, nil
}

// verified returns the pair's certificate if an API server that trusts authorities would accept it, else nil.
func (p keyPair) verified(authorities []*x509.Certificate, host string, now time.Time) *x509.Certificate {
	pair, err := tls.X509KeyPair(p.cert, p.key)
	if err != nil {
		return nil
	}
	roots := x509.NewCertPool()
	for _, authority := range authorities {
		roots.AddCert(authority)
	}
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host + ".svc", CurrentTime: now})
	if err != nil {
		return nil
	}
	return pair.Leaf
}
