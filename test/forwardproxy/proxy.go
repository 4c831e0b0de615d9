// Package forwardproxy is a real HTTP forward proxy for tests: plain requests, CONNECT tunnels,
// Basic authentication and TLS interception.
//
// Go never sends loopback requests through a proxy, so a test gives its server a made-up name with Route.
// The proxy resolves no name itself, and connects to nothing but loopback.
package forwardproxy

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/revisor-k8s/revisor/test/process"
)

// Request is one request that the proxy saw.
type Request struct {
	Method string
	// Host has no port.
	Host string
	// Path is empty for CONNECT. Requests inside a tunnel are seen only when it is intercepted.
	Path string
	// Refused is true if the proxy answered 407.
	Refused bool
}

// Proxy listens on loopback. Its methods may be called while it serves.
type Proxy struct {
	address string

	mutex         sync.Mutex
	stop          func()
	routes        map[string]string
	authorization string
	interceptor   *Authority
	requests      []Request
}

// Start starts a proxy that asks for no credentials and knows no host.
func Start() (*Proxy, error) {
	// A port of the kernel's choice could go to someone else between Close and Resume.
	address, err := process.FreeAddress()
	if err != nil {
		return nil, err
	}
	p := &Proxy{address: address, routes: map[string]string{}}
	return p, p.Resume()
}

// Resume listens again, on the same address, after Close.
func (p *Proxy) Resume() error {
	listener, err := net.Listen("tcp", p.address)
	if err != nil {
		return fmt.Errorf("starting the forward proxy: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	server := newServer(ctx, http.HandlerFunc(p.serve))
	go func() { _ = server.Serve(listener) }()

	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.stop = func() {
		cancel()
		_ = listener.Close() // Serve may not have begun
		_ = server.Close()
	}
	return nil
}

// Close stops listening and cuts every tunnel.
func (p *Proxy) Close() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.stop()
}

// Address is the proxy's host:port.
func (p *Proxy) Address() string { return p.address }

// URL is the proxy's URL, without credentials.
func (p *Proxy) URL() string { return "http://" + p.address }

// Route sends requests for host, on any port, to a loopback host:port. Through a tunnel the server
// there must speak TLS (see Authority.Front); when tunnels are intercepted it must speak plain HTTP.
func (p *Proxy) Route(host, address string) error {
	if err := requireLoopback(address); err != nil {
		return err
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.routes[host] = address
	return nil
}

// RequireCredentials makes the proxy answer 407 to requests without this user and password.
func (p *Proxy) RequireCredentials(user, password string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// Intercept makes the proxy end TLS itself in new tunnels, with certificates from authority.
func (p *Proxy) Intercept(authority *Authority) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.interceptor = authority
}

// Requests returns what the proxy has seen, in order.
func (p *Proxy) Requests() []Request {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Clone(p.requests)
}

func (p *Proxy) record(request Request) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.requests = append(p.requests, request)
}

func (p *Proxy) serve(writer http.ResponseWriter, request *http.Request) {
	host := request.URL.Hostname()
	p.mutex.Lock()
	backend, interceptor := p.routes[host], p.interceptor
	refused := p.authorization != "" && request.Header.Get("Proxy-Authorization") != p.authorization
	p.mutex.Unlock()
	p.record(Request{Method: request.Method, Host: host, Path: request.URL.Path, Refused: refused})

	switch {
	case refused:
		writer.Header().Set("Proxy-Authenticate", `Basic realm="test"`)
		writer.WriteHeader(http.StatusProxyAuthRequired)
	case backend == "":
		http.Error(writer, "no route to "+host, http.StatusBadGateway)
	case request.Method != http.MethodConnect:
		forwardTo(backend).ServeHTTP(writer, request)
	default:
		p.connect(writer, request, backend, interceptor)
	}
}

func (p *Proxy) connect(writer http.ResponseWriter, request *http.Request, backend string, interceptor *Authority) {
	client, _, err := http.NewResponseController(writer).Hijack()
	if err != nil {
		http.Error(writer, err.Error(), http.StatusInternalServerError)
		return
	}
	defer func() { _ = client.Close() }()
	defer context.AfterFunc(request.Context(), func() { _ = client.Close() })()

	if interceptor != nil {
		// The tunnel's other end is a TLS server of the proxy's own.
		host, origin := request.URL.Hostname(), forwardTo(backend)
		front, err := interceptor.Serve(http.HandlerFunc(func(writer http.ResponseWriter, inner *http.Request) {
			p.record(Request{Method: inner.Method, Host: host, Path: inner.URL.Path})
			origin.ServeHTTP(writer, inner)
		}))
		if err != nil {
			return
		}
		defer front.Close()
		backend = front.Address
	}
	server, err := net.Dial("tcp", backend)
	if err != nil {
		_, _ = io.WriteString(client, "HTTP/1.1 502 Bad Gateway\r\n\r\n")
		return
	}
	defer func() { _ = server.Close() }()
	_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	done := make(chan struct{}, 2)
	go func() { _, _ = io.Copy(server, client); done <- struct{}{} }()
	go func() { _, _ = io.Copy(client, server); done <- struct{}{} }()
	<-done
}

// Server is a TLS server on loopback that answers to any name.
type Server struct {
	Address string
	server  *http.Server
}

// Serve starts a Server whose certificates come from this authority.
func (a *Authority) Serve(handler http.Handler) (*Server, error) {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: a.issue})
	if err != nil {
		return nil, fmt.Errorf("starting a TLS server: %w", err)
	}
	server := newServer(context.Background(), handler)
	go func() { _ = server.Serve(listener) }()
	return &Server{Address: listener.Addr().String(), server: server}, nil
}

// Front puts TLS before a plain HTTP server on loopback, such as the test registry.
func (a *Authority) Front(address string) (*Server, error) {
	if err := requireLoopback(address); err != nil {
		return nil, err
	}
	return a.Serve(forwardTo(address))
}

// Close stops the server.
func (s *Server) Close() { _ = s.server.Close() }

// quiet drops the handshake errors that tests provoke on purpose.
var quiet = log.New(io.Discard, "", 0)

func newServer(ctx context.Context, handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          quiet,
	}
}

func forwardTo(address string) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(&url.URL{Scheme: "http", Host: address})
			request.Out.Host = request.In.Host
		},
		Transport: &http.Transport{DisableKeepAlives: true},
		ErrorLog:  quiet,
	}
}

func requireLoopback(address string) error {
	if host, _, _ := net.SplitHostPort(address); host == "localhost" {
		return nil
	}
	if parsed, err := netip.ParseAddrPort(address); err != nil || !parsed.Addr().IsLoopback() {
		return fmt.Errorf("%q is not a loopback host:port", address)
	}
	return nil
}
