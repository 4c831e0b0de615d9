package metrics

import (
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/revisor-k8s/revisor/internal/proxy"
)

var proxyLoginFailures = factory.NewCounter(prometheus.CounterOpts{
	Name: "revisor_proxy_login_failures_total", Help: "Requests to registries that the proxy answered with 407.",
})

// ProxyLogins is a transport that counts the logins which the proxy refuses. No probe sees a password that expires, or
// one that is not the ClusterProxy's.
type ProxyLogins struct{ Next http.RoundTripper }

// RoundTrip implements http.RoundTripper.
func (t ProxyLogins) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.Next.RoundTrip(request)
	var status int
	if tunnel, refused := errors.AsType[*proxy.StatusError](err); refused {
		status = tunnel.Code
	} else if err == nil {
		status = response.StatusCode
	}
	if status == http.StatusProxyAuthRequired {
		proxyLoginFailures.Inc()
	}
	return response, err
}
