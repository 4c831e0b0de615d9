package process

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
)

// These ports lie below those that the kernel gives to outgoing connections, so a server that stops finds its port
// free when it starts again.
const (
	firstPort = 12000
	portCount = 20000
	blockSize = 50
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// ports hands out TCP ports from blocks that no other process of these tests uses.
type ports struct {
	mu sync.Mutex
	// claims has a UDP socket on the first port of each block. The kernel gives that port to one process at a time,
	// and frees it however the process ends.
	claims []*net.UDPConn
	// next is the port to try, and end is the first one past its block.
	next, end uint16
}

var ownPorts ports

// FreeAddress returns a loopback host:port on which nothing listens. For as long as this process runs, no call returns
// it again, here or in another process.
func FreeAddress() (string, error) { return ownPorts.take() }

func (p *ports) take() (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if p.next == p.end {
			if err := p.claimBlock(); err != nil {
				return "", err
			}
		}
		address := netip.AddrPortFrom(loopback, p.next)
		p.next++
		switch err := tryBind(address); {
		case err == nil:
			return address.String(), nil
		case !errors.Is(err, syscall.EADDRINUSE):
			return "", err
		}
	}
}

func (p *ports) claimBlock() error {
	for first := uint16(firstPort); first < firstPort+portCount; first += blockSize {
		claim, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(loopback, first)))
		if err == nil {
			p.claims, p.next, p.end = append(p.claims, claim), first, first+blockSize
			return nil
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return err
		}
	}
	return errors.New("found no free port on 127.0.0.1")
}

// tryBind fails if a server has the address. net.Listen would not do: a child that is being started has a copy of every
// socket until it runs its program, so the listener could outlast its Close and keep out the server that comes next.
func tryBind(address netip.AddrPort) error {
	// With this lock, no child starts while the socket is open.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer func() { _ = syscall.Close(socket) }() // Nothing was sent on it.
	if err := syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return err
	}
	return syscall.Bind(socket, &syscall.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())})
}
