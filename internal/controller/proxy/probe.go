package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/revisor-k8s/revisor/internal/controller/queue"
	"github.com/revisor-k8s/revisor/internal/proxy"
)

const probeAttempts = 3

type probeTiming struct{ timeout, pause time.Duration }

var defaultProbeTiming = probeTiming{timeout: 5 * time.Second, pause: time.Second}

// prober probes one candidate in the background until it passes.
type prober struct {
	lifetime  context.Context //nolint:containedctx // A probe outlives the pass that starts it.
	changed   func()
	settings  proxy.Settings
	endpoints []string
	job       *queue.Job[[]string]
}

// verdictOn returns what probe last gave for these settings, or nil before that. It abandons the probe of any others.
func (p *prober) verdictOn(settings proxy.Settings, endpoints []string) *queue.Answer[[]string] {
	if p.settings != settings || !slices.Equal(p.endpoints, endpoints) {
		p.stop()
	}
	if !settings.HasProxy() {
		return &queue.Answer[[]string]{}
	}
	p.settings, p.endpoints = settings, endpoints
	if p.job == nil {
		p.job = queue.Start(p.lifetime, 0, p.changed, func(ctx context.Context) ([]string, error) {
			return probe(ctx, settings, endpoints, defaultProbeTiming)
		})
	}
	return p.job.Latest()
}

func (p *prober) stop() {
	if p.job != nil {
		p.job.Stop()
		p.job = nil
	}
}

// probe gets every endpoint as an operator would with these settings, and connects to each proxy that
// no endpoint goes through. It returns the spec fields of those proxies, whose credentials nothing has tried.
func probe(
	ctx context.Context, settings proxy.Settings, endpoints []string, timing probeTiming,
) (unverified []string, err error) {
	transport := settings.NewTransport(nil)
	transport.DisableKeepAlives = true

	var group sync.WaitGroup
	faults := make([]error, len(endpoints)+2) // They are told in the order of the spec.
	start := func(slot int, field, action string, check func(context.Context) error) {
		group.Go(func() { faults[slot] = inField(field, explain(action, timing.attempt(ctx, check), timing)) })
	}
	exercised := map[string]bool{}
	for index, endpoint := range endpoints {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint, nil)
		if err != nil {
			faults[index] = inField(endpointField(index), checkEndpoint(endpoint))
			continue
		}
		route := "directly"
		if via, _ := transport.Proxy(request); via != nil {
			exercised[via.String()] = true
			route = "through " + proxy.Redact(via.String())
		}
		start(index, endpointField(index), "GET "+proxy.Redact(endpoint)+" "+route, func(ctx context.Context) error {
			return get(transport, request.WithContext(ctx))
		})
	}
	for index, address := range []string{settings.HTTPProxy, settings.HTTPSProxy} {
		parsed, err := url.Parse(address)
		if address == "" || err != nil || exercised[parsed.String()] {
			continue
		}
		field := []string{"httpProxy", "httpsProxy"}[index]
		unverified = append(unverified, "spec."+field)
		start(len(endpoints)+index, field, "connecting to "+proxy.Redact(address), func(ctx context.Context) error {
			return connect(ctx, parsed, transport.TLSClientConfig.RootCAs)
		})
	}
	group.Wait()
	return unverified, errors.Join(faults...)
}

func (t probeTiming) attempt(ctx context.Context, run func(context.Context) error) error {
	backoff := wait.Backoff{Steps: probeAttempts, Duration: t.pause}
	return retry.OnError(backoff, func(error) bool { return ctx.Err() == nil }, func() error {
		limited, cancel := context.WithTimeout(ctx, t.timeout)
		defer cancel()
		return run(limited)
	})
}

// get follows no redirect: an answer is all that is asked for.
func get(transport *http.Transport, request *http.Request) error {
	if user := request.URL.User; user != nil {
		request = request.Clone(request.Context())
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if code := response.StatusCode; code >= http.StatusBadRequest {
		return &proxy.StatusError{Code: code}
	}
	return nil
}

func connect(ctx context.Context, address *url.URL, roots *x509.CertPool) error {
	dial, port := new(net.Dialer).DialContext, "80"
	if address.Scheme == "https" {
		dial, port = (&tls.Dialer{Config: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}}).DialContext, "443"
	}
	connection, err := dial(ctx, "tcp", net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port)))
	if err == nil {
		_ = connection.Close()
	}
	return err
}

// explain adds the cure, and leaves out what differs between tries, such as the local port,
// so that a retry with the same result writes no status.
func explain(action string, err error, timing probeTiming) error {
	if err == nil {
		return nil
	}
	if status, ok := errors.AsType[*proxy.StatusError](err); ok && status.Code == http.StatusProxyAuthRequired {
		return fmt.Errorf("%s: %w; check the username and password in the Secret that spec.credentialsSecretRef names",
			action, err)
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("%s: %w; add its CA to the ConfigMap that spec.trustedCA names", action, err)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fmt.Errorf("%s: the certificate %q has expired or is not yet valid", action, invalid.Cert.Subject)
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("%s: cannot resolve %s", action, lookup.Name)
	}
	if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() {
		return fmt.Errorf("%s: no answer in %s", action, timing.timeout)
	}
	for {
		operation, ok := errors.AsType[*net.OpError](err)
		if !ok {
			return fmt.Errorf("%s: %w", action, err)
		}
		err = operation.Err
	}
}
