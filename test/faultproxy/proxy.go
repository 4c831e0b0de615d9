// Package faultproxy stands between a client and the local cluster's API server, on loopback, and makes requests go wrong.
package faultproxy

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"
)

// Mark is in the message of each reply that the proxy makes up.
const Mark = "injected fault"

// Request is what a Rule decides on.
type Request struct {
	Verb     string
	Group    string
	Resource string // plural; empty for discovery
	Name     string
	DryRun   bool
}

// Writes reports whether the request changes something that matters, which an Event or a Lease does not.
func (r Request) Writes() bool {
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb) &&
		!r.DryRun && !strings.HasSuffix(r.Resource, "reviews") && r.Resource != "events" && r.Resource != "leases"
}

// Fault is what becomes of a request. Its zero value lets it through.
type Fault struct {
	// Hold, if set, keeps the request waiting until it is closed.
	Hold <-chan struct{}
	// Status, if set, is the reply in place of the API server's.
	Status int
	// Drop ends the request without a reply.
	Drop bool
	// Lands has the API server carry out a request that gets Status or Drop. If the server refuses it, there is no fault.
	Lands bool
	// Then, if set, is called before such a request ends.
	Then func()
}

// A Rule picks the Fault for each request. Calls do not overlap.
type Rule func(Request) Fault

// Proxy serves TLS and passes on its client's credentials. It has none of its own.
type Proxy struct {
	server  *httptest.Server
	forward *httputil.ReverseProxy
	watches atomic.Int64
	lag     atomic.Pointer[lag]

	mu   sync.Mutex
	rule Rule
}

// Start returns a proxy for the API server of upstream that lets everything through.
func Start(upstream *rest.Config) (*Proxy, error) {
	target, err := url.Parse(upstream.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(upstream))
	if err != nil {
		return nil, err
	}
	silent := log.New(io.Discard, "", 0)
	p := &Proxy{forward: &httputil.ReverseProxy{
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(target) },
		Transport: transport, FlushInterval: -1, ErrorLog: silent,
	}}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, silent
	p.server.StartTLS()
	return p, nil
}

// Config returns config with the proxy in place of the API server.
func (p *Proxy) Config(config *rest.Config) *rest.Config {
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	return &rest.Config{Host: p.server.URL, BearerToken: config.BearerToken, TLSClientConfig: rest.TLSClientConfig{CAData: authority}}
}

// Set replaces the rule. nil lets everything through.
func (p *Proxy) Set(rule Rule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

// DelayWatches holds back each event about a resource, or about any if that is empty, so that
// the client's caches fall behind its own writes. It replaces the last delay, and releases what that held.
func (p *Proxy) DelayWatches(resource string, delay time.Duration) {
	if old := p.lag.Swap(&lag{resource, delay, make(chan struct{})}); old != nil {
		close(old.over)
	}
}

// Watches counts the watches that are open.
func (p *Proxy) Watches() int64 { return p.watches.Load() }

// Disconnect closes every connection, and so ends the watches.
func (p *Proxy) Disconnect() { p.server.CloseClientConnections() }

// Close stops the proxy.
func (p *Proxy) Close() {
	p.DelayWatches("", 0)
	p.Disconnect()
	p.server.Close()
}

var requestParser = apirequest.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func (p *Proxy) serve(writer http.ResponseWriter, request *http.Request) {
	info, err := requestParser.NewRequestInfo(request)
	if err != nil {
		http.Error(writer, err.Error(), http.StatusBadRequest)
		return
	}
	fault := p.decide(Request{Verb: info.Verb, Group: info.APIGroup, Resource: info.Resource, Name: info.Name, DryRun: request.URL.Query().Has("dryRun")})
	if fault.Hold != nil {
		select {
		case <-fault.Hold:
		case <-request.Context().Done():
			return
		}
	}
	if fault.Status == 0 && !fault.Drop {
		if info.Verb == "watch" {
			p.watches.Add(1)
			defer p.watches.Add(-1)
			writer = laggard{writer, info.Resource, &p.lag}
		}
		p.forward.ServeHTTP(writer, request)
		return
	}
	if fault.Lands {
		reply := httptest.NewRecorder()
		if p.forward.ServeHTTP(reply, request); reply.Code >= http.StatusBadRequest {
			maps.Copy(writer.Header(), reply.Header())
			writer.WriteHeader(reply.Code)
			_, _ = reply.Body.WriteTo(writer) // The client may have gone.
			return
		}
	}
	if fault.Then != nil {
		fault.Then()
	}
	if fault.Drop {
		panic(http.ErrAbortHandler)
	}
	refuse(writer, fault.Status, info)
}

func (p *Proxy) decide(request Request) Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rule == nil {
		return Fault{}
	}
	return p.rule(request)
}

// refuse answers as the API server would. It leaves out Retry-After, on which client-go would hide the error from its caller.
func refuse(writer http.ResponseWriter, code int, info *apirequest.RequestInfo) {
	resource := schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}
	status := apierrors.NewGenericServerResponse(code, info.Verb, resource, info.Name, "", 0, false).Status()
	status.Message += ": " + Mark
	if code == http.StatusConflict {
		status = apierrors.NewConflict(resource, info.Name, errors.New(Mark)).Status()
	}
	status.APIVersion, status.Kind = "v1", "Status"
	writer.Header().Set("Content-Type", "application/json")
	writer.WriteHeader(code)
	_ = json.NewEncoder(writer).Encode(status) // The client may have gone.
}

type lag struct {
	resource string
	delay    time.Duration
	over     chan struct{}
}

type laggard struct {
	http.ResponseWriter
	resource string
	lag      *atomic.Pointer[lag]
}

func (l laggard) Write(data []byte) (int, error) {
	if current := l.lag.Load(); current != nil && (current.resource == "" || current.resource == l.resource) {
		select {
		case <-time.After(current.delay):
		case <-current.over:
		}
	}
	return l.ResponseWriter.Write(data)
}

// Unwrap lets the reverse proxy flush.
func (l laggard) Unwrap() http.ResponseWriter { return l.ResponseWriter }
