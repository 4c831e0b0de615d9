package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// An attempt is work on an image in one repository, where the image has the name at.
type attempt func(repository *Repository, at name.Reference) error

// locate tries each of an image's mirrors and then its origin, until one succeeds. If none does, the error says why
// for each.
func (c *Client) locate(ctx context.Context, action string, ref name.Reference, rules Rules, try attempt) error {
	locations, err := rules.Mirrors.locations(ref)
	if err != nil {
		return explain(action, ref, err)
	}
	var reasons []string
	var causes []error
	for _, at := range locations {
		err := c.open(ctx, at, rules, try)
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

// open makes an attempt at one location.
func (c *Client) open(ctx context.Context, at location, rules Rules, try attempt) error {
	transport := c.transportTo(at, rules.authoritiesFor(at.ref))
	return c.signIn(ctx, at.ref.Context(), func(as login) error {
		repository, err := newRepository(ctx, at.ref.Context(), as, transport)
		if err != nil {
			return err
		}
		return try(repository, at.ref)
	})
}

// signIn calls try with each login for a repository until the registry accepts one, as the kubelet does.
// Its error tells a wrong password from a missing one, which a registry's answer does not.
func (c *Client) signIn(ctx context.Context, repository name.Repository, try func(login) error) error {
	registry := repository.RegistryStr()
	credentials, err := c.options.Keychain(ctx, repository)
	if err != nil {
		return err
	}
	logins := credentials.matching(repository)
	if len(logins) == 0 {
		err = try(login{})
		if answered(err, http.StatusUnauthorized, http.StatusForbidden) {
			return diagnosed(registry, err, credentials.faults...)
		}
		return diagnosed(registry, err)
	}
	var origins []string
	var notFound error
	for _, as := range logins {
		err = try(as)
		switch {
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
		return &explainedError{
			fmt.Sprintf("%s denies the credentials from %s access to %s (403 Forbidden); check the password, the account's rights and the repository's name", registry, from, repository.RepositoryStr()),
			err,
		}
	}
	return &explainedError{
		fmt.Sprintf("%s rejected the credentials from %s (401 Unauthorized): wrong user name or password, or no access to %s", registry, from, repository.RepositoryStr()),
		err,
	}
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
