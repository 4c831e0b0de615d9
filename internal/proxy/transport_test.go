package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/revisor-k8s/revisor/test/forwardproxy"
)

func TestTransportFollowsTheProvider(t *testing.T) {
	origin := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer origin.Close()
	forward, err := forwardproxy.Start()
	if err != nil {
		t.Fatal(err)
	}
	defer forward.Close()
	if err := forward.Route("origin.test", origin.Listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	authority := newAuthority(t)
	forward.Intercept(authority)
	forward.RequireCredentials("u", "hunter2")

	var extraRoots string
	provider := NewProvider(Settings{})
	client := http.Client{Transport: provider.Transport(func() []byte { return []byte(extraRoots) })}
	right := WithCredentials(forward.URL(), "u", "hunter2")
	for _, step := range []struct {
		settings         Settings
		extraRoots, want string
	}{
		{Settings{HTTPSProxy: WithCredentials(forward.URL(), "x", "hunter2")}, "", "answered 407 Proxy Authentication Required to CONNECT origin.test:443"},
		{Settings{HTTPSProxy: right, TrustedCA: authority.PEM}, "", "200 OK"},
		{Settings{HTTPSProxy: right}, "", "unknown authority"},
		{Settings{HTTPSProxy: right}, authority.PEM, "200 OK"},
	} {
		provider.Set(State{Settings: step.settings, Loaded: true})
		extraRoots = step.extraRoots
		response, err := client.Get("https://origin.test/")
		got := fmt.Sprint(err)
		if err == nil {
			got = response.Status
			_ = response.Body.Close()
		}
		if !strings.Contains(got, step.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%v: got %s, want %s", step.settings, got, step.want)
		}
	}
}

func TestTransportSendsNothingUntilLoaded(t *testing.T) {
	provider := NewProvider(Settings{})
	provider.Set(State{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	response, err := provider.Transport(func() []byte { return nil }).RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1/", nil))
	if err == nil {
		_ = response.Body.Close()
	}
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "waiting for the proxy settings") {
		t.Errorf("got %v", err)
	}
}

func TestProviderReportsOnlyChanges(t *testing.T) {
	provider, calls := NewProvider(Settings{}), 0
	provider.OnChange(func() { calls++ })
	provider.Set(State{Loaded: true})
	provider.Set(State{Loaded: true, Frozen: "why"})
	if calls != 1 || provider.Current().Frozen != "why" {
		t.Errorf("got %d calls and %+v", calls, provider.Current())
	}
}

func TestTransportHonoursNoProxy(t *testing.T) {
	for _, test := range []struct {
		noProxy, target string
		proxied         bool
	}{
		{".a.com", "https://a.com", true},
		{".a.com", "https://b.a.com", false},
		{"a.com:80", "https://a.com", true},
		{"a.com:80", "http://a.com", false},
		{"", "http://localhost", false},
	} {
		target, _ := url.Parse(test.target)
		settings := Settings{HTTPProxy: "http://p:3128", HTTPSProxy: "http://p:3128", NoProxy: test.noProxy}
		if via, err := settings.NewTransport(nil).Proxy(&http.Request{URL: target}); err != nil || (via != nil) != test.proxied {
			t.Errorf("%+v: got %v, %v", test, via, err)
		}
	}
}
