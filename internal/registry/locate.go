package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// location is a place where an image may be.
type location struct {
	ref name.Reference
	// plainHTTP is the administrator's leave to do without TLS.
	plainHTTP bool
	// authorities are the CAs that are trusted for this registry alone, in PEM.
	authorities string
}

// locate calls try for each of an image's mirrors and then its origin, until one succeeds. If none does, the error says why for each.
func (c *Client) locate(ctx context.Context, action string, ref name.Reference, rules Rules, try func(name.Reference, []remote.Option) error) error {
	locations, err := rules.Mirrors.locations(ref)
	if err != nil {
		return explain(action, ref, err)
	}
	var reasons []string
	var causes []error
	for _, at := range locations {
		at.authorities = rules.Authorities[CanonicalName(at.ref.Context().RegistryStr())]
		err := c.signIn(ctx, at, func(as login) error { return try(at.ref, c.remoteOptions(ctx, at, as)) })
		if err == nil {
			return nil
		}
		reason := err.Error()
		if at.ref.Context().Name() != ref.Context().Name() {
			reason = fmt.Sprintf("mirror %s: %s", at.ref.Context(), reason)
		}
		reasons, causes = append(reasons, reason), append(causes, err)
	}
	return &explainedError{fmt.Sprintf("%s %s: %s", action, ref, strings.Join(reasons, ". Then: ")), errors.Join(causes...)}
}

// signIn calls try with each login for a place until the registry accepts one, as the kubelet does.
// Its error tells a wrong password from a missing one, which a registry's answer does not.
func (c *Client) signIn(ctx context.Context, at location, try func(login) error) error {
	repository := at.ref.Context()
	registry := repository.RegistryStr()
	logins, err := c.options.Keychain.Logins(ctx, repository)
	if err != nil {
		return err
	}
	if len(logins.matching) == 0 {
		if err = try(login{}); answered(err, http.StatusUnauthorized, http.StatusForbidden) {
			return diagnosed(registry, err, logins.faults...)
		}
		return diagnosed(registry, err)
	}
	var origins []string
	var notFound error
	for _, as := range logins.matching {
		switch err = try(as); {
		case answered(err, http.StatusNotFound): // Some registries hide what an account may not see.
			notFound = err
		case !answered(err, http.StatusUnauthorized, http.StatusForbidden):
			return diagnosed(registry, err)
		case !slices.Contains(origins, as.origin):
			origins = append(origins, as.origin)
		}
	}
	from := strings.Join(origins, " and ")
	switch {
	case notFound != nil:
		return diagnosed(registry, notFound)
	case answered(err, http.StatusForbidden):
		return &explainedError{fmt.Sprintf("%s denies the credentials from %s access to %s (403 Forbidden); check the password, the account's rights and the repository's name", registry, from, repository.RepositoryStr()), err}
	}
	return &explainedError{fmt.Sprintf("%s rejected the credentials from %s (401 Unauthorized): wrong user name or password, or no access to %s", registry, from, repository.RepositoryStr()), err}
}

func diagnosed(registry string, err error, hints ...string) error {
	if err == nil {
		return nil
	}
	return &explainedError{strings.Join(append([]string{diagnose(registry, err)}, hints...), "; "), err}
}

// answered reports whether err is a registry's answer with one of these statuses.
func answered(err error, statuses ...int) bool {
	answer, ok := errors.AsType[*transport.Error](err)
	return ok && slices.Contains(statuses, answer.StatusCode)
}
