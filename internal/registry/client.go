// Package registry pulls and pushes the OCI images that hold bundles and catalogs: credentials, CAs, mirrors and
// signatures.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/internal/registry/names"
)

// resolveTimeout leaves time to get past a few mirrors that hang.
const resolveTimeout = 5 * time.Minute

// ErrInvalidReference marks an image reference that no retry can pull.
var ErrInvalidReference = errors.New("invalid image reference")

// Options configure a Client. The zero value pulls anonymously, through the environment's proxy.
type Options struct {
	// Transport returns a transport that also trusts these CAs, which are in PEM and may be none.
	Transport func(authorities string) http.RoundTripper
	Keychain  Keychain
	// RegistriesConf is the path of a file that names mirrors. It is read at each pull.
	RegistriesConf string
	// SignaturePolicy is the path of a policy.json. It is read at each pull.
	SignaturePolicy string
	// ClusterRules, if set, gives the rules that apply beside those of the files.
	ClusterRules func(context.Context) (Rules, error)
	// PrivateAddresses are those that a registry may send the client on to.
	PrivateAddresses Networks
}

// A Client talks to registries. It is safe for concurrent use.
type Client struct {
	options Options

	mutex sync.Mutex
	// transports are kept by the CAs that they trust, so that one registry's CA vouches for no other registry.
	transports map[string]http.RoundTripper
	indexes    indexCache
}

// NewClient returns a Client.
func NewClient(options Options) *Client {
	if options.Transport == nil {
		options.Transport = environmentTransport
	}
	if options.Keychain == nil {
		options.Keychain = func(context.Context, name.Repository) (Credentials, error) { return Credentials{}, nil }
	}
	return &Client{
		options: options, transports: map[string]http.RoundTripper{}, indexes: indexCache{charts: map[string]cachedIndex{}},
	}
}

func environmentTransport(authorities string) http.RoundTripper {
	transport := proxy.Settings{}.NewTransport([]byte(authorities))
	transport.Proxy = http.ProxyFromEnvironment
	return transport
}

// Resolve returns ref as "repository@sha256:...". A digest reference costs no request.
func (c *Client) Resolve(ctx context.Context, ref string) (string, error) {
	if isIndexed(ref) {
		return c.resolveIndexed(ctx, ref)
	}
	parsed, err := parseReference(ref)
	if err != nil {
		return "", err
	}
	if digest, pinned := parsed.(name.Digest); pinned {
		return digest.Name(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()

	rules, err := c.mirrorRules(ctx)
	if err != nil {
		return "", explain("resolving", parsed, err)
	}
	var digest v1.Hash
	err = c.locate(ctx, "resolving", parsed, rules, func(from *Repository, at name.Reference) (err error) {
		digest, err = from.digestOf(ctx, at)
		return err
	})
	if err != nil {
		return "", err
	}
	return parsed.Context().Digest(digest.String()).Name(), nil
}

// trusting returns the one transport that also trusts these CAs.
func (c *Client) trusting(authorities string) http.RoundTripper {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	next, exists := c.transports[authorities]
	if !exists {
		next = newPatientTransport(c.options.Transport(authorities))
		c.transports[authorities] = next
	}
	return next
}

func (c *Client) transportTo(at location, authorities string) http.RoundTripper {
	next := c.trusting(authorities)
	if !at.plainHTTP {
		next = privateNeedsTLS{next}
	}
	return transport.NewUserAgent(privateAddresses{c.options.PrivateAddresses, next}, "revisor")
}

func parseReference(ref string, options ...name.Option) (name.Reference, error) {
	parsed, err := names.ParseImage(ref, options...)
	if err != nil {
		if _, afterScheme, found := strings.Cut(ref, "://"); found {
			ref = "…://" + afterScheme[strings.LastIndex(afterScheme, "@")+1:] // a URL may hold a password
		}
		return nil, fmt.Errorf("%w %q; %w", ErrInvalidReference, ref, err)
	}
	if address, err := netip.ParseAddrPort(parsed.Context().RegistryStr()); err == nil && address.Addr().IsLoopback() {
		return names.ParseImage(ref, name.Insecure)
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
