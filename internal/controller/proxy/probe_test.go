package proxy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/revisor-k8s/revisor/internal/proxy"
	"github.com/revisor-k8s/revisor/test/forwardproxy"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestProbe(t *testing.T) {
	var flakyCalls atomic.Int32
	origin := httptest.NewServer(http.HandlerFunc(func(writer http.ResponseWriter, request *http.Request) {
		switch {
		case request.URL.Path == "/moved":
			http.Redirect(writer, request, "/down", http.StatusFound)
		case request.URL.Path == "/down", request.URL.Path == "/flaky" && flakyCalls.Add(1) < probeAttempts:
			writer.WriteHeader(http.StatusServiceUnavailable)
		default:
			writer.WriteHeader(http.StatusNoContent)
		}
	}))
	defer origin.Close()
	authority := must(forwardproxy.NewAuthority("corp"))
	forward, dead := must(forwardproxy.Start()), must(forwardproxy.Start())
	defer forward.Close()
	secure := must(authority.Serve(http.NotFoundHandler()))
	defer secure.Close()
	dead.Close()
	forward.RequireCredentials("u", "hunter2")
	forward.Intercept(authority)
	if err := forward.Route("origin.test", origin.Listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	right, wrong := proxy.WithCredentials(forward.URL(), "u", "hunter2"), proxy.WithCredentials(forward.URL(), "x", "hunter2")

	type settings = proxy.Settings
	for name, test := range map[string]struct {
		settings          settings
		endpoints         string
		unverified, fault string
	}{
		"503, 503, 204":         {settings: settings{HTTPProxy: right}, endpoints: "http://origin.test/flaky http://origin.test/moved"},
		"one endpoint is down":  {settings: settings{HTTPProxy: right}, endpoints: "http://origin.test http://origin.test/down", fault: "spec.readinessEndpoints[1]: GET http://origin.test/down through " + forward.URL() + ": answered 503"},
		"407":                   {settings: settings{HTTPProxy: wrong}, endpoints: "http://origin.test", fault: "407 Proxy Authentication Required; check the username"},
		"407 to CONNECT":        {settings: settings{HTTPSProxy: wrong}, endpoints: "https://origin.test", fault: "to CONNECT origin.test:443; check the username"},
		"an unknown CA":         {settings: settings{HTTPSProxy: right}, endpoints: "https://origin.test", fault: "unknown authority; add its CA"},
		"one URL in both":       {settings: settings{HTTPProxy: right, HTTPSProxy: right, TrustedCA: authority.PEM}, endpoints: "https://origin.test"},
		"no endpoint":           {settings: settings{HTTPProxy: wrong}, unverified: "spec.httpProxy"},
		"a direct endpoint":     {settings: settings{HTTPProxy: dead.URL()}, endpoints: origin.URL, unverified: "spec.httpProxy", fault: "spec.httpProxy: connecting to " + dead.URL() + ": connect: connection refused"},
		"a dead proxy":          {settings: settings{HTTPSProxy: dead.URL()}, endpoints: "https://origin.test", fault: dead.URL() + ": connect: connection refused"},
		"a TLS proxy":           {settings: settings{HTTPSProxy: "https://" + secure.Address, TrustedCA: authority.PEM}, unverified: "spec.httpsProxy"},
		"an untrusted TLS peer": {settings: settings{HTTPSProxy: "https://" + secure.Address}, unverified: "spec.httpsProxy", fault: "unknown authority"},
	} {
		t.Run(name, func(t *testing.T) {
			unverified, err := probe(t.Context(), test.settings, strings.Fields(test.endpoints), probeTiming{timeout: time.Minute})
			message := fmt.Sprint(err)
			if (err != nil) != (test.fault != "") || !strings.Contains(message, test.fault) || strings.Contains(message, "hunter2") {
				t.Errorf("got %v, want %q", err, test.fault)
			}
			if got := strings.Join(unverified, " "); got != test.unverified {
				t.Errorf("unverified: got %q, want %q", got, test.unverified)
			}
		})
	}
}

func TestProbeGivesUpOnASilentProxy(t *testing.T) {
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }))
	defer silent.Close()
	_, err := probe(t.Context(), proxy.Settings{HTTPProxy: silent.URL}, []string{"http://origin.test"}, probeTiming{timeout: 20 * time.Millisecond})
	if !strings.HasSuffix(fmt.Sprint(err), "no answer in 20ms") {
		t.Errorf("got %v", err)
	}
}
