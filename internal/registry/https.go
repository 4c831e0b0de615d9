package registry

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/revisor-k8s/revisor/internal/registry/index"
)

// get reads a file for a chart's repository, through the proxy, and with each of the repository's logins in turn.
func (c *Client) get(
	ctx context.Context, chart indexed, address string, header http.Header, read func(*http.Response) error,
) error {
	rules, err := c.mirrorRules(ctx)
	if err != nil {
		return err
	}
	if rule := rules.Mirrors.registryFor(strings.ToLower(chart.scope.Name())); rule != nil && rule.Blocked {
		return fmt.Errorf(`%s blocks %s; copy the chart with "revisor mirror", and use the oci:// repository that it names`,
			rule.Origin, rule.Prefix)
	}
	err = c.signIn(ctx, chart.scope, func(as login) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		request.Header = header
		client := http.Client{Transport: repositoryTransport{client: c, rules: rules, home: chart.base, as: as}}
		response, err := client.Do(request)
		if failed, ok := errors.AsType[*url.Error](err); ok {
			return failed.Err // The URL may be that of a redirect, with a token in it.
		} else if err != nil {
			return err
		}
		defer response.Body.Close()
		switch response.StatusCode {
		case http.StatusOK, http.StatusNotModified:
			return read(response)
		case http.StatusNotFound:
			return fmt.Errorf("%s has no file %s (404 Not Found); check the repository's address", request.URL.Host,
				request.URL.Path)
		}
		return &transport.Error{StatusCode: response.StatusCode}
	})
	if answered(err, http.StatusUnauthorized, http.StatusForbidden) {
		return fmt.Errorf("%w; for a chart's repository, a command also takes the login of helm repo add", err)
	}
	return err
}

// repositoryTransport sees each request, redirects included. It refuses what is not HTTPS, and gives the login only to
// the repository's own host and port.
type repositoryTransport struct {
	client *Client
	rules  Rules
	home   *url.URL
	as     login
}

func (t repositoryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	to := request.URL
	if to.Scheme != "https" {
		return nil, fmt.Errorf("it leads to %s://%s, and charts are read only over HTTPS; have its publisher mend that",
			to.Scheme, to.Host)
	}
	if address, err := netip.ParseAddr(to.Hostname()); err == nil && !t.mayReach(address.Unmap()) {
		return nil, fmt.Errorf("it leads to the private address %s; if that is its own storage, "+
			"pass --allow-private-addresses=%[1]s", address)
	}
	host := strings.TrimSuffix(strings.ToLower(to.Host), ":443")
	request = request.Clone(request.Context())
	request.Header.Del("Referer")
	if config := t.as.config; t.as != (login{}) && host == strings.TrimSuffix(strings.ToLower(t.home.Host), ":443") {
		basic := "Basic " + base64.StdEncoding.EncodeToString([]byte(config.Username+":"+config.Password))
		if config.RegistryToken != "" {
			basic = "Bearer " + config.RegistryToken
		}
		request.Header.Set("Authorization", basic)
	}
	authorities := t.rules.authoritiesOf(host)
	return transport.NewUserAgent(t.client.trusting(authorities), "revisor").RoundTrip(request)
}

// mayReach keeps a repository from sending the controller to what only the controller can reach.
func (t repositoryTransport) mayReach(address netip.Addr) bool {
	home := t.home.Hostname()
	return address.IsGlobalUnicast() && !address.IsPrivate() || address.String() == home ||
		address.IsLoopback() && home == "localhost" || t.client.options.PrivateAddresses.allow(address)
}

const (
	// indexReuse lets one reading serve the listing, the resolving and the pull that follow each other.
	indexReuse = 10 * time.Second
	// indexExpiry frees what no extension asks for any more.
	indexExpiry = 48 * time.Hour
)

// indexCache keeps each chart's part of its index, so that an index that has not changed is not sent again.
type indexCache struct {
	mutex  sync.Mutex
	charts map[string]cachedIndex
}

type cachedIndex struct {
	entries        []index.Entry
	etag, modified string
	read           time.Time
}

func (c *indexCache) get(chart indexed) cachedIndex {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.charts[chart.base.String()+chart.name]
}

func (c *indexCache) recent(chart indexed) []index.Entry {
	if cached := c.get(chart); time.Since(cached.read) < indexReuse {
		return cached.entries
	}
	return nil
}

func (c *indexCache) put(chart indexed, cached cachedIndex) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	maps.DeleteFunc(c.charts, func(_ string, old cachedIndex) bool { return time.Since(old.read) > indexExpiry })
	cached.read = time.Now()
	c.charts[chart.base.String()+chart.name] = cached
}

// readIndex returns a chart's entries, as the repository has them now.
func (c *Client) readIndex(ctx context.Context, chart indexed) ([]index.Entry, error) {
	address, cached, header := chart.base.String()+"index.yaml", c.indexes.get(chart), http.Header{}
	if cached.etag != "" {
		header.Set("If-None-Match", cached.etag)
	} else if cached.modified != "" {
		header.Set("If-Modified-Since", cached.modified)
	}
	err := c.get(ctx, chart, address, header, func(response *http.Response) (err error) {
		if response.StatusCode != http.StatusNotModified {
			cached = cachedIndex{etag: response.Header.Get("ETag"), modified: settledDate(response.Header)}
			cached.entries, err = index.Read(response.Body, chart.name)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", address, err)
	}
	c.indexes.put(chart, cached)
	return cached.entries, nil
}

// settledDate returns Last-Modified, unless the file could change again within that second.
func settledDate(header http.Header) string {
	modified, modifiedErr := http.ParseTime(header.Get("Last-Modified"))
	now, err := http.ParseTime(header.Get("Date"))
	if cmp.Or(modifiedErr, err) != nil || now.Sub(modified) <= time.Second {
		return ""
	}
	return header.Get("Last-Modified")
}
