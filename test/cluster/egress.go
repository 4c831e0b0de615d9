package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

// Without a node, a Service's address belongs to whatever network this machine is on. So the API server reaches Services
// through a tunnel that leads only to localhost, and a call to any other fails at once.

const (
	egressFile   = "egress.yaml"
	egressSocket = "egress.sock"
)

const egressConfiguration = `
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections: [{name: cluster, connection: %s}]
`

func (c *Cluster) startEgress(context.Context) error {
	connection := "{proxyProtocol: Direct}"
	if !c.realNode {
		listener, err := net.Listen("unix", c.path(egressSocket))
		if err != nil {
			return err
		}
		c.egress = &http.Server{Handler: http.HandlerFunc(tunnel), ReadHeaderTimeout: time.Minute}
		go func() { _ = c.egress.Serve(listener) }() // It returns when Stop closes it.
		connection = fmt.Sprintf("{proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}", c.path(egressSocket))
	}
	return os.WriteFile(c.path(egressFile), fmt.Appendf(nil, egressConfiguration, connection), 0o600)
}

func tunnel(w http.ResponseWriter, r *http.Request) {
	if host := r.URL.Hostname(); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	server, err := net.Dial("tcp", r.URL.Host)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	// Each end sees a broken connection for itself.
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
