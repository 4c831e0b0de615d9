package signature

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"

	"github.com/revisor-k8s/revisor/internal/registry/textfile"
)

// Spec is a sigstoreSigned requirement, as policy.json writes it.
type Spec struct {
	Type string `json:"type"`

	KeyPath  string   `json:"keyPath"`
	KeyPaths []string `json:"keyPaths"`
	KeyData  []byte   `json:"keyData"`
	KeyDatas [][]byte `json:"keyDatas"`

	Fulcio *Fulcio         `json:"fulcio"`
	PKI    json.RawMessage `json:"pki"`

	RekorPublicKeyPath  string   `json:"rekorPublicKeyPath"`
	RekorPublicKeyPaths []string `json:"rekorPublicKeyPaths"`
	RekorPublicKeyData  []byte   `json:"rekorPublicKeyData"`
	RekorPublicKeyDatas [][]byte `json:"rekorPublicKeyDatas"`
	// TrustedRootPath is Revisor's own: sigstore's trusted_root.json, in place of the CA and the Rekor keys.
	TrustedRootPath string `json:"trustedRootPath"`

	SignedIdentity SignedIdentity `json:"signedIdentity"`
}

// Fulcio says who may sign without a key of their own.
type Fulcio struct {
	CAPath       string `json:"caPath"`
	CAData       []byte `json:"caData"`
	OIDCIssuer   string `json:"oidcIssuer"`
	SubjectEmail string `json:"subjectEmail"`
	// SubjectURI and SubjectRegexp are Revisor's own, for workloads such as a CI job.
	SubjectURI    string `json:"subjectURI"`
	SubjectRegexp string `json:"subjectRegexp"`
}

// Compile loads the keys. origin names the requirement in messages, and relative paths start at dir.
func (s Spec) Compile(origin, dir string) (Requirement, error) {
	if s.PKI != nil {
		return Requirement{}, fmt.Errorf(`"pki" %w; use a key or "fulcio"`, errUnsupported)
	}
	if err := s.SignedIdentity.check(); err != nil {
		return Requirement{}, fmt.Errorf("signedIdentity: %w", err)
	}
	requirement := Requirement{origin: origin, names: s.SignedIdentity}
	var err error
	if requirement.keys, err = readKeys(dir, append(s.KeyPaths, s.KeyPath), append(s.KeyDatas, s.KeyData)); err != nil {
		return Requirement{}, err
	}
	if (len(requirement.keys) > 0) == (s.Fulcio != nil) {
		return Requirement{}, errors.New(`sigstoreSigned needs either a key ("keyPath" or "keyData") or "fulcio"`)
	}
	if requirement.trust.TrustedRoot, err = s.trustedRoot(dir); err != nil {
		return Requirement{}, err
	}
	if s.Fulcio == nil {
		return requirement, nil
	}
	if len(requirement.trust.FulcioCertificateAuthorities()) == 0 || !requirement.trust.witnessed() {
		return Requirement{}, errors.New(`"fulcio" needs a CA and a witness of the time of signing; give "trustedRootPath", or "caPath" and "rekorPublicKeyPath"`)
	}
	requirement.identity, err = s.Fulcio.identity()
	return requirement, err
}

func (s Spec) trustedRoot(dir string) (*root.TrustedRoot, error) {
	logs, err := readKeys(dir, append(s.RekorPublicKeyPaths, s.RekorPublicKeyPath),
		append(s.RekorPublicKeyDatas, s.RekorPublicKeyData))
	if err != nil {
		return nil, fmt.Errorf("Rekor's key: %w", err)
	}
	fulcio := cmp.Or(s.Fulcio, &Fulcio{})
	authorities, err := load(dir, []string{fulcio.CAPath}, [][]byte{fulcio.CAData}, parseAuthorities)
	if err != nil {
		return nil, fmt.Errorf("Fulcio's CA: %w", err)
	}
	if s.TrustedRootPath == "" {
		return newTrustedRoot(slices.Concat(authorities...), logs)
	}
	if len(logs)+len(authorities) > 0 {
		return nil, errors.New(`"trustedRootPath" holds the CA and Rekor's keys; give it or them, not both`)
	}
	roots, err := load(dir, []string{s.TrustedRootPath}, nil, root.NewTrustedRootFromJSON)
	if err != nil {
		return nil, fmt.Errorf(`trustedRootPath: %w; "cosign trusted-root create" writes such a file`, err)
	}
	return roots[0], nil
}

func (f Fulcio) identity() (*verify.CertificateIdentity, error) {
	subjects := slices.DeleteFunc([]string{f.SubjectEmail, f.SubjectURI, f.SubjectRegexp},
		func(s string) bool { return s == "" })
	if f.OIDCIssuer == "" || len(subjects) != 1 {
		return nil, errors.New(`"fulcio" needs "oidcIssuer", and one of "subjectEmail", "subjectURI" and "subjectRegexp"`)
	}
	pattern := f.SubjectRegexp
	if pattern != "" {
		// It is compiled alone first, so that a stray bracket cannot undo the anchors.
		if _, err := regexp.Compile(pattern); err != nil {
			return nil, fmt.Errorf("subjectRegexp: %w", err)
		}
		pattern = `^(?:` + pattern + `)$`
	}
	identity, err := verify.NewShortCertificateIdentity(f.OIDCIssuer, "", cmp.Or(f.SubjectEmail, f.SubjectURI), pattern)
	return &identity, err
}

// load parses each file and each inline value that is given.
func load[T any](dir string, paths []string, inline [][]byte, parse func([]byte) (T, error)) ([]T, error) {
	var all []T
	for _, path := range paths {
		if path == "" {
			continue
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		data, err := textfile.Read(path)
		if err != nil {
			return nil, err
		}
		parsed, err := parse(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, parsed)
	}
	for _, data := range inline {
		if len(data) == 0 {
			continue
		}
		parsed, err := parse(textfile.Decode(data))
		if err != nil {
			return nil, fmt.Errorf("the inline data: %w", err)
		}
		all = append(all, parsed)
	}
	return all, nil
}
