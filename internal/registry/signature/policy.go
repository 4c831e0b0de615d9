// Package signature decides whether an image's cosign signatures meet a policy. It talks to no registry and no
// service, and leaves all cryptography to sigstore-go.
package signature

import (
	"errors"
	"net"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/revisor-k8s/revisor/internal/registry/names"
)

// A Policy says what is required of the images in each scope: an image by digest, a repository, a namespace, a host,
// "*.domain", or "" for all else.
type Policy map[string][]Requirement

// Require adds requirements for a scope. With none, it exempts the scope from wider ones.
func (p Policy) Require(scope string, requirements ...Requirement) {
	scope = canonical(scope)
	p[scope] = append(p[scope], requirements...)
}

// For returns the requirements of the most specific scope that holds the image.
func (p Policy) For(image name.Digest) []Requirement {
	for _, scope := range scopesOf(image) {
		if requirements, found := p[scope]; found {
			return requirements
		}
	}
	return p[""]
}

// AsksAnything reports whether any scope has a requirement.
func (p Policy) AsksAnything() bool {
	for _, requirements := range p {
		if len(requirements) > 0 {
			return true
		}
	}
	return false
}

// scopesOf lists the scopes that hold an image, narrowest first.
func scopesOf(image name.Digest) []string {
	scope := canonical(image.Context().Name())
	scopes := []string{scope + "@" + image.DigestStr(), scope}
	for strings.Contains(scope, "/") {
		scope = scope[:strings.LastIndex(scope, "/")]
		scopes = append(scopes, scope)
	}
	if host, _, err := net.SplitHostPort(scope); err == nil {
		scope = host
	}
	for _, domain, found := strings.Cut(scope, "."); found; _, domain, found = strings.Cut(domain, ".") {
		scopes = append(scopes, "*."+domain)
	}
	return scopes
}

// canonical gives each name one spelling, so that another cannot slip past its scope.
func canonical(image string) string {
	host, _, _ := strings.Cut(image, "/")
	rest := image[len(host):]
	host = strings.TrimSuffix(strings.ToLower(host), ":443")
	if host == name.DefaultRegistry {
		host = "docker.io"
	}
	return host + rest
}

// CutTag returns a scope without its tag, and whether it had one.
func CutTag(scope string) (string, bool) {
	slash, colon := strings.LastIndex(scope, "/"), strings.LastIndex(scope, ":")
	if slash < 0 || colon < slash || strings.Contains(scope, "@") {
		return scope, false
	}
	return scope[:colon], true
}

// checkScope refuses a scope that could never apply, which would leave its images to a wider and laxer one.
func checkScope(scope string) error {
	// A scope must begin the name of some image, as that is written in full.
	repository, _, pinned := strings.Cut(scope, "@")
	example := repository + "/image" + scope[len(repository):]
	host, _, hasPath := strings.Cut(repository, "/")
	parsed, err := names.ParseImage(example)
	begins := err == nil && canonical(parsed.Context().RegistryStr()) == canonical(host) && (hasPath || !pinned)
	if !begins && !names.IsWildcard(scope) {
		return errors.New(`it is not a scope such as "registry.example.com", "registry.example.com/team" or "*.example.com"`)
	}
	return nil
}
