package registry

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"
)

// Credentials is a keychain made of pull secrets. The zero value is empty.
type Credentials struct {
	logins []login
	// faults are the secrets that could not be used. They are told only when a registry asks for a login that none has.
	faults []string
}

// login is an entry of a pull secret.
type login struct {
	prefix string
	config authn.AuthConfig
	secret string
}

func (l login) Authorization() (*authn.AuthConfig, error) { return &l.config, nil }

// noLogin is anonymous access, with the reasons why there may be nothing better.
type noLogin struct{ faults []string }

func (noLogin) Authorization() (*authn.AuthConfig, error) { return &authn.AuthConfig{}, nil }

// Add takes in a pull secret. Where two name the same registry, the later wins.
func (c *Credentials) Add(secret *corev1.Secret) {
	name := secret.Namespace + "/" + secret.Name
	var file struct {
		Auths map[string]json.RawMessage `json:"auths"`
	}
	var err error
	if data, found := secret.Data[corev1.DockerConfigJsonKey]; found {
		err = json.Unmarshal(data, &file)
	} else {
		err = json.Unmarshal(secret.Data[corev1.DockerConfigKey], &file.Auths)
	}
	// Decoding errors quote their input, which here is a password.
	if err != nil || len(file.Auths) == 0 {
		c.AddFault(fmt.Sprintf(`Secret %s has no key %s with JSON of the form {"auths": {…}}`, name, corev1.DockerConfigJsonKey))
		return
	}
	for _, registry := range slices.Sorted(maps.Keys(file.Auths)) {
		entry := login{prefix: loginPrefix(registry), secret: name}
		if json.Unmarshal(file.Auths[registry], &entry.config) != nil {
			c.AddFault(fmt.Sprintf(`Secret %s: the entry for %s needs "username" and "password", or "auth" with the base64 of username:password`, name, entry.prefix))
		} else if entry.config != (authn.AuthConfig{}) {
			c.logins = append(c.logins, entry)
		}
	}
}

// AddFault records why a pull secret is missing.
func (c *Credentials) AddFault(fault string) { c.faults = append(c.faults, fault) }

// loginPrefix reads the many spellings of a key in "auths", such as "https://index.docker.io/v1/".
func loginPrefix(key string) string {
	key = strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://")
	host, path, _ := strings.Cut(strings.TrimRight(key, "/"), "/")
	if path == "" || path == "v1" || path == "v2" {
		return canonicalName(host)
	}
	return canonicalName(host + "/" + path)
}

// Resolve returns the login with the longest prefix that matches the repository.
func (c *Credentials) Resolve(repository authn.Resource) (authn.Authenticator, error) {
	var best *login
	for i := range c.logins {
		entry := &c.logins[i]
		if matchPrefix(entry.prefix, canonicalName(repository.String())) > 0 && (best == nil || len(entry.prefix) >= len(best.prefix)) {
			best = entry
		}
	}
	if best == nil {
		return noLogin{c.faults}, nil
	}
	return *best, nil
}
