package process

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// These ports lie below those that the kernel gives to outgoing connections, so a server that stops finds its port
// free when it starts again.
const (
	firstPort = 12000
	portCount = 20000
)

var handedOut sync.Map

// FreeAddress returns a loopback host:port on which nothing listens, and never the same one twice.
func FreeAddress() (string, error) {
	for range 100 {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+rand.IntN(portCount)))
		if _, taken := handedOut.LoadOrStore(address, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", errors.New("found no free port on 127.0.0.1")
}
