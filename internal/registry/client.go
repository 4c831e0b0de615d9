// Package registry pulls and pushes the OCI images that hold bundles and catalogs: credentials, CAs, mirrors and signatures.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/revisor-k8s/revisor/internal/registry/names"
)

// resolveTimeout leaves time to get past a few mirrors that hang.
const resolveTimeout = 5 * time.Minute

// ErrInvalidReference marks an image reference that no retry can pull.
var ErrInvalidReference = errors.New("invalid image reference")

// Options configure a Client. The zero value pulls anonymously, through the environment's proxy.
type Options struct {
	Transport http.RoundTripper
	// Trusting returns a transport like Transport that trusts these CAs too, in PEM.
	Trusting func(authorities string) http.RoundTripper
	Keychain Keychain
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

	mutex    sync.Mutex
	trusting map[string]trustingTransport // by registry
}

// NewClient returns a Client.
func NewClient(options Options) *Client {
	if options.Trusting == nil {
		options.Trusting = defaultTrusting
	}
	options.Keychain = cmp.Or[Keychain](options.Keychain, &Credentials{})
	options.Transport = newPatientTransport(cmp.Or(options.Transport, remote.DefaultTransport))
	return &Client{options: options, trusting: map[string]trustingTransport{}}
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

	rules, err := c.mirrorRules(ctx)
	if err != nil {
		return "", explain("resolving", parsed, err)
	}
	var digest v1.Hash
	err = c.locate(ctx, "resolving", parsed, rules, func(at name.Reference, options []remote.Option) (err error) {
		digest, err = digestOf(at, options)
		return err
	})
	if err != nil {
		return "", err
	}
	return parsed.Context().Digest(digest.String()).Name(), nil
}

func digestOf(ref name.Reference, options []remote.Option) (v1.Hash, error) {
	// HEAD does not count against pull quotas, but it is optional and its errors have no body.
	head, err := remote.Head(ref, options...)
	if err == nil {
		return head.Digest, nil
	}
	if _, unreachable := errors.AsType[net.Error](err); unreachable || errors.Is(err, errStalled) || isOverloaded(err) {
		return v1.Hash{}, err
	}
	descriptor, err := remote.Get(ref, options...)
	if err != nil {
		return v1.Hash{}, err
	}
	return descriptor.Digest, nil
}

func (c *Client) remoteOptions(ctx context.Context, at location, as login) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx),
		remote.WithTransport(c.transportTo(at)),
		remote.WithAuth(as.authenticator()),
		// One quick retry: callers report the failure and try again at their own pace.
		remote.WithRetryBackoff(remote.Backoff{Duration: 200 * time.Millisecond, Steps: 2}),
	}
}

func (c *Client) transportTo(at location) http.RoundTripper {
	next := c.transportTrusting(at.ref.Context().RegistryStr(), at.authorities)
	if !at.plainHTTP {
		next = privateNeedsTLS{next}
	}
	return transport.NewUserAgent(privateAddresses{c.options.PrivateAddresses, next}, "revisor")
}

func parseReference(ref string) (name.Reference, error) {
	parsed, err := names.ParseImage(ref)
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
