package metrics

import (
	"net/http"
	"net/http/httptest"
	"testing"

	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/revisor-k8s/revisor/internal/proxy"
)

func loginFailures(t *testing.T) float64 {
	families, err := ctrlmetrics.Registry.Gather()
	for _, family := range families {
		if family.GetName() == "revisor_proxy_login_failures_total" {
			return family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	t.Fatalf("there is no such metric: %v", err)
	return 0
}

func TestOnlyRefusedLoginsAreCounted(t *testing.T) {
	for status, want := range map[int]float64{http.StatusProxyAuthRequired: 2, http.StatusForbidden: 0} {
		forward := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		defer forward.Close()
		settings := proxy.Settings{HTTPProxy: forward.URL, HTTPSProxy: forward.URL}
		client, before := http.Client{Transport: ProxyLogins{settings.NewTransport(nil)}}, loginFailures(t)
		for _, url := range []string{"http://registry.test", "https://registry.test"} {
			if response, err := client.Get(url); err == nil {
				_ = response.Body.Close()
			}
		}
		if got := loginFailures(t) - before; got != want {
			t.Errorf("%d: counted %v, want %v", status, got, want)
		}
	}
}
