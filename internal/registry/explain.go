package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/revisor-k8s/revisor/internal/registry/signature"
)

// An explainedError says what to do about its cause.
type explainedError struct {
	message string
	cause   error
}

func (e *explainedError) Error() string { return e.message }
func (e *explainedError) Unwrap() error { return e.cause }

// ErrUnusable marks an image that is past a limit or badly built. Pulling the same digest again cannot help.
var ErrUnusable = errors.New("unusable image")

func unusable(format string, args ...any) error {
	return &explainedError{fmt.Sprintf(format, args...), ErrUnusable}
}

// explain turns a registry's or the network's error into its cause and cure. Nil stays nil.
func explain(action string, ref name.Reference, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", action, ref, diagnosed(ref.Context().RegistryStr(), err))
}

func diagnose(registry string, err error) string {
	if errors.Is(err, ErrUnusable) || errors.Is(err, signature.ErrRefused) {
		return err.Error()
	}
	// The library joins the errors of its HTTPS and HTTP attempts, which leaves only their text to go by.
	text := err.Error()
	says := func(phrase string) bool { return strings.Contains(text, phrase) }
	if response, ok := errors.AsType[*transport.Error](err); ok && !says("x509: ") {
		return diagnoseResponse(registry, response)
	}
	if refused := refusedAddress.FindStringSubmatch(text); refused != nil {
		address := refused[1] + refused[2]
		return registry + " sends its clients on to the private address " + address + "; if that is its own storage or token service, pass --allow-private-addresses=" + address
	}
	switch {
	case says("Proxy Authentication Required"):
		return "the proxy wants other credentials (407); check its user name and password"
	case says("proxyconnect"):
		return "cannot connect to the proxy (" + innermost(text) + "); check the proxy settings, or add " + registry + " to NO_PROXY"
	case says("signed by unknown authority"):
		return "the certificate of " + registry + " is signed by an unknown authority; add that CA to the ClusterProxy's trustedCA or to --pull-cas-dir (for a command, to SSL_CERT_FILE)"
	case says("x509: "):
		return "the certificate of " + registry + " is not acceptable (" + innermost(text) + "); check the registry's name and certificate"
	case says("no such host"), says("server misbehaving"):
		return "the name " + registry + " does not resolve; check its spelling, DNS, and whether a proxy is needed"
	case says("connection refused"):
		return registry + " refused the connection; check that the registry is running, and its port"
	case says("HTTP response to HTTPS client") && !says("http://"), says("plain HTTP is allowed only"):
		return "no TLS connection to " + registry + " (" + text + "); plain HTTP is for a registry on loopback, or a mirror that is marked insecure"
	case errors.Is(err, context.DeadlineExceeded), says("timeout"), says("unreachable"), says("no route to host"):
		return registry + " does not answer (" + innermost(text) + "); check the network, and whether a proxy is needed"
	default:
		return text
	}
}

func diagnoseResponse(registry string, response *transport.Error) string {
	answer := fmt.Sprintf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))
	if len(response.Errors) > 0 {
		answer = fmt.Sprintf("%s: %.200s", response.Errors[0].Code, response.Errors[0].Message)
	}
	switch status := response.StatusCode; {
	case status == http.StatusNotFound:
		return "not found (" + answer + "); check the repository and the tag or digest, or push the image"
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return "access denied (" + answer + "); check that the repository exists, and give credentials for " + registry + " in --global-pull-secret (for a command, with docker login or podman login)"
	case status == http.StatusProxyAuthRequired:
		return "the proxy wants other credentials (407); check its user name and password"
	case status == http.StatusTooManyRequests:
		return registry + " is limiting requests (" + answer + "); wait, or give credentials or a mirror"
	case status >= http.StatusInternalServerError:
		return registry + " or a proxy before it is failing (" + answer + "); try again later"
	default:
		return registry + " answered " + answer
	}
}

// innermost is the last part of a chain of wrapped errors.
func innermost(text string) string {
	if i := strings.LastIndex(text, ": "); i >= 0 {
		return text[i+2:]
	}
	return text
}
