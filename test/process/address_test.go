package process

import (
	"context"
	"net"
	"net/netip"
	"os/exec"
	"sync"
	"testing"
)

func TestAnAddressIsFreeWhileChildrenStart(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var starters sync.WaitGroup
	defer starters.Wait()
	defer stop()
	for range 4 {
		starters.Go(func() {
			for ctx.Err() == nil {
				if err := exec.Command("true").Run(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 2000 {
		address, err := FreeAddress()
		if err != nil {
			t.Fatal(err)
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		_ = listener.Close()
	}
}

// Two values of ports share nothing but the kernel, as two processes do.
func TestNoAddressIsGivenTwice(t *testing.T) {
	var processes [2]ports
	given := map[string]bool{}
	for i := range 5 * blockSize {
		address, err := processes[i%2].take()
		if err != nil || given[address] {
			t.Fatalf("got %q, which was given before: %t; error: %v", address, given[address], err)
		}
		given[address] = true
	}
}

func TestAPortWithAServerIsPassedOver(t *testing.T) {
	var p ports
	busy, err := p.take()
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", busy)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	p.next = netip.MustParseAddrPort(busy).Port()
	if address, err := p.take(); err != nil || address == busy {
		t.Errorf("got %q and %v, while a server has %s", address, err, busy)
	}
}
