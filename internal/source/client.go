// Package source pulls and pushes the OCI images that hold bundles and catalogs.
package source

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const resolveTimeout = time.Minute

// ErrInvalidReference marks an image reference that no retry can pull.
var ErrInvalidReference = errors.New("invalid image reference")

// Options configure a Client. The zero value pulls anonymously, through the environment's proxy.
type Options struct {
	Transport http.RoundTripper
	Keychain  authn.Keychain
}

// A Client talks to registries. It is safe for concurrent use.
type Client struct {
	options Options
}

// NewClient returns a Client.
func NewClient(options Options) *Client {
	if options.Transport == nil {
		options.Transport = remote.DefaultTransport
	}
	if options.Keychain == nil {
		options.Keychain = authn.NewMultiKeychain()
	}
	return &Client{options: options}
}

// Resolve returns ref as "repository@sha256:...". A digest reference costs no request.
func (c *Client) Resolve(ctx context.Context, ref string) (string, error) {
	parsed, err := parseReference(ref)
	if err != nil {
		return "", err
	}
	if digest, pinned := parsed.(name.Digest); pinned {
		return digest.Name(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()

	// HEAD does not count against pull quotas, but it is optional and its errors have no body.
	head, err := remote.Head(parsed, c.remoteOptions(ctx)...)
	if err == nil {
		return parsed.Context().Digest(head.Digest.String()).Name(), nil
	}
	if _, unreachable := errors.AsType[net.Error](err); unreachable {
		return "", explain("resolving", parsed, err)
	}
	descriptor, err := remote.Get(parsed, c.remoteOptions(ctx)...)
	if err != nil {
		return "", explain("resolving", parsed, err)
	}
	return parsed.Context().Digest(descriptor.Digest.String()).Name(), nil
}

func (c *Client) remoteOptions(ctx context.Context) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx),
		remote.WithTransport(transport.NewUserAgent(privateNeedsTLS{c.options.Transport}, "revisor")),
		remote.WithAuthFromKeychain(c.options.Keychain),
		// One quick retry: callers report the failure and try again at their own pace.
		remote.WithRetryBackoff(remote.Backoff{Duration: 200 * time.Millisecond, Steps: 2}),
	}
}

func parseReference(ref string) (name.Reference, error) {
	parsed, err := name.ParseReference(ref)
	if err != nil || strings.Contains(ref, "://") {
		if _, afterScheme, found := strings.Cut(ref, "://"); found {
			ref = "…://" + afterScheme[strings.LastIndex(afterScheme, "@")+1:] // a URL may hold a password
		}
		return nil, fmt.Errorf("%w %q; write registry/repository:tag or registry/repository@sha256:digest, in lower case and without a scheme", ErrInvalidReference, ref)
	}
	if address, err := netip.ParseAddrPort(parsed.Context().RegistryStr()); err == nil && address.Addr().IsLoopback() {
		return name.ParseReference(ref, name.Insecure)
	}
	return parsed, nil
}

// privateNeedsTLS stops the registry library from falling back to plain HTTP, with
// credentials, on private networks. Only loopback registries may do without TLS.
type privateNeedsTLS struct{ next http.RoundTripper }

func (t privateNeedsTLS) RoundTrip(request *http.Request) (*http.Response, error) {
	address, err := netip.ParseAddr(request.URL.Hostname())
	if redirected := request.Response != nil; err == nil && address.IsPrivate() && request.URL.Scheme == "http" && !redirected {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, errors.New("plain HTTP is allowed only on loopback")
	}
	return t.next.RoundTrip(request)
}
