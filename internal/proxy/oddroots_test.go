package proxy

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"math/big"
	"strings"
	"testing"
	"time"
)

// oddRoot returns a root with some of its bytes replaced, as Go would not write it. Nothing checks a root's signature.
func oddRoot(t *testing.T, from, to string) []byte {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(0x7a7b7c7d), IsCA: true, BasicConstraintsValid: true, NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil || !bytes.Contains(der, []byte(from)) {
		t.Fatalf("%v, or it lacks %x", err, from)
	}
	return bytes.Replace(der, []byte(from), []byte(to), 1)
}

func TestAnOddRootCostsTheOthersNothing(t *testing.T) {
	negative := oddRoot(t, "\x7a\x7b\x7c\x7d", "\xfa\x7b\x7c\x7d")
	if _, err := x509.ParseCertificate(negative); err != nil {
		t.Errorf("a negative serial, which every reader of CAs must take: %v", err)
	}
	const keyUsage, basicConstraints = "\x06\x03\x55\x1d\x0f", "\x06\x03\x55\x1d\x13"
	unreadable := oddRoot(t, basicConstraints, keyUsage)
	if _, err := x509.ParseCertificate(unreadable); err == nil {
		t.Fatal("Go reads the root that it should not")
	}
	roots := []string{encodeCertificate(negative), encodeCertificate(unreadable), newAuthority(t).PEM}
	got, err := NormalizeCA(strings.Join(roots, ""))
	for i, root := range roots {
		if !strings.Contains(got, root) {
			t.Errorf("root %d is lost: %v", i, err)
		}
	}
}
