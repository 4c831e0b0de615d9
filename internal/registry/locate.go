package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// location is a place where an image may be.
type location struct {
	ref name.Reference
	// plainHTTP is the administrator's leave to do without TLS.
	plainHTTP bool
}

// locate calls try for each of an image's mirrors and then its origin, until one succeeds. If none does, the error says why for each.
func (c *Client) locate(ctx context.Context, action string, ref name.Reference, try func(name.Reference, []remote.Option) error) error {
	// A broken file fails the pull. Going to the origin instead could be the very thing that it forbids.
	conf, err := readMirrors(c.options.RegistriesConf)
	if err != nil {
		return explain(action, ref, err)
	}
	locations, err := conf.locations(ref)
	if err != nil {
		return explain(action, ref, err)
	}
	var reasons []string
	var causes []error
	for _, at := range locations {
		options := c.remoteOptions(ctx)
		if at.plainHTTP {
			options = append(options, remote.WithTransport(transport.NewUserAgent(c.options.Transport, "revisor")))
		}
		err := try(at.ref, options)
		if err == nil {
			return nil
		}
		reason := c.diagnoseAt(ctx, at.ref.Context(), err)
		if at.ref.Context().Name() != ref.Context().Name() {
			reason = fmt.Sprintf("mirror %s: %s", at.ref.Context(), reason)
		}
		reasons, causes = append(reasons, reason), append(causes, err)
	}
	return &explainedError{fmt.Sprintf("%s %s: %s", action, ref, strings.Join(reasons, ". Then: ")), errors.Join(causes...)}
}

// diagnoseAt tells a wrong password from a missing one, which a registry's answer does not.
func (c *Client) diagnoseAt(ctx context.Context, repository name.Repository, err error) string {
	registry := repository.RegistryStr()
	general := diagnose(registry, err)
	answer, ok := errors.AsType[*transport.Error](err)
	if !ok || answer.StatusCode != http.StatusUnauthorized && answer.StatusCode != http.StatusForbidden {
		return general
	}
	authenticator, err := authn.Resolve(ctx, c.options.Keychain, repository)
	if err != nil || authenticator == authn.Anonymous {
		return general
	}
	origin := "docker login"
	switch used := authenticator.(type) {
	case noLogin:
		return strings.Join(slices.Concat([]string{general}, used.faults), "; ")
	case login:
		origin = "Secret " + used.secret
	}
	if answer.StatusCode == http.StatusForbidden {
		return fmt.Sprintf("%s denies the credentials from %s access to %s (403 Forbidden); check the password, the account's rights and the repository's name", registry, origin, repository.RepositoryStr())
	}
	return fmt.Sprintf("%s rejected the credentials from %s (401 Unauthorized): wrong user name or password, or no access to %s", registry, origin, repository.RepositoryStr())
}
