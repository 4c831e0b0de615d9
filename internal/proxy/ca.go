package proxy

import (
	"bytes"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// CABundleKey is the ConfigMap key that holds a PEM bundle.
const CABundleKey = "ca-bundle.crt"

// InjectCALabel, set to "true" on a ConfigMap, asks for the merged bundle under CABundleKey.
const InjectCALabel = "config.openshift.io/inject-trusted-cabundle"

const certificateBlock = "CERTIFICATE"

// NormalizeCA validates a PEM bundle and returns its certificates alone, sorted and once each,
// so that comments, order and line endings restart no pod.
func NormalizeCA(text string) (string, error) {
	var certificates []string
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		position := len(certificates) + 1
		if block.Type != certificateBlock {
			return "", fmt.Errorf("PEM block %d is a %s; only certificates belong here", position, block.Type)
		}
		if err := checkOutline(block.Bytes); err != nil {
			return "", fmt.Errorf("PEM block %d is not a valid certificate: %w", position, err)
		}
		certificates = append(certificates, encodeCertificate(block.Bytes))
	}
	// pem.Decode passes over a damaged block in silence.
	if begun := strings.Count(text, "-----BEGIN"); begun > len(certificates) {
		return "", fmt.Errorf("%d of %d PEM blocks are damaged or cut short", begun-len(certificates), begun)
	}
	if len(certificates) == 0 {
		return "", errors.New("it holds no PEM certificate")
	}
	slices.Sort(certificates)
	return strings.Join(slices.Compact(certificates), ""), nil
}

// checkOutline refuses what does not have the three parts of a certificate. It looks no closer, since Go refuses
// some roots that an operator's TLS library accepts, and passes over those by itself.
func checkOutline(der []byte) error {
	var outline struct {
		Content   asn1.RawValue
		Algorithm pkix.AlgorithmIdentifier
		Signature asn1.BitString
	}
	if _, err := asn1.Unmarshal(der, &outline); err != nil {
		return errors.New("it is damaged or cut short")
	}
	return nil
}

// CABundle returns TrustedCA followed by those of Roots that it lacks.
func (s Settings) CABundle() string {
	var merged strings.Builder
	seen := map[string]bool{}
	for block, rest := pem.Decode([]byte(s.TrustedCA + "\n" + s.Roots)); block != nil; block, rest = pem.Decode(rest) {
		if certificate := encodeCertificate(block.Bytes); block.Type == certificateBlock && !seen[certificate] {
			seen[certificate] = true
			merged.WriteString(certificate)
		}
	}
	return merged.String()
}

// WithHostRoots returns the settings with this machine's roots.
func (s Settings) WithHostRoots() Settings {
	s.Roots = systemRoots()
	return s
}

// systemRoots reads the files itself because x509.CertPool does not give its certificates back.
// An image with no roots gets Mozilla's.
var systemRoots = sync.OnceValue(func() string {
	for _, path := range []string{
		os.Getenv("SSL_CERT_FILE"),
		"/etc/ssl/certs/ca-certificates.crt",
		"/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/ssl/ca-bundle.pem",
		"/etc/ssl/cert.pem",
	} {
		if data, err := os.ReadFile(path); err == nil && bytes.Contains(data, []byte(certificateBlock)) {
			return string(data)
		}
	}
	var roots []string
	for root := range bundle.Roots() {
		if root.Constraint == nil { // PEM cannot express a constraint
			roots = append(roots, encodeCertificate(root.Certificate))
		}
	}
	return strings.Join(roots, "")
})

func encodeCertificate(der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: der}))
}
