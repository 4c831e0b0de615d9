package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"

	"github.com/revisor-k8s/revisor/internal/registry/textfile"
)

// A Keychain returns credentials, among which are those that it has for a repository.
type Keychain func(context.Context, name.Repository) (Credentials, error)

// login is an entry of a pull secret or of a file like one. The zero value is anonymous.
type login struct {
	pattern string
	config  authn.AuthConfig
	origin  string
}

// Resolve implements authn.Keychain.
func (l login) Resolve(authn.Resource) (authn.Authenticator, error) {
	if l == (login{}) {
		return authn.Anonymous, nil
	}
	return authn.FromConfig(l.config), nil
}

// Credentials are the logins of some pull secrets. The zero value is empty.
type Credentials struct {
	logins []login
	// faults are the sources that could not be used. They are told only when a registry asks for a missing login.
	faults []string
}

type authFile struct {
	Auths map[string]json.RawMessage `json:"auths"`
}

// Add takes in a pull secret. Where two have the same entry, the later is tried first.
func (c *Credentials) Add(secret *corev1.Secret) {
	origin := "Secret " + secret.Namespace + "/" + secret.Name
	var file authFile
	var err error
	if data, found := secret.Data[corev1.DockerConfigJsonKey]; found {
		err = json.Unmarshal(textfile.Decode(data), &file)
	} else {
		err = json.Unmarshal(textfile.Decode(secret.Data[corev1.DockerConfigKey]), &file.Auths)
	}
	// Decoding errors quote their input, which here is a password.
	if err != nil || len(file.Auths) == 0 {
		c.AddFault(fmt.Sprintf(`%s has no key %s with JSON of the form {"auths": {…}}`, origin, corev1.DockerConfigJsonKey))
		return
	}
	c.add(origin, file)
}

func (c *Credentials) add(origin string, file authFile) {
	for _, key := range slices.Sorted(maps.Keys(file.Auths)) {
		entry := login{pattern: loginPattern(key), origin: origin}
		if json.Unmarshal(file.Auths[key], &entry.config) != nil {
			c.AddFault(fmt.Sprintf(`%s: the entry for %s needs "username" and "password", or "auth" with the base64 of username:password`, origin, entry.pattern))
		} else if entry.config != (authn.AuthConfig{}) {
			c.logins = append(c.logins, entry)
		}
	}
}

// AddFault records why a pull secret is missing.
func (c *Credentials) AddFault(fault string) { c.faults = append(c.faults, fault) }

// matching returns each login for a repository once, in the kubelet's order: longer paths before shorter, and names
// before wildcards.
func (c *Credentials) matching(repository name.Repository) (found []login) {
	sorted := slices.Clone(c.logins)
	slices.SortStableFunc(sorted, func(a, b login) int { return strings.Compare(a.pattern, b.pattern) })
	seen := map[authn.AuthConfig]bool{}
	for _, entry := range slices.Backward(sorted) {
		key := entry.config
		key.Auth = "" // It only restates the name and the password.
		if !seen[key] && matchLogin(entry.pattern, CanonicalName(repository.Name())) {
			seen[key] = true
			found = append(found, entry)
		}
	}
	return found
}

// loginPattern reads the many spellings of a key in "auths", such as "https://index.docker.io/v1/".
func loginPattern(key string) string {
	key = strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://")
	host, rest, _ := strings.Cut(strings.TrimRight(key, "/"), "/")
	if version, after, _ := strings.Cut(rest, "/"); version == "v1" || version == "v2" {
		rest = after
	}
	return CanonicalName(strings.TrimSuffix(host+"/"+rest, "/"))
}

// matchLogin is the kubelet's rule: the same port, a glob for each label of the host, and a path that starts the
// repository's.
func matchLogin(pattern, repository string) bool {
	split := func(text string) (labels []string, port, rest string) {
		host, rest, _ := strings.Cut(text, "/")
		if bare, number, err := net.SplitHostPort(host); err == nil {
			host, port = bare, number
		}
		return strings.Split(host, "."), port, rest
	}
	globs, wantPort, prefix := split(pattern)
	labels, port, rest := split(repository)
	return port == wantPort && strings.HasPrefix(rest, prefix) &&
		slices.EqualFunc(globs, labels, func(glob, label string) bool {
			matched, _ := path.Match(glob, label)
			return matched || glob == label
		})
}
