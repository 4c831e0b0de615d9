package node

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
)

// Host is the address at which the guest and its pods reach the tests. The files under guest/ name it too.
const Host = "10.200.0.1"

const tapDevice = "revisor-node"

// Connect sets up the link to the guest, and routes Services and pods over it. It refuses any network namespace but an empty one.
func Connect(ctx context.Context) error {
	interfaces, err := net.Interfaces()
	if err != nil || slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Name == tapDevice }) {
		return err
	}
	if slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 }) {
		return errors.New("the real node needs a network namespace of its own; run make node")
	}
	return run(exec.CommandContext(ctx, "sh", "-ec", `
		ip link set lo up
		ip tuntap add $0 mode tap
		ip address add $1/24 dev $0
		ip link set $0 up
		ip route add 10.96.0.0/16 via 10.200.0.2
		ip route add 10.244.0.0/24 via 10.200.0.2`, tapDevice, Host))
}

// Serve starts a server that the node and its pods can reach. The node trusts its certificate, and CA is for others to.
func (n *Node) Serve(handler http.Handler) (*httptest.Server, error) {
	return n.serveAt(Host+":0", handler)
}

func (n *Node) serveAt(address string, handler http.Handler) (*httptest.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	server := &httptest.Server{
		Listener: listener, TLS: &tls.Config{Certificates: []tls.Certificate{n.certificate}},
		Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)},
	}
	server.StartTLS()
	return server, nil
}

// Relay lets pods reach a server on loopback, at the listener's address, until that is closed.
func Relay(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", Host+":0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, address)
		}
	}()
	return listener, nil
}

func relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // Each end sees a broken connection for itself.
	}()
	_, _ = io.Copy(client, server)
}
